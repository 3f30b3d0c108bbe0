import { words } from "../../lib/format.js";
import { badge } from "../../ui/display.js";
import { field, select } from "../../ui/forms.js";
import { collection } from "../collection.js";
import { freeId, textCell, textField } from "./parts.js";

const OPEN = ["pending", "in_progress"];
const CLOSED = ["completed", "cancelled"];
const PRIORITIES = ["high", "medium", "low"];
const TONES = { high: "warning", in_progress: "good", completed: "good" };

export const summary = ({ store }) => Object.values(store.open).map(({ content }) => [null, content]);

export function changed(_part, { before, after }) {
  const told = (todo) => todo && [words(todo.status), todo.priority].filter(Boolean).join(", ");
  return [{ path: [(after ?? before).content], before: told(before), after: told(after) }];
}

export function editor(store) {
  const labelled = (values) => values.map((value) => [value, words(value)]);
  const shared = {
    noun: "todo",
    cells: (_id, { content, priority, status }) => [
      textCell(content),
      [priority, status].map((value) => value && badge(words(value), TONES[value])),
    ],
    fields: (_id, todo = {}) => [
      textField("Task", "content", todo.content, { required: true }),
      field("Priority", select("priority", labelled(PRIORITIES), { value: todo.priority ?? "medium" })),
      field("Status", select("status", labelled([...OPEN, ...CLOSED]), { value: todo.status ?? "pending" })),
    ],
    read: (todo, before) => ({
      key: before ? undefined : freeId(todo.content, store.at(["open"]), store.at(["closed"])),
      path: [OPEN.includes(todo.status) ? "open" : "closed"],
      value: todo,
    }),
  };
  return [
    collection(store, { ...shared, path: ["open"], title: "Open" }),
    collection(store, { ...shared, path: ["closed"], title: "Closed", latestFirst: true, addable: false }),
  ];
}
