/**
 * @agent mychar.starter
 * @description Keeps the promises that characters have made.
 *
 * @tool note_promise
 * @tool-description Record a promise as soon as someone makes one.
 * @tool-params {
 *   "type": "object",
 *   "properties": {
 *     "who": {"type": "string", "description": "Who made the promise"},
 *     "what": {"type": "string", "description": "What they promised to do"}
 *   },
 *   "required": ["who", "what"]
 * }
 *
 * @command @release release NUMBER: let someone off a promise
 * @preload true
 * @debug true
 */

/** The text that the model sees before the conversation, or null for none. */
export function onLoad(store) {
  const promises = store.promises ?? [];
  if (promises.length === 0) return null;
  const lines = promises.map(({ who, what }, index) => `${index + 1}. ${who}: ${what}`);
  return ["## Promises", ...lines].join("\n");
}

/** The arguments already match @tool-params. The model reads what this returns. */
export function onToolCall(toolName, args, store, studio) {
  store.promises ??= [];
  store.promises.push({ who: args.who, what: args.what });
  studio.log(`${store.promises.length} promises are open`);
  return `Noted the promise that ${args.who} made.`;
}

/** Return nothing for success, or a string that says how to use the command. */
export function release(args, store, studio) {
  const index = Number(args) - 1;
  if (!store.promises?.[index]) return "Usage: release NUMBER";
  const [{ who }] = store.promises.splice(index, 1);
  studio.toast(`${who} is released.`);
}
