import { Buffer, checkSaved } from "../editing/buffers.js";
import { editConfig } from "../editing/config/edits.js";
import { definitionIn, withDefinition } from "../editing/definition.js";
import { merged } from "../editing/merging.js";
import { schemaFields } from "../editing/schema-fields.js";
import { get, ifTaken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { submitButton } from "../ui/buttons.js";
import { notice } from "../ui/display.js";
import { form } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { avatarPicker } from "./avatar.js";
import { CREDITS, DEFINITION, NAMES, OPENINGS } from "./card-fields.js";
import { INSTRUCTIONS } from "./project.js";

/** A card's definition is in instructions.md, and the rest in config.json. Only what was edited is written. */
export async function cardTab(project, signal) {
  const [{ tags, creator, creator_notes }, front, instructions, avatar] = await Promise.all([
    get(`${project.route}/profile`),
    get(`${project.route}/front`),
    new Buffer(INSTRUCTIONS).load(project),
    avatarPicker(project),
  ]);
  const config = configPart(project, { tags, creator, creator_notes, ...front });
  const definition = definitionPart(project, instructions);
  const save = async () => {
    await definition.save();
    await config.save();
    toast("Saved the card.");
  };
  const [names, openings, credits] = config.elements;
  const fields = [
    names,
    [h("h2", "Definition"), definition.element],
    [h("h2", "Greetings and notes"), openings],
    [h("h2", "For players"), credits],
  ];
  const guard = { name: "the card", signal, owner: project.id };
  return h("section.page.narrow.card-form", avatar, form(save, fields, submitButton("Save"), { guard }));
}

/** `front` has what the config leaves to the imported card, such as the credits and a greeting's macros. */
function configPart(project, front) {
  const known = { ...project.view.config };
  const shown = { ...known, ...front };
  const groups = [NAMES, OPENINGS, CREDITS].map((schema) => ({ schema, ...schemaFields(schema, { ...shown }) }));

  function editsIn({ schema, read }) {
    const typed = read();
    return Object.entries(schema.properties).flatMap(([key, { type }]) => {
      // A field that was emptied is written so, or the imported card would fill it again.
      const [now, was] = [typed[key], shown[key]].map((value) => value ?? (type === "array" ? [] : ""));
      return same(now, was) ? [] : [[key, now]];
    });
  }

  async function save() {
    const edits = Object.fromEntries(groups.flatMap(editsIn));
    if (!same(edits, {})) await editConfig(project, (config) => merged(config, known, { ...known, ...edits }));
    for (const each of [known, shown]) Object.assign(each, edits);
  }

  return { elements: groups.map(({ element }) => element), save };
}

function definitionPart(project, { text, obstacle }) {
  if (obstacle) return { element: notice("info", `${INSTRUCTIONS} cannot be edited here. ${obstacle}`), save() {} };
  let before = definitionIn(text);
  const { element, read } = schemaFields(DEFINITION, before);
  let shown = read();

  async function save() {
    const typed = read();
    if (same(typed, shown)) return;
    checkSaved(project, INSTRUCTIONS);
    await project.refresh();
    const file = await new Buffer(INSTRUCTIONS).load(project);
    const after = definitionIn(withDefinition(file.text, typed));
    file.text = withDefinition(file.text, merged(definitionIn(file.text), before, after));
    await file.save(project).catch(ifTaken("Not saved. The instructions were saved elsewhere just now. Try again."));
    [before, shown] = [after, typed];
  }

  return { element, save };
}
