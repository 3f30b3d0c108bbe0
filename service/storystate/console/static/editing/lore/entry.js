import { h } from "../../lib/dom.js";
import { same } from "../../lib/json.js";
import { ask } from "../../ui/dialogs.js";
import { badge } from "../../ui/display.js";
import { schemaFields } from "../schema-fields.js";
import { ADVANCED, BASICS } from "./entry-fields.js";
import { edited, fieldsOf, heedsUseRegex } from "./formats.js";

const NEW_IN_WORLD_INFO = { key: [], content: "", disable: false, order: 100 };
const NEW_IN_CARD = { keys: [], content: "", enabled: true, insertion_order: 100, extensions: {} };

/** Without `old`, it adds an entry. Fields that are not edited, or not shown, stay as they are written. */
export function editEntry(book, old) {
  const entry = old ?? (book.isWorldInfo ? NEW_IN_WORLD_INFO : NEW_IN_CARD);
  const fields = fieldsOf(entry);
  const basics = section(BASICS, fields);
  const advanced = Object.entries(ADVANCED).map(([title, properties]) => {
    const { useRegex, ...others } = properties;
    return { title, ...section(heedsUseRegex(entry) ? properties : others, fields) };
  });
  const folded = ({ title, element, isSet }) => h("details", h("summary", title, isSet && badge("In use")), element);
  const save = () => {
    const changed = edited(entry, fields, Object.fromEntries([basics, ...advanced].flatMap(({ edits }) => edits())));
    return old ? book.replace(old, changed) : book.add(changed);
  };
  const content = [basics.element, h("div.folds", advanced.map(folded))];
  return ask(old ? "Edit entry" : "New entry", content, "Save", save, { kind: "wide" });
}

function section(properties, fields) {
  const { element, read } = schemaFields({ properties }, fields);
  const names = Object.keys(properties);
  const valueIn = (values, name) => values[name] ?? properties[name].default ?? null;
  const differing = (a, b) => names.filter((name) => !same(valueIn(a, name), valueIn(b, name)));
  const edits = () => {
    const typed = read();
    return differing(typed, fields).map((name) => [name, valueIn(typed, name)]);
  };
  return { element, edits, isSet: differing(fields, {}).length > 0 };
}
