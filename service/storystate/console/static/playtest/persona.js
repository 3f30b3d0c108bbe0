import { get, patch } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask } from "../ui/dialogs.js";
import { field, input } from "../ui/forms.js";

export const personaFields = (persona) => [
  field(
    "Persona",
    input("persona", { value: persona?.name ?? "", maxlength: 200, placeholder: "Optional" }),
    "The name of whom you play, which {{user}} stands for.",
  ),
  field("About the persona", h("textarea", { name: "about", rows: 2, value: persona?.description ?? "" })),
];

/** What `personaFields` hold, or null if they are empty. */
export function personaOf({ persona, about }) {
  const [name, description] = [persona.trim(), about.trim() || null];
  if (description && !name) throw new Error("Give the persona a name.");
  return name ? { name, description } : null;
}

export async function editPersona(conversation) {
  const { persona } = await get(conversation.route);
  await ask("Persona", personaFields(persona), "Save", async (values) => {
    await patch(conversation.route, { persona: personaOf(values) });
    conversation.freshness.refresh();
  });
}
