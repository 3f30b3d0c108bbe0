import { get, getAll, getExact, path, post, put, send, serverEvents } from "../lib/api.js";
import { coalesced, pause } from "../lib/pacing.js";
import { toast, toastError } from "../ui/toasts.js";

const MESSAGES_A_PAGE = 200;
const RECONNECT_MS = 1500;

/**
 * A conversation as it stands at its head, kept current by its event stream, whoever changes it.
 * It sends "branch" (turns and messages), "stores", "run" and "connection".
 */
export class Conversation extends EventTarget {
  head = "start";
  turns = new Map();
  messages = [];
  hasEarlier = false;
  stores = new Map();
  storesAskedAt = 0;
  /** Why there are no live updates, or null. */
  outage = null;
  #pages = 1;

  static async open(project, view, signal) {
    const conversation = Object.assign(new Conversation(), { project, signal, id: view.id, user: view.user });
    conversation.route = path`/conversations/${view.id}`;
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

  refreshStores = coalesced(async () => {
    const asked = performance.now();
    const { stores } = await getExact(`${this.route}/stores`);
    this.storesAskedAt = asked;
    this.stores = new Map(stores.map((snapshot) => [snapshot.agent, snapshot]));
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
    if (event !== "run")
      (event === "store" ? this.refreshStores() : this.refresh()).catch(
        (error) => this.signal.aborted || toastError(error),
      );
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
