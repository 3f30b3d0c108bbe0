import { collection } from "../collection.js";
import { lineField, nameCell, nameField, textCell, textField } from "./parts.js";

const standing = ({ disposition, location }) => [disposition, location].filter(Boolean).join(" · ");

export const summary = ({ store }) => Object.entries(store.npcs).map(([name, npc]) => [name, standing(npc)]);

export function editor(store) {
  return collection(store, {
    path: ["npcs"],
    noun: "NPC",
    cells: (name, npc) => [nameCell(name), textCell(standing(npc), npc.notes)],
    fields: (name, npc = {}) => [
      nameField("Name", name),
      lineField("Disposition", "disposition", npc.disposition),
      lineField("Location", "location", npc.location),
      textField("Notes", "notes", npc.notes),
    ],
    read: ({ name, ...npc }) => ({ key: name, value: npc }),
  });
}
