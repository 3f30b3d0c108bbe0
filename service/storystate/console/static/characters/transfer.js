import { forgetBuffers } from "../editing/buffers.js";
import { CREATE_ONLY, path, request, send } from "../lib/api.js";
import { slug } from "../lib/format.js";
import { go, showAgain } from "../lib/location.js";
import { ask } from "../ui/dialogs.js";
import { download } from "../ui/files.js";
import { field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { displayName } from "./project.js";

export async function importCharacters(files) {
  const imported = [];
  for (const file of files) imported.push(await importOne(file));
  if (files.length === 1 && imported[0]) go("characters", imported[0].id);
  else if (imported.some(Boolean)) showAgain();
}

export async function exportCharacter(project) {
  await download(`${project.id}.zip`, await send("GET", `${project.route}/export`));
}

async function importOne(file) {
  let view, confirmedId;
  const suggested = slug(file.name.replace(/\.\w+$/, "")) || "imported";
  const submit = async (values) => {
    const id = values.id.trim();
    const headers = id === confirmedId ? {} : CREATE_ONLY;
    view = await request("POST", path`/characters/${id}/import`, { body: file, headers }).catch((error) => {
      if (error.status !== 412) throw error;
      confirmedId = id;
      throw new Error(`${id} exists already. Choose another id, or press Import again to replace its files.`);
    });
    forgetBuffers(view);
    toast(`Imported ${displayName(view)}.`);
  };
  await ask(
    `Import ${file.name}`,
    field("Id", input("id", { value: suggested, required: true }), "How the API addresses the character."),
    "Import",
    submit,
  );
  return view;
}
