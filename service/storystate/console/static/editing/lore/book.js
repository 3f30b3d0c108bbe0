import { ifTaken } from "../../lib/api.js";
import { isContainer, parse, pretty, same } from "../../lib/json.js";
import { checkSaved } from "../buffers.js";

/** A lorebook's file. `entries` holds pairs of a place in the file and the entry there. */
export class Book {
  entries = [];
  #document;
  #holder;
  #etag;

  constructor(project, path) {
    Object.assign(this, { project, path });
  }

  /** World Info keeps its entries by number, and has its own names for their fields. */
  get isWorldInfo() {
    return !Array.isArray(this.#holder.entries);
  }

  async load() {
    const response = await this.project.read(this.path);
    this.#etag = response.headers.get("ETag");
    this.#document = this.#holder = parse(await response.text());
    for (const wrapper of ["data", "character_book"]) {
      if (!this.#holder?.entries) this.#holder = this.#holder?.[wrapper] ?? this.#holder;
    }
    if (!isContainer(this.#holder?.entries)) throw new Error("It has no entries.");
    this.entries = Object.entries(this.#holder.entries);
    return this;
  }

  add(entry) {
    return this.#change((entries) => {
      const uid = entries.reduce((last, [place]) => Math.max(last, Number(place) || 0), -1) + 1;
      return [...entries, [uid, this.isWorldInfo ? { uid, ...entry } : entry]];
    });
  }

  /** Without `entry`, it deletes. What was saved elsewhere stays, unless it is this entry, which is then refused. */
  replace(old, entry) {
    return this.#change((entries) => {
      const index = entries.findIndex(([, each]) => same(each, old));
      if (index < 0) throw new Error("This entry was changed elsewhere. Copy your text, and open the entry again.");
      return entry ? entries.with(index, [entries[index][0], entry]) : entries.toSpliced(index, 1);
    });
  }

  async #change(edit) {
    checkSaved(this.project, this.path);
    try {
      await this.#write(edit);
    } catch (error) {
      if (error.status !== 412) throw error;
      await this.load();
      await this.#write(edit).catch(ifTaken("Not saved. The book was saved elsewhere just now. Try again."));
    }
  }

  async #write(edit) {
    const entries = edit(this.entries);
    this.#holder.entries = this.isWorldInfo ? Object.fromEntries(entries) : entries.map(([, entry]) => entry);
    this.#etag = await this.project.write(this.path, `${pretty(this.#document)}\n`, this.#etag);
    this.entries = Object.entries(this.#holder.entries);
  }
}
