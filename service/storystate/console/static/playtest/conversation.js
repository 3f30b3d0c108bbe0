import { get, getAll, getExact, path, post, put, send, serverEvents } from "../lib/api.js";
import { coalesced, pause } from "../lib/pacing.js";
import { keepFresh } from "../ui/freshness.js";
import { toast } from "../ui/toasts.js";

const MESSAGES_A_PAGE = 200;
const RECONNECT_MS = 1500;
const EVERY_AGENT = Symbol("every agent");

/**
 * A conversation as it stands at its head, kept current by its event stream, whoever changes it.
 * It sends "branch" (turns and messages), "stores", "run" and "connection".
 */
export class Conversation extends EventTarget {
  head = "start";
  turns = new Map();
  messages = [];
  hasEarlier = false;
  /** By agent: the service's view of its store, and `askedAt`. */
  stores = new Map();
  /** Why there are no live updates, or null. */
  outage = null;
  #pages = 1;
  #outdated = new Set();
  #reported = new Set();
  #changes = new Map();

  static async open(project, view, signal) {
    const conversation = Object.assign(new Conversation(), { project, signal, id: view.id });
    conversation.route = path`/conversations/${view.id}`;
    conversation.freshness = keepFresh(signal, () => conversation.#catchUp());
    conversation.#follow();
    await conversation.refresh();
    return conversation;
  }

  /** Pairs of an agent and its store. */
  get activeStores() {
    const agents = this.project.view.agents.filter(({ id, active }) => active && this.stores.has(id));
    return agents.map((agent) => [agent, this.stores.get(agent.id)]);
  }

  /** The head and the other attempts at the same reply, oldest first. */
  get swipes() {
    const { parent } = this.turns.get(this.head);
    return [...this.turns.values()].filter((turn) => turn.parent === parent && turn.status !== "pending");
  }

  /** The ids of the turns from the first to the head. */
  get branch() {
    const ids = [];
    for (let id = this.head; id; id = this.turns.get(id)?.parent) ids.push(id);
    return ids.reverse();
  }

  /** What a turn changed. The answer is kept until the turn may have been written to. */
  changesOf(turn) {
    if (!this.#changes.has(turn)) {
      const asked = getExact(this.route + path`/turns/${turn}/changes`);
      asked.catch(() => this.#changes.delete(turn));
      this.#changes.set(turn, asked);
    }
    return this.#changes.get(turn);
  }

  on(type, listener) {
    this.addEventListener(type, listener, { signal: this.signal });
  }

  refresh() {
    return Promise.all([this.refreshBranch(), this.refreshStores()]);
  }

  refreshBranch = coalesced(async () => {
    const { head, turns } = await getAll(`${this.route}/turns`, "turns");
    const messages = [];
    let cursor;
    for (let page = 0; page < this.#pages && cursor !== null; page++) {
      const found = await get(`${this.route}/messages`, {
        turn: head,
        order: "newest",
        limit: MESSAGES_A_PAGE,
        cursor,
      });
      messages.push(...found.messages);
      cursor = found.next_cursor;
    }
    Object.assign(this, { head, messages: messages.reverse(), hasEarlier: cursor !== null });
    this.turns = new Map(turns.map((turn) => [turn.id, turn]));
    this.#announce("branch");
  });

  /** Reads one agent's store again, or all of those that have changed. */
  refreshStores(agent = EVERY_AGENT) {
    this.#outdated.add(agent);
    return this.#readOutdated();
  }

  #readOutdated = coalesced(async () => {
    const [agents, askedAt] = [[...this.#outdated], performance.now()];
    this.#outdated.clear();
    const readsAll = agents.includes(EVERY_AGENT);
    const known = [...this.stores.values()].map(({ agent, etag }) => `${agent}:${etag}`);
    const snapshots = readsAll
      ? (await getExact(`${this.route}/stores`, { known })).stores
      : await Promise.all(agents.map((agent) => getExact(this.route + path`/stores/${agent}`)));
    if (readsAll) for (const held of this.stores.values()) held.askedAt = askedAt;
    for (const snapshot of snapshots) this.stores.set(snapshot.agent, { ...snapshot, askedAt });
    // A write that races a swipe is made at the parent too.
    for (const turn of this.branch.slice(-2)) this.#changes.delete(turn);
    this.#announce("stores");
  });

  showEarlier() {
    this.#pages++;
    return this.refreshBranch();
  }

  async moveHead(turn) {
    await put(`${this.route}/head`, { turn });
    await this.refresh();
  }

  preload(budget) {
    return post(`${this.route}/preload`, { budget });
  }

  async #follow() {
    while (!this.signal.aborted) {
      // Browsers allow a site only six connections, so a hidden tab gives its stream up.
      const shownOrHidden = new AbortController();
      document.addEventListener("visibilitychange", () => shownOrHidden.abort(), { signal: shownOrHidden.signal });
      try {
        if (!document.hidden) await this.#listen(AbortSignal.any([this.signal, shownOrHidden.signal]));
      } catch (error) {
        if (error.name !== "AbortError")
          this.#setOutage(error.status ? error.message : "StoryState cannot be reached. Trying again…");
      }
      shownOrHidden.abort();
      await pause(RECONNECT_MS);
    }
  }

  async #listen(signal) {
    const response = await send("GET", `${this.route}/events`, { signal });
    this.#setOutage(null);
    // Whatever happened while there was no stream.
    this.#handle("reset");
    for await (const { event, data } of serverEvents(response)) if (event) this.#handle(event, JSON.parse(data));
  }

  #handle(event, data) {
    if (event === "toast") return toast(data.text, { from: data.agent });
    if (event === "run" || event === "reset") this.#announce("run");
    if (event === "run") return;
    if (event === "reset") this.#changes.clear();
    else this.#changes.delete(data.turn);
    this.#reported.add(event === "store" ? data.agent : EVERY_AGENT);
    this.freshness.refresh();
  }

  /** Reads what events have reported. After a failure or an outage, that is everything. */
  async #catchUp() {
    const agents = [...this.#reported];
    this.#reported.clear();
    try {
      if (agents.length === 0 || agents.includes(EVERY_AGENT)) await this.refresh();
      else await Promise.all(agents.map((agent) => this.refreshStores(agent)));
    } catch (error) {
      this.#reported.add(EVERY_AGENT);
      throw error;
    }
  }

  #setOutage(outage) {
    if (outage === this.outage) return;
    this.outage = outage;
    this.#announce("connection");
  }

  #announce(type) {
    this.dispatchEvent(new Event(type));
  }
}
