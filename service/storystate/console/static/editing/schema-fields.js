/**
 * Fields made from a JSON Schema, such as the catalogue's for an agent's options. Each editor is { element, read }.
 * What is not edited, or not in the schema, is read as it was written. What is blank or at its default is undefined.
 */

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { asText, isObject, parseNumber, same } from "../lib/json.js";
import { button, iconButton } from "../ui/buttons.js";
import { checkbox, field, input, select } from "../ui/forms.js";

const YES_OR_NO = { enum: [true, false], "x-labels": { true: "Yes", false: "No" } };

/** `offered` lists the choices for each `x-holds` that the schema cannot know, such as { file: [".lore.txt"] }. */
export function schemaFields(schema, value, offered = {}) {
  const { element, read } = objectEditor({ ...schema, path: [], within: { root: schema, offered } }, value);
  return { element, read: () => read() ?? {} };
}

/** The editor for a member of `parent`, or null if there is none for its kind. */
function editorFor(parent, key, written, value) {
  const shape = written.anyOf?.find(({ type }) => type !== "null") ?? written;
  const referred = shape.$ref && parent.within.root.$defs[shape.$ref.split("/").at(-1)];
  const path = [...parent.path, key];
  const own = { title: words(`${key}`), description: undefined, path, name: path.join("-"), within: parent.within };
  const schema = { ...referred, ...shape, ...own, ...written };
  const editor = kindOf(schema)?.(schema, value);
  if (!editor) return null;
  const shown = editor.read();
  const read = () => {
    const typed = editor.read();
    if (same(typed, shown) && !(schema.isRequired && value === undefined)) return value;
    return same(typed, schema.default) && !schema["x-unset"] && !schema.isRequired ? undefined : typed;
  };
  return { element: editor.element, read };
}

function kindOf(schema) {
  const hasChoices = schema["x-holds"] in schema.within.offered;
  if (schema.type === "array") return hasChoices ? tickList : schema["x-item"] ? listEditor : linesEditor;
  if (schema.enum || hasChoices) return menu;
  if (schema.type === "boolean")
    return schema["x-unset"] ? (_, value) => menu({ ...schema, ...YES_OR_NO }, value) : tick;
  if (schema.type === "object") return schema.properties ? nestedEditor : schema.additionalProperties && mapEditor;
  return { string: textEditor, integer: numberEditor, number: numberEditor }[schema.type];
}

function labelled({ title, description }, control) {
  const element = field(title, control, description);
  element.classList.toggle("across", control.matches("textarea"));
  return element;
}

const whenBlank = (schema) => schema["x-unset"] ?? asText(schema.default ?? "");

function textEditor(schema, value) {
  const { name, isRequired: required, maxLength: maxlength, pattern } = schema;
  const shared = { required, maxlength, placeholder: whenBlank(schema), value: asText(value ?? "") };
  const isProse = schema["x-holds"] === "prose";
  const control = isProse ? h("textarea", { name, ...shared }) : input(name, { pattern, ...shared });
  return { element: labelled(schema, control), read: () => (control.value.trim() ? control.value : undefined) };
}

function numberEditor(schema, value) {
  const { name, title, isRequired: required, minimum: min, maximum: max } = schema;
  const isWhole = schema.type === "integer";
  const limits = { type: "number", required, min, max, step: isWhole ? 1 : "any" };
  const control = input(name, { ...limits, placeholder: whenBlank(schema), value: asText(value ?? "") });
  const read = () => (isWhole ? control.valueAsNumber : parseNumber(control.value, title));
  return { element: labelled(schema, control), read: () => (control.value ? read() : undefined) };
}

function tick(schema, value) {
  const checked = typeof value === "boolean" ? value : Boolean(schema.default);
  const element = checkbox(schema.name, schema.title, schema.description, { checked });
  return { element, read: () => element.querySelector("input").checked };
}

function menu(schema, value) {
  const labels = schema["x-labels"] ?? {};
  const place = (choice) => Object.keys(labels).indexOf(`${choice}`);
  const known = (schema.enum ?? schema.within.offered[schema["x-holds"]]).toSorted((a, b) => place(a) - place(b));
  const usual = known.includes(schema.default) && !schema["x-unset"] ? schema.default : undefined;
  const first = usual ?? (schema.isRequired ? known[0] : undefined);
  const chosen = value ?? first;
  const choices = [...new Set([...(first === undefined ? [first] : []), ...known, chosen])];
  const label = (choice) => (choice === undefined ? whenBlank(schema) || "None" : (labels[choice] ?? asText(choice)));
  const options = choices.map((choice) => [asText(choice), label(choice)]);
  const control = select(schema.name, options, { value: asText(chosen) });
  return { element: labelled(schema, control), read: () => choices[control.selectedIndex] };
}

