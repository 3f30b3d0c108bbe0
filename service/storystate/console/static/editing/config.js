import { CONFIG, DEFAULT_SUFFIX, INSTRUCTIONS, isReadable } from "../characters/project.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { keptFor } from "../lib/preferences.js";
import { agentTitle } from "../stores/titles.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { notice } from "../ui/display.js";
import { choice, field, input, select } from "../ui/forms.js";
import { configText, readConfig } from "./config-edits.js";
import { linkToFile } from "./file-links.js";
import { dotted, renameFile } from "./moving.js";
import { Pane } from "./pane.js";

const MOST_FAULTS = 3;

const idOf = (entry) => entry?.id ?? entry;

export async function configTab(project, signal) {
  const pane = new Pane(project, signal, { notices: () => faultsElsewhere(project) });
  const [{ agents }] = await Promise.all([get("/agents"), pane.open(CONFIG)]);
  const guide = h("aside.stack");
  const change = (edit) => {
    const config = readConfig(pane.buffer.text);
    pane.replaceText(configText({ ...config, agents: edit(config.agents ?? []) }));
  };

  function render() {
    const config = readConfig(pane.buffer.text);
    const listed = (config?.agents ?? []).map(idOf);
    const toggle = ({ id, description }) => {
      const onchange = () => change((entries) => switched(project, entries, id));
      return choice("agent", id, agentTitle(id), description, {
        type: "checkbox",
        checked: listed.includes(id),
        disabled: !config,
        onchange,
        "data-focus": id,
      });
    };
    const addLookup = () => newLookup(project, (entry) => change((entries) => [...entries, entry]));
    fill(
      guide,
      h("h4", "Built-in agents"),
      h(
        "small",
        config
          ? "Turning one off keeps what it has stored. Save to apply."
          : "These switches work again once the JSON is valid.",
      ),
      h("div.choices", agents.filter(({ composable, deprecated }) => !composable && !deprecated).map(toggle)),
      button("Add a lookup over a data file", addLookup, { symbol: "plus", disabled: !config }),
      h("h4", "Tools that the model gets"),
      h("p.mono", project.view.tools.map((tool) => tool.function.name).join(", ") || "None"),
    );
  }

  pane.addEventListener("change", render);
  render();
  return h("div.with-guide", pane.element, guide);
}

/** An entry that is switched off comes back with its options. Without its scope it would open another store. */
function switched(project, entries, id) {
  const last = keptFor(project.id, `entry ${id}`, JSON.stringify(id));
  const listed = entries.find((entry) => idOf(entry) === id);
  if (!listed) return [...entries, parse(last.get())];
  last.set(JSON.stringify(listed));
  return entries.filter((entry) => entry !== listed);
}

/** An entry also fails for a fault in the file that it reads or runs. */
function faultsElsewhere(project) {
  const faults = project.view.diagnostics.filter(({ path, severity }) => path !== CONFIG && severity === "error");
  const open = (path) => h("a.button", { href: linkToFile(project, path) }, "Open the file");
  return faults.slice(0, MOST_FAULTS).map(({ path, message }) => notice("error", `${path}: ${message}`, open(path)));
}

/** Other files are found by their names, which a dot would change. */
function couldBeLookedUp(path) {
  const hasRole = [CONFIG, INSTRUCTIONS, "card.json"].includes(path) || path.endsWith(DEFAULT_SUFFIX);
  return !hasRole && !/^(agents|assets)\/|\.(lua|png)$/.test(path);
}

function newLookup(project, add) {
  const files = project.paths.filter((path) => isReadable(path) || couldBeLookedUp(path));
  if (files.length === 0) throw new Error("First add a text, JSON or CSV file in the Data tab.");
  const fields = [
    field("Data file", select("file", files), "Agents read only names that begin with a dot, so any other gets one."),
    field(
      "Tool name",
      input("name", { required: true, pattern: "[A-Za-z0-9_\\-]+", placeholder: "lore" }),
      "Letters, digits, - and _.",
    ),
    choice("implementation", "studio.context-access", "Text lookup", "Finds passages by keyword.", { checked: true }),
    choice("implementation", "studio.agent-db", "Database lookup", "Filters the records of a JSON or CSV file."),
  ];
  return ask("Add a lookup", fields, "Add", async ({ name, implementation, file }) => {
    const contextFile = isReadable(file) ? file : dotted(file);
    if (contextFile !== file) await renameFile(project, file, contextFile);
    add({ id: `char.${slug(name)}`, implementation, contextFile });
  });
}
