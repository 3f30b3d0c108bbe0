import { DEFAULT_SUFFIX } from "../../characters/project.js";
import { ifTaken } from "../../lib/api.js";
import { parseField, pretty } from "../../lib/json.js";
import { ask } from "../../ui/dialogs.js";
import { Buffer, checkSaved } from "../buffers.js";
import { schemaFields } from "../schema-fields.js";

export const STATS = "studio.character-stats";

const SCHEMA = {
  properties: {
    stats: {
      title: "A new conversation begins with",
      type: "object",
      "x-item": "stat",
      additionalProperties: { type: "object", properties: { value: { type: "number" } }, required: ["value"] },
    },
  },
};

/** They are no options of the agent, but the store that it starts from. */
export async function editStartingStats(project) {
  const path = STATS + DEFAULT_SUFFIX;
  checkSaved(project, path);
  await project.refresh();
  const file = await new Buffer(path).load(project);
  const fields = schemaFields(SCHEMA, file.etag ? parseField(file.text, path) : {});
  const submit = () => {
    file.text = `${pretty(fields.read())}\n`;
    return file.save(project).catch(ifTaken("Not saved. They were changed elsewhere. Open them again to see how."));
  };
  return ask("Starting values", fields.element, "Save", submit, { kind: "wide" });
}
