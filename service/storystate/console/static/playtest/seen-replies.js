/** The service keeps a reply's text but not its tool calls, so this tab remembers those of the latest replies. */

const KEY = "storystate.replies";
const MOST_CHARACTERS = 1_000_000;

const replies = new Map(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));

export function remember({ turn, parts }) {
  if (parts.every((part) => typeof part === "string")) return;
  replies.set(turn, parts);
  const stored = () => JSON.stringify([...replies]);
  while (stored().length > MOST_CHARACTERS) replies.delete(replies.keys().next().value);
  sessionStorage.setItem(KEY, stored());
}

/** A message as texts and tool calls. If it has been edited since, its calls come first. */
export function partsOf({ role, turn, content }) {
  const parts = (role === "assistant" && replies.get(turn)) || [];
  const { string: texts = [], object: calls = [] } = Object.groupBy(parts, (part) => typeof part);
  const squeezed = (text) => text.replace(/\s/g, "");
  return squeezed(texts.join("")) === squeezed(content) ? parts : [...calls, content];
}
