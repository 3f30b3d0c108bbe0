import { editConfig } from "../editing/config-edits.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { same } from "../lib/json.js";
import { link } from "../lib/location.js";
import { button, iconButton, submitButton } from "../ui/buttons.js";
import { field, form, holding, input, select, valuesOf } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { avatarPicker } from "./avatar.js";

const ROLES = [
  ["system", "System"],
  ["user", "The user"],
  ["assistant", "The character"],
];

const textIn = (value) => (typeof value === "string" ? value : "");
const prose = (name, text) => holding(h("textarea", { name, rows: 4 }), textIn(text));

/** The parts of a card that config.json holds. Only those that were edited are written. */
export async function cardTab(project, signal) {
  const [profile, avatar] = await Promise.all([get(`${project.route}/profile`), avatarPicker(project)]);
  const known = { ...project.view.config };
  const greetings = repeated("greeting", [known.greetings ?? []].flat(), greetingRow);
  const notes = repeated("note", [known.notes ?? []].flat(), noteRow);
  const fields = [
    h(
      "div.fields",
      field("Name", input("name", { value: textIn(known.name), placeholder: project.id })),
      field("Nickname", input("nickname", { value: textIn(known.nickname) }), "Stands for {{char}}, if there is one."),
      field("Creator", input("creator", { value: profile.creator })),
      field("Tags", input("tags", { value: profile.tags.join(", ") }), "With commas between them."),
    ),
    field("Creator's notes", prose("creator_notes", profile.creator_notes), "For players. No model sees them."),
    h("h3", "Greetings"),
    h(
      "small",
      "A conversation opens with the first, unless the player chooses another. Write {{user}} for the player's name in any that you edit.",
    ),
    greetings.element,
    h("h3", "Notes to the model"),
    h("small", "Each stands in every prompt, as many messages from the end as its depth."),
    notes.element,
  ];
  const element = form(save, fields, submitButton("Save"), { guard: { name: "the card", signal, owner: project.id } });
  let shown = read();

  function read() {
    const { name, nickname, creator, tags, creator_notes } = valuesOf(element);
    const tagList = tags.split(",").flatMap((tag) => tag.trim() || []);
    const lists = { tags: tagList, greetings: greetings.read(), notes: notes.read() };
    return { name: name.trim(), nickname: nickname.trim(), creator, creator_notes, ...lists };
  }

  async function save() {
    const typed = read();
    const edits = Object.fromEntries(Object.entries(typed).filter(([key, value]) => !same(value, shown[key])));
    const check = (config) => {
      const clash = Object.keys(edits).find((key) => !same(config[key], known[key]));
      if (clash)
        throw new Error(`Not saved. “${words(clash)}” was changed elsewhere. Copy your text, and reload the page.`);
    };
    await editConfig(project, (config) => ({ ...config, ...edits }), check);
    Object.assign(known, edits);
    shown = typed;
    toast("Saved the card.");
  }

  const instructions = h("a", { href: link("characters", project.id, "instructions") }, "Instructions");
  const elsewhere = h("p.muted", "The description, personality, scenario and example chats are in ", instructions, ".");
  return h("section.page", avatar, elsewhere, element);
}

/** A list that can grow and shrink. `makeRow(item, id)` gives { fields, read }, and a row that reads as null is dropped. */
function repeated(noun, items, makeRow) {
  const rows = new Set();
  let made = 0;
  const add = (item) => {
    const row = makeRow(item, `${noun}-${made++}`);
    const drop = () => {
      rows.delete(row);
      element.remove();
      more.focus();
    };
    const element = h(
      "div.card.repeated",
      h("div.stack.grow", row.fields),
      iconButton("trash", `Remove ${noun}`, drop),
    );
    rows.add(row);
    more.before(element);
    return element;
  };
  const more = button(`Add a ${noun}`, () => add().querySelector("textarea").focus(), { symbol: "plus" });
  const element = h("div.stack.repeating", more);
  for (const item of items) add(item);
  return { element, read: () => [...rows].flatMap((row) => row.read() ?? []) };
}

/** A browser rewrites line breaks, and an imported greeting keeps its macros only while it is unchanged. */
function keptText(name, original) {
  const control = prose(name, original);
  const shown = control.value;
  return [control, () => (control.value === shown ? textIn(original) : control.value)];
}

function greetingRow(greeting, id) {
  const [control, text] = keptText(id, greeting);
  return { fields: field("Greeting", control), read: () => (text().trim() ? text() : null) };
}

function noteRow(note, id) {
  const [control, text] = keptText(id, note?.text);
  const depth = input(`${id}-depth`, { type: "number", min: 0, required: true, value: note?.depth ?? 0 });
  const role = select(`${id}-role`, ROLES, { value: note?.role ?? "system" });
  return {
    fields: [field("Note", control), h("div.fields", field("Depth", depth), field("Spoken by", role))],
    read: () => (text().trim() ? { ...note, text: text(), depth: depth.valueAsNumber, role: role.value } : null),
  };
}
