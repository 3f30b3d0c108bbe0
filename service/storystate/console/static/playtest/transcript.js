import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { badge } from "../ui/display.js";
import { toolCall } from "./tool-call.js";

/** A message's `parts` are texts and tool calls. */
export function message(role, speaker, parts, isCutShort = false) {
  const content = parts.map((part) =>
    typeof part === "string" ? part.trim() && h("p.prose", emphasised(part.trim())) : toolCall(part),
  );
  return h("article.message", { class: role }, h("h4", speaker), content, isCutShort && cutShort());
}

const cutShort = () => h("div.row", badge("Cut short", "warning"), h("small", "The model ran out of tokens."));

/** A recorded message's text, with each of its calls in the place where it was made. */
export function partsOf({ content, calls = [] }) {
  if (calls.length === 0) return [content];
  const letters = [...content];
  const textAfter = (index) => letters.slice(calls[index]?.offset, calls[index + 1]?.offset).join("");
  return [textAfter(-1), ...calls.flatMap((call, index) => [call, textAfter(index)])];
}

export function speakerOf({ role, name }, project) {
  return name ?? { user: "You", assistant: project.name }[role] ?? words(role);
}

/** Role play marks action with *asterisks*. That and **bold** are the only formatting. */
function emphasised(text) {
  return text.split(/(\*\*[^*\n]+\*\*|\*[^*\s][^*\n]*\*)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece.startsWith("**") ? h("strong", piece.slice(2, -2)) : h("em", piece.slice(1, -1));
  });
}
