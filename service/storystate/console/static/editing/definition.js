/** A card's definition is the sections of instructions.md, under the headings that an import writes and an export reads. */

const HEADINGS = {
  description: "## Description",
  personality: "## Personality",
  scenario: "## Scenario",
  mes_example: "## Example dialogue",
};
// What a card's <START> becomes, which a model would take for the start of the story.
const EXAMPLE_MARK = "[Example chat, which is not part of the story]";

/** The fields that have text. What stands before the first heading is the `system_prompt`. */
export function definitionIn(text) {
  const lines = { system_prompt: [] };
  let current = lines.system_prompt;
  for (const line of text.split("\n")) {
    const name = Object.keys(HEADINGS).find((each) => HEADINGS[each] === line.trimEnd());
    if (name && !lines[name]) current = lines[name] = [];
    else current.push(line);
  }
  const shown = (name, body) => (name === "mes_example" ? body.replaceAll(EXAMPLE_MARK, "<START>") : body);
  const fields = Object.entries(lines).map(([name, each]) => [name, shown(name, each.join("\n").trim())]);
  return Object.fromEntries(fields.filter(([, body]) => body));
}

/** `text` with these fields. Its sections keep their order, and a new one takes its usual place. */
export function withDefinition(text, { system_prompt: opening = "", ...fields }) {
  const order = Object.keys(definitionIn(text)).filter((name) => name in HEADINGS);
  const usual = Object.keys(HEADINGS);
  for (const [place, name] of usual.entries()) {
    if (!order.includes(name)) order.splice(place && order.indexOf(usual[place - 1]) + 1, 0, name);
  }
  const stored = (name, body) => (name === "mes_example" ? body.replace(/<START>/gi, EXAMPLE_MARK) : body);
  const parts = [opening.trim()];
  const toCome = new Set(Object.values(HEADINGS));
  checkHeadings(opening, toCome);
  for (const name of order.filter((each) => fields[each]?.trim())) {
    toCome.delete(HEADINGS[name]);
    checkHeadings(fields[name], toCome);
    parts.push(HEADINGS[name], stored(name, fields[name].trim()));
  }
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}

function checkHeadings(body, headings) {
  const stray = body.split("\n").find((line) => headings.has(line.trimEnd()));
  if (stray) throw new Error(`The line “${stray}” would begin that field. Give it a third # to keep it where it is.`);
}
