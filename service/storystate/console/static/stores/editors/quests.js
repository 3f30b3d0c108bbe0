import { badge } from "../../ui/display.js";
import { field, select } from "../../ui/forms.js";
import { collection } from "../collection.js";
import { freeId, lineField, nameCell, textCell, textField } from "./parts.js";

const STATUSES = ["active", "completed", "failed"];

export const summary = ({ store }) => Object.values(store.active).map(({ title }) => [null, title]);

export function changed(_part, { before, after }) {
  const told = (quest) => quest && `${quest.status ?? "active"}: ${quest.description}`;
  return [{ path: [(after ?? before).title], before: told(before), after: told(after) }];
}

export function editor(store) {
  const shared = {
    noun: "quest",
    cells: (_id, { title, description, status }) => [
      nameCell(title),
      textCell(description),
      status && badge(status, status === "failed" ? "error" : "good"),
    ],
    fields: (_id, quest = {}) => [
      lineField("Title", "title", quest.title, { required: true }),
      field("Status", select("status", STATUSES, { value: quest.status ?? "active" })),
      textField("Description", "description", quest.description),
    ],
    read: ({ status, ...quest }, before) => ({
      key: before ? undefined : freeId(quest.title, store.at(["active"]), store.at(["history"])),
      ...(status === "active"
        ? { path: ["active"], value: quest }
        : { path: ["history"], value: { ...quest, status } }),
    }),
  };
  return [
    collection(store, { ...shared, path: ["active"], title: "Active" }),
    collection(store, { ...shared, path: ["history"], title: "History", latestFirst: true, addable: false }),
  ];
}
