import { CREATE_ONLY, filePath, path, post, request, send } from "../lib/api.js";
import { parse } from "../lib/json.js";

export const CONFIG = "config.json";
export const INSTRUCTIONS = "instructions.md";
export const DEFAULT_SUFFIX = ".agent.json";

/** The files that an import makes of the lorebook with this name. */
export const bookFile = (name) => `.${name}.book.json`;
export const searchCopy = (name) => `.${name}.txt`;

/** Agents may read a file whose name or folder begins with a dot. */
export const isReadable = (name) => /(^|\/)\./.test(name);

export const displayName = ({ id, config }) => (typeof config.name === "string" && config.name.trim()) || id;

/** A character and its files. `view` is the service's account of it, and "change" follows each save. */
export class Project extends EventTarget {
  static async open(id) {
    const project = new Project(id);
    await project.refresh();
    return project;
  }

  view = null;
  /** Of all the files, as they were at the last `refresh`. */
  etag = null;

  constructor(id) {
    super();
    this.id = id;
    this.route = path`/characters/${id}`;
  }

  get name() {
    return displayName(this.view);
  }

  get paths() {
    return this.view.files.map((file) => file.path);
  }

  async refresh() {
    const response = await send("GET", this.route);
    this.etag = response.headers.get("ETag");
    this.#update(parse(await response.text()));
  }

  read(name) {
    return send("GET", this.#fileRoute(name));
  }

  /** Gives the file's new ETag. It is a 412 unless the file still has `etag`, or without one is new. "*" fits any. */
  async write(name, body, etag) {
    const headers = etag ? { "If-Match": etag } : CREATE_ONLY;
    const response = await send("PUT", this.#fileRoute(name), { body, headers });
    this.#update(parse(await response.text()));
    return response.headers.get("ETag");
  }

  /** It is a 412 unless the file still has `etag`. */
  async remove(name, etag) {
    this.#update(await request("DELETE", this.#fileRoute(name), { headers: { "If-Match": etag }, exact: true }));
  }

  async acknowledge() {
    await post(`${this.route}/acknowledge`);
    await this.refresh();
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
