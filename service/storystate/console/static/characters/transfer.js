import { checkSaved, forgetBuffers } from "../editing/buffers.js";
import { toolNameField } from "../editing/tool-name.js";
import { CREATE_ONLY, getAll, path, request, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { go, showAgain } from "../lib/location.js";
import { button } from "../ui/buttons.js";
import { ask, confirmLoss, confirmUnsaved, openDialog } from "../ui/dialogs.js";
import { download } from "../ui/files.js";
import { choice, field, input, select } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { bookFile, CONFIG, displayName, Project, searchCopy } from "./project.js";

const FORMATS = [
  ["zip", "Project zip", "Its files, for StoryState."],
  ["png", "PNG card", "Its picture with the card inside, for SillyTavern and other frontends."],
  ["charx", "CHARX card", "The better card for a character with many pictures."],
  ["json", "JSON card", "The card as text."],
];

const stemOf = (file) => slug(file.name.replace(/(\.book)?\.\w+$/, ""));

export async function importCharacters(files) {
  const imported = [];
  for (const file of files) imported.push(await ((await isLorebook(file)) ? importLorebook(file) : importOne(file)));
  if (files.length === 1 && imported[0]) go("characters", imported[0].id);
  else if (imported.some(Boolean)) showAgain();
}

export async function exportCharacter(project) {
  const consequence = "The export will not have them.";
  if (!(await confirmUnsaved("Export anyway", { owner: project.id, consequence }))) return;
  const formats = FORMATS.map((format, index) => choice("format", ...format, { checked: index === 0 }));
  await ask(`Export ${project.name}`, h("div.choices", formats), "Download", async ({ format }) =>
    download(`${project.id}.${format}`, await send("GET", `${project.route}/export`, { query: { format } })),
  );
}

/** Whether an import would add the file to a character, and not make one of it. */
export async function isLorebook(file) {
  const text = await file.text();
  if (text.slice(1, 4) === "PNG") return /(tEXt|iTXt|zTXt)naidata\0/.test(text);
  try {
    const { entries, spec, type, data } = JSON.parse(text);
    const isList = typeof entries === "object" && entries !== null;
    return isList || spec === "lorebook_v3" || (type === "risu" && Array.isArray(data));
  } catch {
    return false;
  }
}

/** Adds the book to `project`, or asks to which character. Gives that character's view, unless it is dismissed. */
export async function importLorebook(file, project) {
  const ids = project ? [] : (await getAll("/characters", "characters")).characters.map(({ id }) => id);
  if (!project && ids.length === 0) throw new Error(`${file.name} is a lorebook. First make a character to add it to.`);
  const suggested =
    stemOf(file)
      .replace(/[^\w-]/g, "")
      .replace(/^-+/, "")
      .slice(0, 64) || "lorebook";
  const fields = [
    h("p", "This is a lorebook. It is added beside the character's other books and files."),
    !project && field("Character", select("character", ids)),
    toolNameField(suggested),
  ];
  let view;
  await ask(`Import ${file.name}`, fields, "Import", async ({ character, name }) => {
    const target = await Project.open(project?.id ?? character);
    checkSaved(target, CONFIG, bookFile(name), searchCopy(name));
    const add = async () => {
      view = await request("POST", `${target.route}/import`, { body: file, query: { name } });
    };
    if (!target.paths.includes(bookFile(name))) return add();
    if (!(await confirmLoss(`Replace the book ${name}?`, "The character has a book of this name.", "Replace", add)))
      throw new Error("Choose another name to have both books.");
  });
  if (!view) return null;
  await project?.refresh();
  await report(file, view);
  return view;
}

async function importOne(file) {
  const ways = h("div.choices");
  const id = input("id", { value: stemOf(file) || "imported", required: true, oninput: () => fill(ways) });
  let view;
  const submit = async ({ way }) => {
    const owner = id.value.trim();
    if (way && !(await confirmUnsaved("Import anyway", { owner }))) throw new Error("Nothing was imported.");
    const options = way ? { query: { keep: way === "keep" } } : { headers: CREATE_ONLY };
    view = await request("POST", path`/characters/${owner}/import`, { body: file, ...options }).catch((error) => {
      if (error.status !== 412) throw error;
      // Neither is chosen, so that a second Enter replaces nothing.
      fill(
        ways,
        choice("way", "keep", "Update it", "The agents and files that you added stay.", { required: true }),
        choice("way", "replace", "Replace it", "All of its files are replaced.", { required: true }),
      );
      throw new Error(`${owner} exists already. Choose another id, or what to do with that character.`);
    });
    forgetBuffers(view);
  };
  await ask(`Import ${file.name}`, [field("Id", id, "How the API addresses the character."), ways], "Import", submit);
  if (view) await report(file, view);
  return view;
}

/** Resolves once the notes have been read. */
async function report(file, view) {
  if (view.notes.length === 0) return toast(`Imported ${file.name} into ${displayName(view)}.`);
  const notes = view.notes.map((note) => h("li", note));
  const content = [h("p", `${file.name} is imported into ${displayName(view)}.`), h("ul.import-notes", notes)];
  const dialog = openDialog("Import notes", content, { footer: button("Continue", () => dialog.close()) });
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
}
