/**
 * An editor's module gives `editor(store)` for the panel, `summary(snapshot)` as pairs of a label and a value,
 * and `defaultQuestion(store)` if Set default has something to ask, or `hasNoDefault` if it is not offered.
 * `changed(part, change)` may give the lines that stand for one of a turn's changes to that part of the store.
 */

import * as chapters from "./chapters.js";
import * as dice from "./dice.js";
import * as generic from "./generic.js";
import * as memories from "./memories.js";
import * as npcs from "./npcs.js";
import * as places from "./places.js";
import * as quests from "./quests.js";
import * as stats from "./stats.js";
import * as storyTime from "./story-time.js";
import * as todos from "./todos.js";

const BUILT_IN = new Map([
  ["studio.character-stats", stats],
  ["studio.event-tracker", storyTime],
  ["studio.location", places],
  ["studio.memory-store", memories],
  ["studio.npc-tracker", npcs],
  ["studio.quest-log", quests],
  ["studio.random", dice],
  ["studio.summary", chapters],
  ["studio.todo-list", todos],
]);

export const builtInEditor = (implementation) => BUILT_IN.get(implementation);

/** Null for a built-in that keeps nothing, such as a lookup. */
export function editorFor({ implementation }, { store }) {
  const keepsNothing = implementation.startsWith("studio.") && Object.keys(store).length === 0;
  return builtInEditor(implementation) ?? (keepsNothing ? null : generic);
}
