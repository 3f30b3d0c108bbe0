/** For a store of any shape: its fields as text, and each list or object among them as rows of its own. */

import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { asText, isContainer, parseField, pretty } from "../../lib/json.js";
import { field, select } from "../../ui/controls.js";
import { collection } from "../collection.js";
import { live, nameCell, nameField, textCell, textField } from "./parts.js";

const MOST_SHOWN = 2000;
const TYPES = [
  ["text", "Text"],
  ["json", "JSON: a number, list or object"],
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
  return [
    collection(store, { ...rows(false, sized), path: [], noun: "field" }),
    live(store, h("div"), (snapshot) =>
      Object.entries(snapshot.store)
        .filter(([, value]) => isContainer(value))
        .map(rowsOf),
    ),
  ];
}

function rows(isList, describe) {
  return {
    cells: (key, value) => [
      isList ? h("small", key + 1) : nameCell(key),
      textCell(describe(value).slice(0, MOST_SHOWN)),
    ],
    fields: (key, value = "") => [
      !isList && nameField("Key", key),
      field("Type", select("type", TYPES, { value: typeof value === "string" ? "text" : "json" })),
      textField("Value", "text", typeof value === "string" ? value : pretty(value), { class: "mono" }),
    ],
    read: ({ name, type, text }) => ({ key: name, value: type === "text" ? text : parseField(text, "The value") }),
  };
}

function spelledOut(value) {
  if (!isContainer(value) || Array.isArray(value)) return asText(value);
  return Object.entries(value)
    .map(([key, inner]) => `${key}: ${asText(inner)}`)
    .join("\n");
}
