/** The fields of a lorebook's entry under World Info's names, as schemas for `schemaFields`. */

const flag = (title, description) => ({ type: "boolean", title, description, default: false });
const amount = (title, description, usual = 0) => ({ type: "integer", title, description, minimum: 0, default: usual });
const overruling = (title) => ({ type: "boolean", title, "x-unset": "The book's" });
const oneOf = (title, labels) => ({ title, enum: Object.keys(labels).map(Number), "x-labels": labels, default: 0 });

/** Stands for an entry that is not `selective`, beside the numbers of `selectiveLogic`. */
export const IGNORED = 4;

export const BASICS = {
  comment: { type: "string", title: "Title", default: "" },
  order: { type: "number", description: "The highest stand last, and stay when room is short.", default: 100 },
  key: {
    type: "array",
    title: "Keys",
    default: [],
    description: "One on each line. One between slashes, such as /wol(f|ves)/i, is a regular expression.",
  },
  content: { type: "string", title: "Text", "x-holds": "prose", default: "" },
  enabled: { ...flag("Enabled"), default: true },
  constant: flag("Active without a key"),
};

export const ADVANCED = {
  Matching: {
    keysecondary: { type: "array", title: "Secondary keys", description: "One on each line.", default: [] },
    selectiveLogic: oneOf("Beside a key, it needs", {
      0: "Any secondary key",
      1: "Not all secondary keys",
      2: "No secondary key",
      3: "All secondary keys",
      [IGNORED]: "Nothing else",
    }),
    scanDepth: { ...amount("Messages to scan"), maximum: 1000, default: null, "x-unset": "The book's" },
    caseSensitive: overruling("Match case"),
    matchWholeWords: overruling("Match whole words"),
    useRegex: flag("Every key is a regular expression", "Also those without slashes."),
  },
  Place: {
    position: oneOf("It stands", {
      0: "Before the instructions",
      1: "After the instructions",
      2: "Above the author's note",
      3: "Below the author's note",
      4: "In the chat, at a depth",
      5: "Above the examples",
      6: "Below the examples",
    }),
    depth: amount("Depth", "In the chat: messages from the end.", 4),
    role: { ...oneOf("Spoken by", { 0: "System", 1: "The player", 2: "The character" }), description: "In the chat." },
    ignoreBudget: flag("Outside the book's budget"),
  },
  "Chance and groups": {
    probability: { type: "number", title: "Chance in percent", minimum: 0, maximum: 100, default: 100 },
    group: { type: "string", title: "Groups", description: "With commas. One entry of each stays.", default: "" },
    groupWeight: { ...amount("Weight", "For the draw within a group.", 100), type: "number" },
    groupOverride: flag("Wins without a draw", "Of several such, the highest order does."),
    useGroupScoring: flag("Gives way to a better match", "That is a member with more matching keys."),
  },
  Timers: {
    sticky: amount("Sticky", "It stays for so many messages."),
    cooldown: amount("Cooldown", "It then rests for so many."),
    delay: amount("Delay", "It waits until the chat has so many."),
  },
  Recursion: {
    delayUntilRecursion: amount("Level", "From 1 on, only other entries activate it, the lower levels first."),
    preventRecursion: flag("Its text activates no other entry"),
    excludeRecursion: flag("No other entry activates it"),
  },
};
