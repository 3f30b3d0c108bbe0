/** Cells and fields that the editors share. */

import { fill, h } from "../../lib/dom.js";
import { slug } from "../../lib/format.js";
import { field, holding, input } from "../../ui/forms.js";

export const nameCell = (...content) => h("strong.name", content);

export const textCell = (text, aside) => h("div.text", text && h("p.prose", text), aside && h("small.prose", aside));

export const lineField = (label, name, value = "", attributes = {}) =>
  field(label, holding(input(name, attributes), value));

export const nameField = (label, value) => lineField(label, "name", value, { required: value !== "", maxlength: 200 });

export function textField(label, name, value = "", attributes = {}) {
  const rows = Math.min(12, value.split("\n").length + 1);
  const element = field(label, holding(h("textarea", { name, rows, ...attributes }), value));
  element.classList.add("whole-row");
  return element;
}

/** An id of the kind that the tools make, which none of the `taken` objects has. */
export function freeId(name, ...taken) {
  const stem = [...slug(name, "_")].slice(0, 60).join("") || "item";
  let id = stem;
  for (let copy = 2; taken.some((items) => Object.hasOwn(items, id)); copy++) id = `${stem}_${copy}`;
  return id;
}

/** Stats and places are found whatever their case. */
export const isSameName = (one, other) => one?.toLowerCase() === other.toLowerCase();

/** Keeps `element` filled with what `render` gives for the store's present state. */
export function live(store, element, render) {
  store.addEventListener("change", () => fill(element, render(store.snapshot)));
  return fill(element, render(store.snapshot));
}
