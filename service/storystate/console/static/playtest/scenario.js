/** Writing a playtest's branch down as a scenario, which `storystate test` plays without a model. */

import { get, getAll, ifTaken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { ask } from "../ui/dialogs.js";
import { field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { partsOf } from "./transcript.js";

const STATS = "studio.character-stats";

export async function saveAsScenario(conversation) {
  const { project, route, head } = conversation;
  const [{ persona }, { messages }] = await Promise.all([
    get(route),
    getAll(`${route}/messages`, "messages", { turn: head }),
  ]);
  const steps = stepsOf(messages);
  if (steps.length === 0) throw new Error("A scenario needs a message and its reply. Say something first.");
  const greeting = /^greeting-(\d+)$/.exec(messages[0].turn)?.[1];
  const state = statsOf(conversation);
  const fields = [
    h(
      "p",
      "It holds this branch's messages and the model's tool calls. Commands, edits and tracking passes are left out, and dice are rolled anew.",
    ),
    field(
      "Name",
      input("name", { value: slug(conversation.id), required: true }),
      "It is saved in the character's tests folder.",
    ),
    state &&
      h(
        "label.check",
        h("input", { type: "checkbox", name: "expects", checked: true }),
        "Expect the stats to end as they are now",
      ),
  ];
  await ask("Save as a scenario", fields, "Save", async ({ name, expects }) => {
    const stem = slug(name.replace(/\.ya?ml$/, ""));
    if (!stem) throw new Error("Name needs a letter or a digit.");
    const file = `tests/${stem}.yaml`;
    const played = expects ? steps.with(-1, { ...steps.at(-1), expect: { state } }) : steps;
    await project
      .write(file, asYaml(persona, greeting, played))
      .catch(ifTaken(`There is a file named ${file} already. Use another name.`));
    toast(`Saved as ${file}.`);
  });
}

function stepsOf(messages) {
  return messages.flatMap(({ role, content }, index) => {
    const reply = messages[index + 1];
    return role === "user" && reply?.role === "assistant" ? [{ user: content, model: roundsOf(reply) }] : [];
  });
}

/** A round is a text and the calls that follow it. The last has no calls, which ends the reply. */
function roundsOf(reply) {
  const rounds = [{ text: "", calls: [] }];
  for (const part of partsOf(reply)) {
    if (typeof part !== "string") rounds.at(-1).calls.push({ name: part.name, arguments: argumentsOf(part) });
    else if (part.trim() && rounds.at(-1).calls.length > 0) rounds.push({ text: part.trim(), calls: [] });
    else rounds.at(-1).text += part.trim();
  }
  if (rounds.at(-1).calls.length > 0) rounds.push({ text: "", calls: [] });
  return rounds.map(({ text, calls }) => (calls.length ? { text: text || undefined, calls } : text));
}

/** A model may have sent broken JSON, and the service keeps only the beginning of long arguments. */
function argumentsOf(call) {
  try {
    return parse(call.arguments);
  } catch {
    return {};
  }
}

function statsOf({ activeStores }) {
  const expected = activeStores
    .filter(([{ implementation }, { store }]) => implementation === STATS && Object.keys(store.stats).length > 0)
    .map(([{ id }, { store }]) => {
      const values = Object.entries(store.stats).map(([name, { value }]) => [
        `stats.${JSON.stringify(name)}.value`,
        value,
      ]);
      return [id, Object.fromEntries(values)];
    });
  return expected.length ? Object.fromEntries(expected) : null;
}

/** Each value is written as JSON, which YAML reads too. */
function asYaml(persona, greeting, steps) {
  const stepLines = ({ user, model, expect }) => [
    `  - user: ${JSON.stringify(user)}`,
    "    model:",
    ...model.map((round) => `      - ${JSON.stringify(round)}`),
    expect && `    expect: ${JSON.stringify(expect)}`,
  ];
  const lines = [
    persona && `persona: ${JSON.stringify(persona)}`,
    greeting && `greeting: ${greeting}`,
    "steps:",
    ...steps.flatMap(stepLines),
  ];
  return `${lines.filter(Boolean).join("\n")}\n`;
}
