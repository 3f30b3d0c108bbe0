import { h } from "../../lib/dom.js";
import { collection } from "../collection.js";
import { nameCell, textCell, textField } from "./parts.js";

// Chapters name the messages of one conversation.
export const hasNoDefault = true;

export const summary = ({ store }) => store.chapters.map(({ text }) => [null, text]).reverse();

export function editor(store) {
  return [
    h("small", "A model writes the chapters as the story grows. A reply gets those whose messages it no longer sees."),
    collection(store, {
      path: ["chapters"],
      noun: "chapter",
      addable: false,
      cells: (index, { text }) => [nameCell(`Chapter ${index + 1}`), textCell(text)],
      fields: (_index, { text }) => textField("Text", "text", text, { required: true, rows: 6 }),
      read: ({ text }, chapter) => ({ value: { ...chapter, text } }),
    }),
  ];
}