const listIn = (value) => [value ?? []].flat();

const group = ({ title, description }, ...content) =>
  h("fieldset.across", h("legend", title), h("div.stack", description && h("small", description), content));

function tickList(schema, value) {
  const choices = [...new Set([...schema.within.offered[schema["x-holds"]], ...listIn(value).map(asText)])];
  const box = (choice) =>
    checkbox(`${schema.name}-${choice}`, choice, null, { checked: listIn(value).includes(choice) });
  const boxes = choices.map(box);
  return {
    element: group(schema, boxes.length ? h("div.fields", boxes) : h("small", "There are none.")),
    read: () => choices.filter((_, index) => boxes[index].querySelector(":checked")),
  };
}

function linesEditor(schema, value) {
  const control = h("textarea.lines", { name: schema.name, value: listIn(value).map(asText).join("\n") });
  const read = () => control.value.split("\n").flatMap((line) => line.trim() || []);
  return { element: labelled(schema, control), read };
}

/** `leading` are elements that stand before its own. */
function objectEditor(schema, value, ...leading) {
  const written = isObject(value) ? value : {};
  const members = Object.entries(schema.properties).flatMap(([key, wanted]) => {
    const editor = editorFor(schema, key, { ...wanted, isRequired: schema.required?.includes(key) }, written[key]);
    return editor ? [{ key, ...editor }] : [];
  });
  const elements = [...leading, ...members.map(({ element }) => element)];
  const { ticks, rest } = Object.groupBy(elements, (element) => (element.matches(".tick") ? "ticks" : "rest"));
  const read = () => {
    const all = Object.entries({ ...written, ...Object.fromEntries(members.map(({ key, read }) => [key, read()])) });
    const kept = all.filter(([, member]) => member !== undefined);
    return kept.length ? Object.fromEntries(kept) : undefined;
  };
  return {
    element: h(
      "div.stack",
      [rest, ticks].map((each) => each && h("div.fields.roomy", each)),
    ),
    read,
  };
}

/** One in a list or a map is framed by its row. */
function nestedEditor(schema, value) {
  const { element, read } = objectEditor(schema, value, ...(schema.leading ?? []));
  return { element: schema.leading ? element : group(schema, element), read };
}

function listEditor(schema, value) {
  const row = (item, number) => editorFor(schema, number, { ...schema.items, leading: [] }, item);
  const { element, rows } = repeated(schema, listIn(value), row);
  return { element, read: () => [...rows].map((each) => each.read()).filter((item) => item !== undefined) };
}

function mapEditor(schema, value) {
  const row = ([key, item] = [""], number) => {
    const maxlength = schema.propertyNames?.maxLength;
    const name = input(`${schema.name}-${number}-key`, { required: true, maxlength, value: key });
    const named = field("Name", name);
    const wanted = { title: "Value", ...schema.additionalProperties, isRequired: true, leading: [named] };
    const { element, read } = editorFor(schema, number, wanted, item);
    const whole = element.contains(name) ? element : h("div.fields", named, element);
    return { element: whole, read: () => [name.value, read() ?? {}] };
  };
  const { element, rows } = repeated(schema, isObject(value) ? Object.entries(value) : [], row);
  const read = () => {
    const pairs = [...rows].map((each) => each.read());
    const [twice] = pairs.find(([key], index) => pairs.findIndex(([other]) => other === key) < index) ?? [];
    if (twice) throw new Error(`“${twice}” is listed twice. Rename or remove one.`);
    return Object.fromEntries(pairs);
  };
  return { element, read };
}

/** Rows that can be added and removed. `makeRow(item, number)` gives an editor. */
function repeated(schema, items, makeRow) {
  const noun = schema["x-item"] ?? "row";
  const rows = new Set();
  let made = 0;
  const add = (item) => {
    const row = makeRow(item, made++);
    const drop = () => {
      rows.delete(row);
      card.remove();
      more.focus();
    };
    const card = h("div.card.repeated", h("div.grow", row.element), iconButton("trash", `Remove ${noun}`, drop));
    rows.add(row);
    more.before(card);
    return card;
  };
  const more = button(`Add a ${noun}`, () => add().querySelector("[name]").focus(), { symbol: "plus" });
  const element = group(schema, more);
  for (const item of items) add(item);
  return { element, rows };
}
