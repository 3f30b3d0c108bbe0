import { bookFile, searchCopy } from "../../characters/project.js";
import { importLorebook, isLorebook } from "../../characters/transfer.js";
import { get, ifTaken, request } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { isContainer } from "../../lib/json.js";
import { go, showAgain } from "../../lib/location.js";
import { button, iconButton } from "../../ui/buttons.js";
import { ask, confirmLoss, confirmUnsaved } from "../../ui/dialogs.js";
import { badge, empty, notice } from "../../ui/display.js";
import { pickFiles } from "../../ui/files.js";
import { input, select } from "../../ui/forms.js";
import { checkDraft, editAgents } from "../config/edits.js";
import { editOptions } from "../config/entries.js";
import { fileNotice } from "../file-links.js";
import { toolNameField } from "../tool-name.js";
import { Book } from "./book.js";
import { editEntry } from "./entry.js";
import { basicsOf } from "./formats.js";
import { trial } from "./trial.js";

const LOREBOOK = "studio.lorebook";
const PAGE_SIZE = 50;
const EXCERPT_CHARACTERS = 200;

export async function loreTab(project, _signal, wanted) {
  const agents = (project.view.config.agents ?? []).filter((entry) => entry?.implementation === LOREBOOK);
  const agent = agents.find(({ id }) => id === wanted) ?? agents[0];
  const actions = [
    button("New book", () => newBook(project)),
    button("Import…", () => importBooks(project), { symbol: "upload" }),
  ];
  if (!agent) {
    const purpose = "A lorebook puts an entry into the prompt when a message mentions one of its keys.";
    return empty("stack", "No lorebooks", purpose, ...actions);
  }
  const options = async () => {
    const { agents } = await get("/agents");
    const schema = agents.find(({ id }) => id === LOREBOOK).options_schema;
    if (await editOptions(project, agent.id, schema)) showAgain();
  };
  const onchange = ({ target }) => go("characters", project.id, "lore", target.value);
  const ids = agents.map(({ id }) => id);
  const menu = h("div.grow.book-menu", select("book", ids, { value: agent.id, onchange, "aria-label": "Book" }));
  const book = new Book(project, String(agent.contextFile));
  const content = await book.load().then(entryList, (error) => unreadable(book, error));
  return h(
    "div.with-guide",
    h("section.lore", h("div.row", menu, button("Options", options), actions), content),
    trial(project, agent.id),
  );
}

function unreadable({ project, path }, error) {
  if (error.mayPass) throw error;
  return fileNotice(project, "error", path, `${path} cannot be read as a lorebook. ${error.message}`);
}

/** Only a page of the matches is drawn, which keeps a book of thousands quick. */
function entryList(book) {
  const list = h("ul.stack", { "aria-label": "Entries" });
  const tally = h("small", { "aria-live": "polite" });
  const search = input("search", { type: "search", "aria-label": "Search entries", placeholder: "Search" });
  const more = button("Show more", () => render(list.children.length + PAGE_SIZE));
  let indexed;

  function index() {
    const entries = book.entries.map(([, entry]) => entry).filter(isContainer);
    indexed = entries.map((entry) => {
      const fields = basicsOf(entry);
      return { entry, fields, text: [fields.comment, ...fields.key, fields.content].join("\n").toLowerCase() };
    });
    render(Math.max(PAGE_SIZE, list.children.length));
  }

  function render(most) {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = indexed.filter(({ text }) => words.every((word) => text.includes(word)));
    fill(list, matches.slice(0, most).map(row));
    fill(tally, `${count(matches.length, "entry", "entries")}${search.value ? " found" : ""}`);
    more.hidden = matches.length <= most;
  }

  function row({ entry, fields: { comment, key: keys, content, constant, enabled } }, place) {
    const name = comment || keys[0] || "Untitled";
    const discard = () =>
      confirmLoss(`Delete ${name}?`, "It is deleted for good.", "Delete", () => book.replace(entry));
    return h(
      "li.card.repeated",
      h(
        "div.grow",
        h("div.row", h("h3", name), !enabled && badge("Disabled"), constant && badge("Always active")),
        h("p.mono.clipped", keys.join(", ")),
        h("p.muted.clipped", content.slice(0, EXCERPT_CHARACTERS)),
      ),
      iconButton("pencil", `Edit ${name}`, () => editEntry(book, entry).then(index), { "data-focus": `edit ${place}` }),
      iconButton("trash", `Delete ${name}`, () => discard().then(index), { "data-focus": `delete ${place}` }),
    );
  }

  search.addEventListener("input", () => render(PAGE_SIZE));
  index();
  const add = button("New entry", () => editEntry(book).then(index), { symbol: "plus", kind: "primary" });
  return [searchCopyNotice(book), h("div.row", h("div.grow", search), add), tally, list, more];
}

/** An import also makes a text of the book for the model to search, and importing the book again renews that. */
function searchCopyNotice({ project, path }) {
  const [, name] = /^\.([\w-]+)\.book\.json$/.exec(path) ?? [];
  if (!name || !project.paths.includes(searchCopy(name))) return null;
  const renew = async () => {
    const body = await (await project.read(path)).blob();
    await request("POST", `${project.route}/import`, { body, query: { name } });
    await project.refresh();
  };
  const consequence = `${searchCopy(name)} and its tool's description are written anew from the book, over any edits to them.`;
  const confirm = async () =>
    (await confirmUnsaved("Go on", { owner: project.id, consequence: "They may conflict with the new copy." })) &&
    confirmLoss("Update the copy?", consequence, "Update", renew);
  const text = `The model's ${name} tool searches a copy of this book, which does not follow your edits.`;
  return notice("info", text, button("Update the copy", confirm));
}

async function importBooks(project) {
  for (const file of await pickFiles(".json,.lorebook,.png")) {
    if (!(await isLorebook(file))) throw new Error(`${file.name} is not a lorebook.`);
    await importLorebook(file, project);
  }
  showAgain();
}

function newBook(project) {
  return ask("New book", toolNameField(), "Create", async ({ name }) => {
    const entry = { id: `book.${name}`, implementation: LOREBOOK, contextFile: bookFile(name) };
    checkDraft(project);
    await project.write(entry.contextFile, '{"entries": []}\n').catch(ifTaken(`There is a book ${name} already.`));
    await editAgents(project, (entries) => [...entries, entry]);
    go("characters", project.id, "lore", entry.id);
  });
}
