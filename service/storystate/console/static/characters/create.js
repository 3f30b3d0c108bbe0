import { CREATE_ONLY, get, ifTaken, path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { slug } from "../lib/format.js";
import { go } from "../lib/location.js";
import { agentTitle } from "../stores/titles.js";
import { ask } from "../ui/dialogs.js";
import { choice, field, input } from "../ui/forms.js";
import { INSTRUCTIONS } from "./project.js";

const SUGGESTED_PRESET = "companion";

export async function createCharacter() {
  const { agents, presets } = await get("/agents");
  const name = input("name", { required: true, oninput: () => (id.placeholder = slug(name.value)) });
  const id = input("id");
  const fields = [
    h("div.fields", field("Name", name), field("Id", id, "How the API addresses it.")),
    h("div.choices", { role: "radiogroup", "aria-label": "Preset" }, presets.map(presetChoice)),
  ];
  const create = async (values) => {
    const [title, chosenId] = [values.name.trim(), values.id.trim() || slug(values.name)];
    if (!chosenId) throw new Error("Give the character an id.");
    const preset = presets.find((each) => each.id === values.preset);
    const guidance = preset.agents.map((enabled) => agents.find((agent) => agent.id === enabled).guidance);
    const instructions = `${[`You are ${title}.`, ...guidance].join("\n\n")}\n`;
    const json = { config: { name: title, agents: preset.entries }, files: { [INSTRUCTIONS]: instructions } };
    const taken = ifTaken(`There is a character with the id ${chosenId} already. Choose another id.`);
    await request("PUT", path`/characters/${chosenId}`, { json, headers: CREATE_ONLY }).catch(taken);
    go("characters", chosenId, "card");
  };
  return ask("New character", fields, "Create", create, { kind: "wide" });
}

function presetChoice({ id, name, agents, composable }) {
  const detail = composable.length ? "Add a lookup for each data file, in Config" : agents.map(agentTitle).join(", ");
  return choice("preset", id, name, detail || "No agents", { checked: id === SUGGESTED_PRESET, required: true });
}
