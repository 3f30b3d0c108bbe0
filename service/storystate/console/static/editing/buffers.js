/** Open files. One with unsaved changes outlives its page, so that switching tabs loses nothing. */

import { session } from "../lib/session.js";
import { guardUnsaved } from "../lib/unsaved.js";

const LARGEST_EDITED = 2 * 1024 * 1024;

const buffersByCharacter = new Map();
const keyOf = (project) => `${session.identity.tenant}/${project.id}`;

export function buffersOf(project) {
  if (!buffersByCharacter.has(keyOf(project))) {
    const buffers = new Map();
    guardUnsaved(() => unsavedAmong(buffers).map(({ path }) => path), { owner: project.id, outlivesPage: true });
    buffersByCharacter.set(keyOf(project), buffers);
  }
  return buffersByCharacter.get(keyOf(project));
}

const unsavedAmong = (buffers) => [...buffers.values()].filter(({ isDirty }) => isDirty);

export const unsavedBuffers = (project) => unsavedAmong(buffersOf(project));

export const unsavedBuffer = (project, path) => unsavedBuffers(project).find((buffer) => buffer.path === path);

/** For what writes to files from outside their editor, whose unsaved text would then be in conflict. */
export function checkSaved(project, ...paths) {
  const unsaved = paths.find((path) => unsavedBuffer(project, path));
  if (unsaved) throw new Error(`This changes ${unsaved}. First save your changes to that file.`);
}

export const forgetBuffers = (project) => buffersOf(project).clear();

export async function openBuffer(project, path) {
  const buffers = buffersOf(project);
  if (!unsavedBuffer(project, path)) buffers.set(path, await new Buffer(path).load(project));
  return buffers.get(path);
}

export class Buffer {
  text = "";
  saved = "";
  etag = null;
  newline = "\n";
  /** Why the file cannot be edited here, if it cannot. */
  obstacle = null;
  /** For an agent file, the service's latest check: { source, agent, diagnostics }. */
  checked = null;

  constructor(path) {
    this.path = path;
  }

  get isDirty() {
    return this.text !== this.saved;
  }

  /** A check sees one file alone. The saved character also knows of clashes between files. */
  diagnosticsIn(project) {
    const saved = project.view.diagnostics.filter(({ path }) => path === this.path);
    if (!this.checked) return saved;
    const { diagnostics } = this.checked;
    const isNew = ({ severity, message }) =>
      severity === "error" && !diagnostics.some((found) => found.message === message);
    return this.checked.source === this.saved ? [...diagnostics, ...saved.filter(isNew)] : diagnostics;
  }

  async load(project) {
    if (!project.paths.includes(this.path)) return this;
    const response = await project.read(this.path);
    const content = await response.arrayBuffer();
    this.etag = response.headers.get("ETag");
    if (content.byteLength > LARGEST_EDITED) return Object.assign(this, { obstacle: "It is larger than 2 MiB." });
    try {
      const text = new TextDecoder("utf-8", { fatal: true }).decode(content);
      this.newline = text.includes("\r\n") ? "\r\n" : "\n";
      this.text = this.saved = text.replace(/\r\n?/g, "\n");
    } catch {
      this.obstacle = "It is not UTF-8 text.";
    }
    return this;
  }

  async save(project) {
    const { text } = this;
    this.etag = await project.write(this.path, text.replaceAll("\n", this.newline), this.etag);
    this.saved = text;
  }
}
