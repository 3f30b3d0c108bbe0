/** Changes to config.json from outside its editor. Unsaved text in the editor gets them too, and so never conflicts. */

import { CONFIG } from "../characters/project.js";
import { isContainer, parse, pretty, same } from "../lib/json.js";
import { Buffer, buffersOf } from "./buffers.js";

const ACKNOWLEDGED = "acknowledgedAgents";

export const configText = (config) => `${pretty(config)}\n`;

/** Null while the text is not a config that a form could change. */
export function readConfig(text) {
  try {
    const config = parse(text);
    return isContainer(config) && !Array.isArray(config) && Array.isArray(config.agents ?? []) ? config : null;
  } catch {
    return null;
  }
}

/** Throws if the editor's unsaved text could not take a change. */
export function checkDraft(project) {
  const draft = draftOf(project);
  if (draft && !readConfig(draft.text))
    throw new Error("Your unsaved text in Config is not valid JSON. Correct it there first.");
}

/** Saves `edit(config)`. `check(config)` may refuse what is saved now, by throwing. */
export async function editConfig(project, edit, check) {
  checkDraft(project);
  const file = await new Buffer(CONFIG).load(project);
  const draft = draftOf(project);
  const isDraftCurrent = draft?.etag === file.etag;
  const config = parse(file.text);
  check?.(config);
  file.text = configText(edit(config));
  await file.save(project);
  if (isDraftCurrent) rebase(draft, file, edit);
}

export const editAgents = (project, edit) =>
  editConfig(project, (config) => ({ ...config, agents: edit(config.agents ?? []) }));

export async function acknowledge(project) {
  checkDraft(project);
  await project.acknowledge();
  const draft = draftOf(project);
  if (!draft) return;
  const file = await new Buffer(CONFIG).load(project);
  const saved = parse(file.text);
  const edit = (config) => ({ ...config, [ACKNOWLEDGED]: saved[ACKNOWLEDGED] });
  if (same(edit(parse(draft.saved)), saved)) rebase(draft, file, edit);
}

function draftOf(project) {
  const buffer = buffersOf(project).get(CONFIG);
  return buffer?.isDirty ? buffer : null;
}

function rebase(draft, { etag, saved }, edit) {
  Object.assign(draft, { etag, saved, text: configText(edit(parse(draft.text))) });
}
