/** The Card tab's fields, as schemas for `schemaFields`. */

const line = (title, description) => ({ type: "string", title, description });
const prose = (title, description) => ({ ...line(title, description), "x-holds": "prose" });

export const NAMES = {
  properties: { name: line("Name"), nickname: line("Nickname", "Stands for {{char}}, if there is one.") },
};

export const DEFINITION = {
  properties: {
    system_prompt: prose("System prompt", "How the model should play, and when it should use its tools."),
    description: prose("Description", "Write {{user}} for the player's name and {{char}} for the character's."),
    personality: prose("Personality"),
    scenario: prose("Scenario"),
    mes_example: prose("Example dialogue", "Begin each example with a line <START>."),
  },
};

const NOTE = {
  type: "object",
  required: ["text"],
  properties: {
    text: prose("Note"),
    depth: { type: "integer", title: "Depth", minimum: 0, maximum: 10_000, default: 0 },
    role: {
      title: "Spoken by",
      enum: ["system", "user", "assistant"],
      "x-labels": { system: "System", user: "The player", assistant: "The character" },
      default: "system",
    },
  },
};

export const OPENINGS = {
  properties: {
    greetings: {
      type: "array",
      description: "A conversation opens with the first, unless the player chooses another.",
      "x-item": "greeting",
      items: prose("Greeting"),
    },
    notes: {
      type: "array",
      title: "Notes to the model",
      description: "Each stands in every prompt, as many messages from the end as its depth.",
      "x-item": "note",
      items: NOTE,
    },
  },
};

export const CREDITS = {
  properties: {
    creator: line("Creator"),
    character_version: line("Card version", "Your own label, such as 1.2."),
    tags: { type: "array", description: "One on each line." },
    creator_notes: prose("Creator's notes", "No model sees them."),
  },
};
