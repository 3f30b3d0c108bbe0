/** The dialogs that add, edit and remove the config's agents. */

import { CONFIG, DEFAULT_SUFFIX, INSTRUCTIONS, isReadable } from "../../characters/project.js";
import { h } from "../../lib/dom.js";
import { parse, same } from "../../lib/json.js";
import { keptFor } from "../../lib/preferences.js";
import { agentTitle } from "../../stores/titles.js";
import { ask, confirmLoss } from "../../ui/dialogs.js";
import { choice } from "../../ui/forms.js";
import { toast } from "../../ui/toasts.js";
import { merged } from "../merging.js";
import { dotted, renameFile } from "../moving.js";
import { schemaFields } from "../schema-fields.js";
import { toolNameField } from "../tool-name.js";
import { editAgents, idOf } from "./edits.js";

const written = (entry) => (typeof entry === "string" ? { id: entry } : entry);
const shortest = (entry) => (Object.keys(entry).length === 1 ? entry.id : entry);

/** An agent that was removed comes back with its options. Without its scope it would open another store. */
const lastEntry = (project, id) => keptFor(project.id, `entry ${id}`, JSON.stringify(id));

export async function addAgent(project, catalogue) {
  const isListed = (id) => project.view.agents.some((agent) => agent.id === id);
  const offered = catalogue.agents.filter(
    ({ id, composable, deprecated }) => !deprecated && (composable || !isListed(id)),
  );
  offered.sort((a, b) => a.composable - b.composable || agentTitle(a.id).localeCompare(agentTitle(b.id)));
  const choices = offered.map(({ id, description }) =>
    choice("agent", id, agentTitle(id), description, { required: true }),
  );
  let agent;
  const isChosen = await ask(
    "Add an agent",
    h("div.choices", { role: "radiogroup", "aria-label": "Agent" }, choices),
    "Add",
    (values) => {
      agent = offered.find(({ id }) => id === values.agent);
      if (agent.options_schema.required.includes("contextFile") && dataFiles(project).length === 0)
        throw new Error("This agent reads a file. First add one in the Data tab.");
      return needsOptions(agent) || addEntry(project, parse(lastEntry(project, agent.id).get()));
    },
    { kind: "wide" },
  );
  if (isChosen && needsOptions(agent)) await addWithOptions(project, agent);
}

const needsOptions = (agent) => agent.composable || agent.options_schema.required.length > 0;

async function addEntry(project, entry) {
  await editAgents(project, (entries) => [...entries, entry]);
  toast(`Added ${agentTitle(idOf(entry))}. Instructions has advice on it for the model.`);
}

function addWithOptions(project, agent) {
  const options = optionFields(project, agent.options_schema, {});
  const submit = async ({ name }) => {
    const ids = agent.composable ? { id: `char.${name}`, implementation: agent.id } : { id: agent.id };
    await addEntry(project, await withReadableFile(project, { ...ids, ...options.read() }));
  };
  const fields = [agent.composable && toolNameField(), options.element];
  return ask(`Add ${agentTitle(agent.id)}`, fields, "Add", submit, { kind: "wide" });
}

export async function editOptions(project, id, schema) {
  await project.refresh();
  const before = written(entryIn(project.view.config.agents, id));
  const { contextFile, description, ...ofAnyEntry } = schema.properties;
  const options = optionFields(project, before.implementation ? schema : { ...schema, properties: ofAnyEntry }, before);
  const submit = async () => {
    const after = await withReadableFile(project, options.read(), before);
    await editAgents(project, (entries) => {
      const saved = entryIn(entries, id);
      return entries.with(entries.indexOf(saved), shortest(merged(written(saved), before, after)));
    });
  };
  return ask(`Options of ${agentTitle(id)}`, options.element, "Save", submit, { kind: "wide" });
}

export function removeAgent(project, id) {
  const before = entryIn(project.view.config.agents, id);
  const consequence = "The model loses its tools. What it has stored stays, and is back if you add it again.";
  return confirmLoss(`Remove ${agentTitle(id)}?`, consequence, "Remove", async () => {
    await editAgents(project, (entries) => {
      if (!same(entryIn(entries, id), before))
        throw new Error("Not removed. Its options were changed elsewhere. Reload the page to see how.");
      return entries.filter((entry) => idOf(entry) !== id);
    });
    lastEntry(project, id).set(JSON.stringify(before));
  });
}

function entryIn(entries, id) {
  const entry = entries?.find((each) => idOf(each) === id);
  if (!entry) throw new Error(`${agentTitle(id)} was removed elsewhere.`);
  return entry;
}

function optionFields(project, schema, entry) {
  const tools = project.view.tools.map((tool) => tool.function.name);
  return schemaFields(schema, entry, { file: dataFiles(project), tools });
}

/** Other files are found by their names, which a dot would change. */
function dataFiles(project) {
  const hasRole = (path) =>
    [CONFIG, INSTRUCTIONS, "card.json"].includes(path) ||
    path.endsWith(DEFAULT_SUFFIX) ||
    /^(agents|assets)\/|\.(lua|png)$/.test(path);
  return project.paths.filter((path) => isReadable(path) || !hasRole(path));
}

async function withReadableFile(project, entry, before) {
  const path = entry.contextFile;
  if (!path || path === before?.contextFile || isReadable(path)) return entry;
  // An attempt that was refused has renamed it already.
  if (project.paths.includes(path)) await renameFile(project, path, dotted(path));
  return { ...entry, contextFile: dotted(path) };
}
