import { h } from "../../lib/dom.js";
import { badge } from "../../ui/display.js";
import { collection } from "../collection.js";
import { singleValue } from "../single-value.js";
import { isSameName, lineField, nameCell, nameField, textCell, textField } from "./parts.js";

export const summary = ({ store }) => (store.current ? [[null, store.current]] : []);

export function changed(part, { before, after }) {
  if (part === "current") return [{ path: ["location"], before: before ?? undefined, after: after ?? undefined }];
  return part === "history" ? [] : null;
}

export function editor(store) {
  const current = () => store.at(["current"]);
  const moveTo = ({ name }) => [
    { op: "replace", path: ["current"], value: name.trim() || null },
    ...(name.trim() && name.trim() !== current() ? [{ op: "add", path: ["history", "-"], value: name.trim() }] : []),
  ];
  return [
    singleValue(store, {
      path: ["current"],
      label: "Current location",
      shown: () => current() ?? h("span.muted", "Nowhere yet"),
      fields: () => lineField("Current location", "name", current() ?? ""),
      plan: moveTo,
    }),
    collection(store, {
      path: ["places"],
      title: "Places",
      noun: "place",
      cells: (name, { description, notes }) => [
        nameCell(name),
        textCell(description, notes),
        name === current() && badge("Here", "good"),
      ],
      fields: (name, place = {}) => [
        nameField("Name", name),
        textField("Description", "description", place.description),
        textField("Notes", "notes", place.notes),
      ],
      read: ({ name, ...place }) => ({ key: name, value: place }),
      renamed(from, to) {
        const arrivals = store.at(["history"]);
        const follow = (name) => (isSameName(name, from) ? to : name);
        return [
          isSameName(current(), from) && { op: "replace", path: ["current"], value: to },
          arrivals.some((name) => isSameName(name, from)) && {
            op: "replace",
            path: ["history"],
            value: arrivals.map(follow),
          },
        ].filter(Boolean);
      },
    }),
    collection(store, {
      path: ["history"],
      title: "Arrivals, latest first",
      noun: "arrival",
      latestFirst: true,
      addable: false,
      cells: (_index, name) => textCell(name),
      fields: (_index, name) => nameField("Place", name),
      read: ({ name }) => ({ value: name }),
    }),
  ];
}
