/** Renames and deletions, which keep the config's entries true and refuse a file that was saved elsewhere since. */

import { ifTaken } from "../lib/api.js";
import { buffersOf } from "./buffers.js";
import { checkDraft, editAgents, idOf } from "./config/edits.js";

const changedElsewhere = (path) => `${path} was changed elsewhere after you opened it. Open it again to see how.`;

/** The name under which agents can read a file. */
export const dotted = (path) => path.replace(/[^/]+$/, ".$&");

/** The ids of the config's entries that read the file, or that run the `agent` in it. */
export function dependents(project, path, agent) {
  return (project.view.config.agents ?? []).filter(dependsOn(path, agent)).map(idOf);
}

export async function renameFile(project, from, to) {
  await project.refresh();
  const isRead = dependents(project, from).length > 0;
  if (isRead) checkDraft(project);
  const file = await project.read(from);
  const etag = file.headers.get("ETag");
  const buffers = buffersOf(project);
  const buffer = buffers.get(from);
  if (buffer?.isDirty && buffer.etag !== etag) throw new Error(changedElsewhere(from));
  await project.write(to, await file.blob()).catch(ifTaken(`${to} exists already. Choose another name.`));
  const follow = (entry) => (entry?.contextFile === from ? { ...entry, contextFile: to } : entry);
  if (isRead) await editAgents(project, (entries) => entries.map(follow));
  await project.remove(from, etag).catch(ifTaken(`${from} was saved elsewhere just now, so it stays beside ${to}.`));
  buffers.delete(from);
  if (buffer?.isDirty) buffers.set(to, Object.assign(buffer, { path: to }));
}

export async function deleteFile(project, { path, etag, checked }) {
  const isNeeded = dependents(project, path, checked?.agent).length > 0;
  if (isNeeded) checkDraft(project);
  await project.remove(path, etag).catch(ifTaken(`Not deleted. ${changedElsewhere(path)}`));
  buffersOf(project).delete(path);
  const depends = dependsOn(path, checked?.agent);
  if (isNeeded) await editAgents(project, (entries) => entries.filter((entry) => !depends(entry)));
}

function dependsOn(path, agent) {
  return (entry) => entry?.contextFile === path || (agent && (entry?.implementation ?? idOf(entry)) === agent);
}
