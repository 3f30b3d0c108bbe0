import { collection } from "../collection.js";
import { nameCell, nameField, textCell, textField } from "./parts.js";

export const summary = ({ store }) => Object.entries(store.memories).reverse();

export function editor(store) {
  return collection(store, {
    path: ["memories"],
    noun: "memory",
    cells: (key, value) => [nameCell(key), textCell(value)],
    fields: (key, value) => [nameField("Key", key), textField("Value", "value", value)],
    read: ({ name, value }) => ({ key: name, value }),
  });
}
