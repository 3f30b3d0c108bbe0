import { getExact, request } from "../lib/api.js";
import { pointer, same, valueAt } from "../lib/json.js";

const ATTEMPTS = 5;

/** An item no longer has the value that the user saw. `found` is undefined if it is gone. */
export class Conflict extends Error {
  constructor(found) {
    super("This item was changed meanwhile.");
    this.found = found;
  }
}

/**
 * One agent's store while the panel is open, with the deletions that wait for it to close. It sends "change".
 * Edits are patches, so what the user did not touch is never rewritten.
 */
export class LiveStore extends EventTarget {
  /** By JSON pointer: { path, value, conflicted }. */
  deletions = new Map();
  writtenAt = 0;

  constructor(route, snapshot) {
    super();
    Object.assign(this, { route, snapshot });
  }

  at(path) {
    return valueAt(this.snapshot.store, path);
  }

  update(snapshot) {
    if (snapshot.etag === this.snapshot.etag) return;
    this.snapshot = snapshot;
    this.#announce();
  }

  /**
   * Applies the patch that `plan` gives, provided that every item in `seen`, a { path, value }, still has that value.
   * A change to anything else is no conflict: the plan is made again on the newer store.
   */
  async change(seen, plan) {
    for (let attempt = 1; ; attempt++) {
      const stale = seen.find((item) => !this.#holds(item));
      if (stale) throw new Conflict(this.at(stale.path));
      const json = plan().map(({ path, ...operation }) => ({ ...operation, path: pointer(path) }));
      const undisturbed = [...this.deletions.values()].filter((item) => this.#holds(item));
      try {
        const headers = { "If-Match": this.snapshot.etag };
        this.snapshot = await request("PATCH", this.route, { json, headers, exact: true });
        this.writtenAt = performance.now();
      } catch (error) {
        if (error.status !== 412 || attempt === ATTEMPTS) throw error;
        this.update(await getExact(this.route));
        continue;
      }
      // What the user's own edit did to an item is no conflict either.
      for (const item of undisturbed) item.value = this.at(item.path);
      for (const item of undisturbed) if (item.value === undefined) this.deletions.delete(pointer(item.path));
      return this.#announce();
    }
  }

  markDeleted(path) {
    this.deletions.set(pointer(path), { path, value: this.at(path) });
    this.#announce();
  }

  restore(path) {
    this.deletions.delete(pointer(path));
    this.#announce();
  }

  /** Deletes the marked items that are as the user saw them. Those that have changed stay marked, as conflicts. */
  async applyDeletions() {
    if (this.deletions.size === 0) return;
    this.update(await getExact(this.route));
    for (const [key, item] of this.deletions) {
      item.conflicted = !this.#holds(item);
      if (this.at(item.path) === undefined) this.deletions.delete(key);
    }
    const due = [...this.deletions.values()].filter((item) => !item.conflicted);
    // Children before their parents, and a list from its end, so that no removal shifts another's path.
    const index = ({ path }) => (typeof path.at(-1) === "number" ? path.at(-1) : -1);
    due.sort((a, b) => b.path.length - a.path.length || index(b) - index(a));
    if (due.length === 0) return this.#announce();
    const conflicts = [...this.deletions.values()].filter((item) => item.conflicted);
    await this.change(due, () => due.map(({ path }) => ({ op: "remove", path })));
    for (const item of conflicts) item.path = shifted(item.path, due);
    this.deletions = new Map(conflicts.map((item) => [pointer(item.path), item]));
    this.#announce();
  }

  #holds({ path, value }) {
    return same(this.at(path), value);
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}

/** Where a list's item lies once earlier ones are removed. */
function shifted(path, removed) {
  const [list, index] = [path.slice(0, -1), path.at(-1)];
  if (typeof index !== "number") return path;
  return [
    ...list,
    index - removed.filter((item) => same(item.path.slice(0, -1), list) && item.path.at(-1) < index).length,
  ];
}
