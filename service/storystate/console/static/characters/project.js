import { CREATE_ONLY, filePath, get, path, post, remove, send } from "../lib/api.js";
import { parse, pretty } from "../lib/json.js";

export const CONFIG = "config.json";
export const INSTRUCTIONS = "instructions.md";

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

  /** Those that agents may read: the ones whose name begins with a dot. */
  get readableFiles() {
    return this.paths.filter((name) => name.split("/").at(-1).startsWith("."));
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

  async remove(name) {
    this.#update(await remove(this.#fileRoute(name)));
  }

  async enable(entry) {
    const file = await this.read(CONFIG);
    const config = parse(await file.text());
    await this.write(
      CONFIG,
      `${pretty({ ...config, agents: [...(config.agents ?? []), entry] })}\n`,
      file.headers.get("ETag"),
    );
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
