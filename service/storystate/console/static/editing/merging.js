import { words } from "../lib/format.js";
import { isObject, same, valueAt } from "../lib/json.js";

/** What is `saved` now, with a form's changes from `before` to `after`. Throws if someone else has changed the same. */
export function merged(saved, before, after, name) {
  if (same(after, before) || same(after, saved)) return saved;
  if (same(saved, before)) return after;
  const all = [saved, before, after].map((each) => each ?? {});
  if (!all.every(isObject))
    throw new Error(`Not saved. “${words(name)}” was changed elsewhere. Copy your text, and reload the page.`);
  const keys = [...new Set(all.flatMap(Object.keys))];
  const members = keys.map((key) => [key, merged(...all.map((each) => valueAt(each, [key])), name ?? key)]);
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}
