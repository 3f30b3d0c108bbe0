import { CONFIG, DEFAULT_SUFFIX, INSTRUCTIONS, isReadable } from "../characters/project.js";
import { importLorebook, isLorebook } from "../characters/transfer.js";
import { h } from "../lib/dom.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { empty, notice } from "../ui/display.js";
import { pickFiles } from "../ui/files.js";
import { field, input } from "../ui/forms.js";
import { FileBrowser } from "./file-browser.js";
import { dotted } from "./moving.js";

export async function dataTab(project, signal, wanted) {
  const includes = (path) => ![CONFIG, INSTRUCTIONS].includes(path) && !path.startsWith("agents/");
  const placeOf = ({ name }) => {
    if (!includes(name)) throw new Error(`${name} has a tab of its own. Edit it there.`);
    return name;
  };
  const add = () => {
    const name = field(
      "File name",
      input("name", { required: true, value: "." }),
      "Agents can read a file whose name begins with a dot, such as .lore.txt.",
    );
    return ask("New data file", name, "Create", (file) =>
      browser.create(placeOf(file), file.name.endsWith(".json") ? "[]\n" : ""),
    );
  };
  const folder = {
    tab: "data",
    prefix: "",
    includes,
    placeOf,
    async takeOver(file) {
      const isKnown = [file.name, dotted(file.name)].some((path) => project.paths.includes(path));
      if (isKnown || isReadable(file.name) || !(await isLorebook(file))) return false;
      if (await importLorebook(file, project)) await browser.open();
      return true;
    },
    heading: h("h4", "Data files"),
    actions: [
      button("New file", add, { symbol: "plus" }),
      button("Upload…", async () => browser.upload(await pickFiles())),
    ],
    whenEmpty: empty(
      "file",
      "No data files",
      "Drop in lore, rule books or JSON tables for lookup agents to search. Stores that you set as defaults appear here too.",
    ),
  };
  const browser = new FileBrowser(project, signal, folder, { notices: ({ path }) => purposeOf(browser, path) });
  await browser.open(wanted);
  return browser.element;
}

function purposeOf(browser, path) {
  if (path.endsWith(DEFAULT_SUFFIX)) {
    return notice("info", `New conversations begin with this store for ${path.slice(0, -DEFAULT_SUFFIX.length)}.`);
  }
  if (isReadable(path)) return null;
  const rename = button("Add the dot", () => browser.rename(path, dotted(path)));
  return notice("info", "Agents cannot read this file, because its name does not begin with a dot.", rename);
}
