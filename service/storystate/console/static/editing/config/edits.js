/** Changes to config.json from outside its editor. Unsaved text in the editor gets them too, and so never conflicts. */

import { CONFIG } from "../../characters/project.js";
import { ifTaken } from "../../lib/api.js";
import { isObject, parse, pretty, same } from "../../lib/json.js";
import { Buffer, unsavedBuffer } from "../buffers.js";

const ACKNOWLEDGED = "acknowledgedAgents";

const configText = (config) => `${pretty(config)}\n`;

export const idOf = (entry) => entry?.id ?? entry;

/** Throws if the editor's unsaved text could not take a change. */
export function checkDraft(project) {
  const draft = unsavedBuffer(project, CONFIG);
  if (draft && !isConfig(draft.text))
    throw new Error(`Your unsaved text in ${CONFIG} is not valid JSON. Correct it there first.`);
}

/** Saves `edit(config)`, which may refuse by throwing. */
export async function editConfig(project, edit) {
  checkDraft(project);
  const file = await new Buffer(CONFIG).load(project);
  const draft = unsavedBuffer(project, CONFIG);
  file.text = configText(edit(parse(file.text)));
  const text = draft?.etag === file.etag && edited(draft, edit);
  await file.save(project).catch(ifTaken("Not saved. The config was saved elsewhere just now. Try again."));
  if (text) Object.assign(draft, { etag: file.etag, saved: file.saved, text });
}

export const editAgents = (project, edit) =>
  editConfig(project, (config) => ({ ...config, agents: edit(config.agents ?? []) }));

export async function acknowledge(project) {
  checkDraft(project);
  await project.acknowledge();
  const draft = unsavedBuffer(project, CONFIG);
  if (!draft) return;
  const { etag, saved } = await new Buffer(CONFIG).load(project);
  const edit = (config) => ({ ...config, [ACKNOWLEDGED]: parse(saved)[ACKNOWLEDGED] });
  if (same(edit(parse(draft.saved)), parse(saved))) Object.assign(draft, { etag, saved, text: edited(draft, edit) });
}

function isConfig(text) {
  try {
    const config = parse(text);
    return isObject(config) && Array.isArray(config.agents ?? []);
  } catch {
    return false;
  }
}

function edited(draft, edit) {
  try {
    return configText(edit(parse(draft.text)));
  } catch {
    throw new Error(`Your unsaved text in ${CONFIG} changes the same. Save that first.`);
  }
}
