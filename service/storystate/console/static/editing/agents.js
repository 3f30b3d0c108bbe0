import { isReadable } from "../characters/project.js";
import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { link } from "../lib/location.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { empty, notice, tabs } from "../ui/display.js";
import { pickFiles } from "../ui/files.js";
import { choice, field, input, select } from "../ui/forms.js";
import { editAgents } from "./config/edits.js";
import { FileBrowser } from "./file-browser.js";

const FOLDER = "agents/";
const LIBRARIES = "agents/lib/";
// The tool and the command of a standalone starter, which no two agents may share.
const STARTER_NAMES = /\b(note_promise|release)\b/g;

const isAgentFile = (path) => path.startsWith(FOLDER) && !path.startsWith(LIBRARIES);

export async function agentsTab(project, signal, wanted) {
  const { languages } = await get("/languages");
  const suffixes = languages.map(({ suffix }) => suffix);
  const isSource = (name) => suffixes.some((suffix) => name.endsWith(suffix)) && !/\/|\.d\.ts$/.test(name);
  const add = () => newAgent(browser, languages);
  const folder = {
    tab: "agents",
    prefix: FOLDER,
    includes: isAgentFile,
    placeOf({ name }) {
      if (!isSource(name)) throw new Error(`${name} is not an agent file. Those end in ${suffixes.join(", ")}.`);
      return FOLDER + name;
    },
    heading: subTabs(project, "agents"),
    actions: [
      button("New agent", add, { symbol: "plus" }),
      button("Upload…", async () => browser.upload(await pickFiles(suffixes.join(",")))),
    ],
    whenEmpty: empty(
      "bolt",
      "Write your own agent",
      "An agent gives the model tools, context and a store, in JavaScript, TypeScript, Python or Lua. " +
        "Begin with a working starter, or drop a file here.",
      button("Choose a starter", add),
    ),
  };
  const browser = new FileBrowser(project, signal, folder, {
    declarations: languages.find(({ suffix }) => suffix === ".ts").declarations,
    check: (buffer) => isSource(buffer.path.slice(FOLDER.length)) && !buffer.obstacle && check(project, buffer),
    notices: (buffer) => unlistedNotice(project, buffer),
  });
  await browser.open(wanted);
  return browser.element;
}

export async function librariesTab(project, signal, wanted) {
  const folder = {
    tab: "libraries",
    prefix: LIBRARIES,
    includes: (path) => path.startsWith(LIBRARIES),
    placeOf({ name }) {
      if (!name.endsWith(".js")) throw new Error(`${name} is not a library. Those are .js files.`);
      return LIBRARIES + name;
    },
    warning: "An agent that loads it with @lib stops working.",
    heading: subTabs(project, "libraries"),
    actions: button("Import library…", async () => browser.upload(await pickFiles(".js")), { symbol: "upload" }),
    whenEmpty: empty(
      "stack",
      "No libraries",
      "A library is a .js file that JavaScript and TypeScript agents share. It is exported with the character.",
    ),
  };
  const usage = ({ path }) => [
    "To load it, add ",
    h("code", `@lib ${path.slice(LIBRARIES.length).replace(/\.js$/, "")}`),
    " to an agent's manifest.",
  ];
  const browser = new FileBrowser(project, signal, folder, { notices: (buffer) => notice("info", usage(buffer)) });
  await browser.open(wanted);
  return browser.element;
}

function subTabs(project, current) {
  const tab = (name, label) => [label, link("characters", project.id, name), name === current];
  return tabs("Agent files", [tab("agents", "Code"), tab("libraries", "Libraries")]);
}

async function check(project, buffer) {
  const { path, text: source } = buffer;
  const found = await post(`${project.route}/check`, { path, source }).catch((error) => ({
    agent: null,
    diagnostics: [{ path, line: null, severity: error.status === 422 ? "error" : "warning", message: error.message }],
  }));
  buffer.checked = { source, ...found };
}

function unlistedNotice(project, buffer) {
  const agent = buffer.checked?.agent;
  if (!agent || project.view.agents.some(({ implementation }) => implementation === agent)) return null;
  const text = `${agent} is not active, because config.json does not list it.`;
  return notice(
    "warning",
    text,
    button("Add to config", () => enable(project, agent)),
  );
}

function enable(project, agent) {
  const fields = [
    h("p", `${agent} becomes active in all of this character's conversations.`),
    field(
      "Data file",
      select("file", [["", "None"], ...project.paths.filter(isReadable)]),
      "Choose one only for a composable agent.",
    ),
  ];
  return ask("Add to config", fields, "Add", ({ file }) => {
    const entry = file
      ? { id: `${agent}-${slug(file.replace(/(.)\.\w+$/, "$1"))}`, implementation: agent, contextFile: file }
      : agent;
    return editAgents(project, (entries) => [...entries, entry]);
  });
}

function newAgent(browser, languages) {
  const fields = [
    field("File name", input("name", { required: true, placeholder: "inventory" })),
    field(
      "Language",
      select(
        "suffix",
        languages.map(({ name, suffix }) => [suffix, `${name} (${suffix})`]),
      ),
    ),
    choice("kind", "plain", "Standalone", "A tool, a command and a block of context.", { checked: true }),
    choice("kind", "composable", "Composable", "Listed once for each data file that it reads."),
  ];
  return ask("New agent", fields, "Create", ({ name, suffix, kind }) => {
    const typed = name.trim();
    const language =
      languages.find((each) => typed.endsWith(each.suffix)) ?? languages.find((each) => each.suffix === suffix);
    const stem = typed.endsWith(language.suffix) ? typed.slice(0, -language.suffix.length) : typed;
    if (!/^[A-Za-z][\w-]*$/.test(stem))
      throw new Error("Begin the name with a letter, and use only letters, digits, - and _.");
    const namespace = /^(?!studio$)[a-z][a-z0-9-]*$/.test(browser.project.id) ? browser.project.id : "mychar";
    const others = browser.project.paths.filter(isAgentFile);
    const namesake = others.find((path) => path.replace(/\.\w+$/, "") === FOLDER + stem);
    if (namesake) throw new Error(`${namesake} exists already. Choose another name.`);
    const { starters } = language;
    const source = starters[kind].replaceAll(starters.agent, `${namespace}.${stem}`);
    const ending = others.length > 0 ? `_${slug(stem, "_")}` : "";
    return browser.create(FOLDER + stem + language.suffix, source.replace(STARTER_NAMES, `$&${ending}`));
  });
}
