import { h } from "../../lib/dom.js";
import { asText, parseNumber } from "../../lib/json.js";
import { ask } from "../../ui/dialogs.js";
import { field, holding, input } from "../../ui/forms.js";

const NEW_IN_WORLD_INFO = { key: [], content: "", disable: false, order: 100 };
const NEW_IN_CARD = { keys: [], content: "", enabled: true, insertion_order: 100, extensions: {} };
// A pattern may hold commas.
const LISTED_KEY = /\s*\/(?:[^\\/]|\\.)+\/[a-z]*(?=\s*(?:,|$))|[^,]+/g;

const trimmed = (texts) => texts.flatMap((text) => asText(text ?? "").trim() || []);

/** What the form shows of an entry, under whichever names it has them. */
export function fieldsOf(entry) {
  const keys = entry.keys ?? entry.key ?? [];
  return {
    title: asText(entry.comment || entry.name || ""),
    keys: trimmed(Array.isArray(keys) ? keys : (asText(keys).match(LISTED_KEY) ?? [])).join("\n"),
    content: asText(entry.content ?? ""),
    order: asText(entry.insertion_order ?? entry.order ?? 100),
    constant: Boolean(entry.constant),
    enabled: !entry.disable && entry.enabled !== false,
  };
}

/** Without `old`, it adds an entry. Fields that are not edited, or not shown, stay as they are written. */
export function editEntry(book, old) {
  const entry = old ?? (book.isWorldInfo ? NEW_IN_WORLD_INFO : NEW_IN_CARD);
  const shown = fieldsOf(entry);
  const text = (name, rows) => holding(h("textarea", { name, rows }), shown[name]);
  const check = (name, label) => h("label.check", h("input", { type: "checkbox", name, checked: shown[name] }), label);
  const fields = [
    h(
      "div.fields",
      field("Title", holding(input("title"), shown.title)),
      field("Order", input("order", { value: shown.order }), "When room is short, the highest stay."),
    ),
    field("Keys", text("keys", 3), "One on each line. The entry is in the prompt when a recent message has one."),
    field("Text", text("content", 8)),
    check("constant", "Active without a key"),
    check("enabled", "Enabled"),
  ];
  const save = (values) => {
    const typed = { ...values, constant: "constant" in values, enabled: "enabled" in values };
    const edited = Object.keys(shown).filter((name) => typed[name] !== shown[name]);
    const changed = Object.assign({ ...entry }, ...edited.map((name) => written(entry, name, typed[name])));
    return old ? book.replace(old, changed) : book.add(changed);
  };
  return ask(old ? "Edit entry" : "New entry", fields, "Save", save, { kind: "wide" });
}

function written(entry, name, value) {
  const isCard = "keys" in entry;
  switch (name) {
    case "title":
      return { comment: value, ...("name" in entry && { name: value }) };
    case "keys":
      return { [isCard ? "keys" : "key"]: trimmed(value.split("\n")) };
    case "order":
      return { [isCard || "insertion_order" in entry ? "insertion_order" : "order"]: parseNumber(value, "Order") };
    case "enabled":
      return {
        ...((isCard || "enabled" in entry) && { enabled: value }),
        ...((!isCard || "disable" in entry) && { disable: !value }),
      };
    default:
      return { [name]: value };
  }
}
