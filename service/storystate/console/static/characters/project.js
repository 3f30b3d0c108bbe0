import { CREATE_ONLY, filePath, get, path, post, request, send } from "../lib/api.js";

export const CONFIG = "config.json";
export const INSTRUCTIONS = "instructions.md";
export const DEFAULT_SUFFIX = ".agent.json";

/** Agents may read a file whose name or folder begins with a dot. */
export const isReadable = (name) => /(^|\/)\./.test(name);

export const displayName = ({ id, config }) => (typeof config.name === "string" && config.name.trim()) || id;

/** A character and its files. `view` is the service's account of it, and "change" follows each save. */
export class Project extends EventTarget {
  static async open(id) {
    return new Project(await get(path`/characters/${id}`));
  }

  constructor(view) {
    super();
    this.id = view.id;
    this.route = path`/characters/${view.id}`;
    this.view = view;
  }

  get name() {
    return displayName(this.view);
  }

  get paths() {
    return this.view.files.map((file) => file.path);
  }

  get readableFiles() {
    return this.paths.filter(isReadable);
  }

  async refresh() {
    this.#update(await get(this.route));
  }

  read(name) {
    return send("GET", this.#fileRoute(name));
  }

  /** Gives the file's new ETag. It is a 412 unless the file still has `etag`, or without one is new. "*" fits any. */
  async write(name, body, etag) {
    const headers = etag ? { "If-Match": etag } : CREATE_ONLY;
    const response = await send("PUT", this.#fileRoute(name), { body, headers });
    this.#update(await response.json());
    return response.headers.get("ETag");
  }

  /** It is a 412 unless the file still has `etag`. */
  async remove(name, etag) {
    this.#update(await request("DELETE", this.#fileRoute(name), { headers: { "If-Match": etag } }));
  }

  async acknowledge() {
    this.#update(await post(`${this.route}/acknowledge`));
  }

  #fileRoute(name) {
    // The browser would resolve these before the service could refuse them.
    if (/(^|\/)\.{0,2}(\/|$)/.test(name)) throw new Error(`A file's path cannot have an empty, "." or ".." part.`);
    return `${this.route}/files/${filePath(name)}`;
  }

  #update(view) {
    this.view = view;
    this.dispatchEvent(new Event("change"));
  }
}
