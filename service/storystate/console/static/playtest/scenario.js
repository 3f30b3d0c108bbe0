/** Writing a playtest's branch down as a scenario, which `storystate test` plays without a model. */

import { get, getAll, ifTaken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { ask } from "../ui/dialogs.js";
import { field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { stepsOf } from "./scenario-steps.js";

export async function saveAsScenario(conversation) {
  const { project, route, head } = conversation;
  const [{ persona }, { messages }] = await Promise.all([
    get(route),
    getAll(`${route}/messages`, "messages", { turn: head }),
  ]);
  const { steps, state } = await stepsOf(conversation, messages);
  if (!steps.some(({ model }) => model))
    throw new Error("A scenario needs a message and its reply. Say something first.");
  const greeting = /^greeting-(\d+)$/.exec(messages[0].turn)?.[1];
  const fields = [
    h(
      "p",
      "It holds this branch's messages and the model's tool calls. A stat that anything else changed is set by a command. Dice are rolled anew.",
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

/** JSON, which YAML reads too, but for the characters that YAML refuses or takes for a line break. */
const flow = (value) =>
  JSON.stringify(value).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

function asYaml(persona, greeting, steps) {
  const stepLines = ({ user, model, command, expect }) => [
    command ? `  - command: ${flow(command)}` : [`  - user: ${flow(user)}`, "    model:"],
    model?.map((round) => `      - ${flow(round)}`),
    expect && `    expect: ${flow(expect)}`,
  ];
  const lines = [
    persona && `persona: ${flow(persona)}`,
    greeting && `greeting: ${greeting}`,
    "steps:",
    steps.map(stepLines),
  ];
  return `${lines.flat(Infinity).filter(Boolean).join("\n")}\n`;
}
