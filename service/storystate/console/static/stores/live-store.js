import { getExact, request } from "../lib/api.js";
import { randomId } from "../lib/format.js";
import { pointer, same, valueAt } from "../lib/json.js";

const ATTEMPTS = 5;

/** An item no longer has the value that the user saw. */
export class Conflict extends Error {
  constructor(item) {
    super("This item was changed meanwhile.");
    this.item = item;
  }
}

/**
 * One agent's store while the panel is open, with the deletions that wait for it to close. It sends "change".
 * Edits are patches, so what the user did not touch is never rewritten.
 */
export class LiveStore extends EventTarget {
  /** By JSON pointer: what `see` gave, and `conflicted`. */
  deletions = new Map();
  /** Infinity during a write, whose own effect must not be taken for someone else's change. */
  writtenAt = 0;
  /** A previewed view, which is shown in place of the present one. */
  foreseen = null;

  constructor(route, snapshot) {
    super();
    Object.assign(this, { route, snapshot });
  }

  get view() {
    return this.foreseen ?? this.snapshot.view;
  }

  at(path) {
    return valueAt(this.snapshot.store, path);
  }

  /** An item as the user sees it now. One that is alone of its value in a list can be found again if it moves. */
  see(path) {
    const item = { path, value: this.at(path) };
    return { ...item, isUnique: this.#placesOf(item).length === 1 };
  }

  update(snapshot) {
    if (snapshot.etag === this.snapshot.etag) return;
    this.snapshot = snapshot;
    this.#settleDeletions();
  }

  /**
   * Applies the patch that `plan` gives, provided that every item in `seen` still has the value that it had.
   * A change to anything else is no conflict: the plan is made again on the newer store.
   * A retry of a change passes the same `sent`, so that a lost answer cannot make it happen twice.
   */
  async change(seen, plan, sent = {}) {
    if (sent.unanswered && (await this.#sendAgain(sent.unanswered))) return;
    for (let attempt = 1; ; attempt++) {
      for (const item of seen) this.#follow(item);
      const stale = seen.find((item) => !this.#holds(item));
      if (stale) throw new Conflict(stale);
      const operations = plan();
      const json = asPatch(operations);
      const undisturbed = new Set([...this.deletions.values()].filter((item) => this.#holds(item)));
      const headers = { "If-Match": this.snapshot.etag, "Idempotency-Key": randomId(`edit-${Date.now()}`) };
      try {
        this.writtenAt = Infinity;
        const snapshot = await request("PATCH", this.route, { json, headers, exact: true }).finally(
          () => (this.writtenAt = performance.now()),
        );
        return this.#written(snapshot, operations, undisturbed);
      } catch (error) {
        sent.unanswered = (error.status === 0 || error.status >= 500) && { json, headers };
        if (error.status !== 412 || attempt === ATTEMPTS) throw error;
        this.update(await getExact(this.route));
      }
    }
  }

  /** The view that the operations would give. Null if the store has changed, and is therefore read again. */
  async preview(operations) {
    const options = {
      json: asPatch(operations),
      query: { preview: true },
      headers: { "If-Match": this.snapshot.etag },
    };
    try {
      return (await request("PATCH", this.route, { ...options, exact: true })).view;
    } catch (error) {
      if (error.status !== 412) throw error;
      this.update(await getExact(this.route));
      return null;
    }
  }

  foresee(view) {
    this.foreseen = view;
    this.#announce();
  }

  markDeleted(path) {
    this.deletions.set(pointer(path), this.see(path));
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
    for (const item of this.deletions.values()) item.conflicted = !this.#holds(item);
    const due = [...this.deletions.values()].filter((item) => !item.conflicted);
    if (due.length === 0) return this.#announce();
    // Children before their parents, and a list from its end, so that no removal shifts another's path.
    const index = ({ path }) => (isInList(path) ? path.at(-1) : -1);
    const inSafeOrder = (a, b) => b.path.length - a.path.length || index(b) - index(a);
    await this.change(due, () => due.toSorted(inSafeOrder).map(({ path }) => ({ op: "remove", path })));
  }

  /** Whether the patch has been applied, then or now. */
  async #sendAgain(options) {
    const isApplied = await request("PATCH", this.route, options).then(
      () => true,
      (error) => (error.status === 412 ? false : Promise.reject(error)),
    );
    this.update(await getExact(this.route));
    return isApplied;
  }

  #written(snapshot, operations, undisturbed) {
    this.snapshot = snapshot;
    const removed = operations.filter(({ op }) => op === "remove").map(({ path }) => path);
    for (const [key, item] of this.deletions) {
      if (removed.some((path) => same(path, item.path))) this.deletions.delete(key);
      item.path = shifted(item.path, removed);
      // What the user's own edit did to an item is no conflict, unless it rewrote what the item lies in.
      const isInRewritten = operations.some(({ path }) => liesIn(item.path, path));
      if (undisturbed.has(item) && !isInRewritten) item.value = this.at(item.path);
    }
    this.#settleDeletions();
  }

  /** Keeps each mark on its item, and forgets those whose item is gone. */
  #settleDeletions() {
    const items = [...this.deletions.values()];
    for (const item of items) this.#follow(item);
    // Where two marks meet, the one whose item is really there wins.
    const remaining = items.filter(({ path }) => this.at(path) !== undefined);
    remaining.sort((a, b) => this.#holds(a) - this.#holds(b));
    this.deletions = new Map(remaining.map((item) => [pointer(item.path), item]));
    this.#announce();
  }

  #follow(item) {
    if (!item.isUnique || this.#holds(item)) return;
    const places = this.#placesOf(item);
    if (places.length === 1) item.path = item.path.with(-1, places[0]);
  }

  #placesOf({ path, value }) {
    const list = this.at(path.slice(0, -1));
    const wanted = JSON.stringify(value);
    return Array.isArray(list) ? [...list.keys()].filter((index) => JSON.stringify(list[index]) === wanted) : [];
  }

  #holds({ path, value }) {
    return same(this.at(path), value);
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}

const asPatch = (operations) => operations.map((operation) => ({ ...operation, path: pointer(operation.path) }));

const isInList = (path) => typeof path.at(-1) === "number";

const liesIn = (path, outer) => outer.length < path.length && same(path.slice(0, outer.length), outer);

/** Where a list's item lies once earlier ones are removed. */
function shifted(path, removed) {
  if (!isInList(path)) return path;
  const earlier = removed.filter((other) => same(other.slice(0, -1), path.slice(0, -1)) && other.at(-1) < path.at(-1));
  return path.with(-1, path.at(-1) - earlier.length);
}
