import { words } from "../lib/format.js";

const TITLES = new Map([
  ["studio.memory-store", "Memories"],
  ["studio.character-stats", "Stats"],
  ["studio.event-tracker", "Story time"],
  ["studio.quest-log", "Quests"],
  ["studio.todo-list", "Todos"],
  ["studio.npc-tracker", "NPCs"],
  ["studio.random", "Dice"],
  ["studio.agent-db", "Database lookup"],
  ["studio.context-access", "Text lookup"],
]);

/** A built-in's everyday name. Any other agent goes by its id. */
export function agentTitle(id) {
  return TITLES.get(id) ?? (id.startsWith("studio.") ? words(id.slice("studio.".length).replaceAll("-", " ")) : id);
}
