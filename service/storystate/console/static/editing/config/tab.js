import { CONFIG } from "../../characters/project.js";
import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { link } from "../../lib/location.js";
import { agentTitle } from "../../stores/titles.js";
import { button, iconButton, submitButton } from "../../ui/buttons.js";
import { badge, notice } from "../../ui/display.js";
import { form } from "../../ui/forms.js";
import { toast } from "../../ui/toasts.js";
import { unsavedBuffer } from "../buffers.js";
import { faultNotice, fileNotice, linkToFile } from "../file-links.js";
import { merged } from "../merging.js";
import { Pane } from "../pane.js";
import { schemaFields } from "../schema-fields.js";
import { editConfig } from "./edits.js";
import { addAgent, editOptions, removeAgent } from "./entries.js";
import { editStartingStats, STATS } from "./starting-stats.js";

const MOST_FAULTS = 5;

/** The config as forms, or as text if the address names its file. */
export async function configTab(project, signal, wanted) {
  if (wanted === CONFIG) return configText(project, signal);
  const catalogue = await get("/agents");
  const notices = h("div.stack.notices");
  const list = h("ul.stack", { "aria-label": "Agents" });
  const tools = h("p.mono");

  function render() {
    const { agents, diagnostics } = project.view;
    const own = diagnostics.filter(({ path }) => path === CONFIG).slice(0, MOST_FAULTS);
    fill(
      notices,
      unsavedBuffer(project, CONFIG) && fileNotice(project, "warning", CONFIG, `${CONFIG} has unsaved changes.`),
      own.map(({ severity, message }) => notice(severity, message)),
      faultsElsewhere(project),
    );
    fill(list, agents.length ? agents.map((agent) => agentRow(project, catalogue, agent)) : h("li.muted", "None yet."));
    fill(tools, project.view.tools.map((tool) => tool.function.name).join(", ") || "None");
  }

  render();
  project.addEventListener("change", render, { signal });
  return h(
    "section.page.narrow",
    h(
      "header",
      h("div.grow", h("h2", "Agents"), h("p.muted", "Each gives the character something to keep or a tool to use.")),
      h("a.button", { href: linkToFile(project, CONFIG) }, "Edit as JSON"),
      button("Add an agent", () => addAgent(project, catalogue), { symbol: "plus", kind: "primary" }),
    ),
    notices,
    list,
    h("div", h("h4", "Tools that the model gets"), tools),
    h("h2", "Settings"),
    settingsForm(project, catalogue.settings_schema, signal),
  );
}

function agentRow(project, catalogue, agent) {
  const builtIn = catalogue.agents.find(({ id }) => id === agent.implementation);
  const title = agentTitle(agent.id);
  const named = (label) => ({ "aria-label": `${label} of ${title}`, "data-focus": `${label} ${agent.id}` });
  const schema = builtIn?.options_schema ?? catalogue.custom_options_schema;
  return h(
    "li.card.agent-entry",
    h(
      "div.grow",
      h(
        "div.row",
        h("h3", title),
        agent.id !== agent.implementation && badge(agentTitle(agent.implementation)),
        !agent.active && badge("Inactive", "error"),
      ),
      h("small", builtIn?.description ?? "Your own code."),
    ),
    h(
      "div.row",
      agent.id === STATS && button("Starting values", () => editStartingStats(project), named("Starting values")),
      button("Options", () => editOptions(project, agent.id, schema), named("Options")),
      iconButton("trash", `Remove ${title}`, () => removeAgent(project, agent.id)),
    ),
  );
}

function settingsForm(project, schema, signal) {
  const fields = schemaFields(schema, project.view.config);
  let before = fields.read();
  const save = async () => {
    const after = fields.read();
    await editConfig(project, (config) => merged(config, before, after));
    before = after;
    toast("Saved the settings.");
  };
  const guard = { name: "the settings", signal, owner: project.id };
  return form(save, fields.element, submitButton("Save"), { guard });
}

async function configText(project, signal) {
  const back = h("a.button", { href: link("characters", project.id, "config") }, "Back to the forms");
  const notices = () => [notice("info", "Keys that the forms do not know are kept.", back), faultsElsewhere(project)];
  const pane = new Pane(project, signal, { notices });
  await pane.open(CONFIG);
  return pane.element;
}

/** An entry also fails for a fault in the file that it reads or runs. */
function faultsElsewhere(project) {
  const faults = project.view.diagnostics.filter(({ path, severity }) => path !== CONFIG && severity === "error");
  return faults.slice(0, MOST_FAULTS).map((fault) => faultNotice(project, fault));
}
