/** For a store of any shape: its fields as text, and each list or object among them as rows of its own. */

import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { asText, isContainer, parseField, pretty, spelledOut } from "../../lib/json.js";
import { field, select } from "../../ui/forms.js";
import { collection } from "../collection.js";
import { live, nameCell, nameField, textCell, textField } from "./parts.js";

const MOST_SHOWN = 2000;
const MOST_UNFOLDED = 20;
const TYPES = [
  ["text", "Text"],
  ["json", "JSON"],
];

const sized = (value) => (isContainer(value) ? count(Object.keys(value).length, "item") : asText(value));

export const summary = ({ store }) => Object.entries(store).map(([key, value]) => [key, sized(value)]);

export function editor(store) {
  const made = new Map();
  const rowsOf = ([key, value]) => {
    const isList = Array.isArray(value);
    const name = `${isList} ${key}`;
    if (!made.has(name))
      made.set(name, collection(store, { ...rows(isList, spelledOut), path: [key], title: key, noun: "item" }));
    return made.get(name);
  };
  // A store with more of them is itself a table of records, which the first rows page and filter.
  const unfolded = new Set();
  const unfold = (snapshot) => {
    const containers = Object.entries(snapshot.store).filter(([, value]) => isContainer(value));
    for (const [key] of containers.length <= MOST_UNFOLDED ? containers : []) unfolded.add(key);
    const shown = containers.filter(([key]) => unfolded.has(key)).map(rowsOf);
    // What someone is typing stays, even if its list has gone.
    return [...new Set([...shown, ...[...made.values()].filter((each) => each.querySelector(".inline-editor"))])];
  };
  const sections = live(store, h("div"), unfold);
  const describe = (value, key) => (unfolded.has(key) ? sized(value) : spelledOut(value));
  return [collection(store, { ...rows(false, describe), path: [], noun: "field" }), sections];
}

function rows(isList, describe) {
  return {
    cells: (key, value) => [
      isList ? h("small", key + 1) : nameCell(key),
      textCell(describe(value, key).slice(0, MOST_SHOWN)),
    ],
    fields: (key, value = "") => [
      !isList && nameField("Key", key),
      field("Type", select("type", TYPES, { value: typeof value === "string" ? "text" : "json" })),
      textField("Value", "text", typeof value === "string" ? value : pretty(value), { class: "mono" }),
    ],
    read: ({ name, type, text }) => ({ key: name, value: type === "text" ? text : parseField(text, "The value") }),
  };
}
