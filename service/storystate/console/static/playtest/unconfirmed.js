import { fill, h } from "../lib/dom.js";
import { keptFor } from "../lib/preferences.js";
import { button } from "../ui/buttons.js";
import { notice } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";

const LOOK_AGAIN_MS = 1000;

/**
 * Messages that have left the box, and that the service may or may not keep. The browser holds each, across reloads,
 * until its turn is recorded or is gone. One whose turn is gone goes to `giveBack`.
 */
export class Unconfirmed {
  element = h("div.failure");
  #conversation;
  #giveBack;
  #kept;
  #settle;
  /** The turns to ask about. Those that another tab begins later are its own. */
  #waiting;

  constructor(conversation, giveBack) {
    this.#conversation = conversation;
    this.#giveBack = giveBack;
    this.#kept = keptFor(conversation.id, "unconfirmed", "{}");
    this.#waiting = new Set(Object.keys(this.#texts));
    this.#settle = keepFresh(conversation.signal, () => this.#askService(), { everyMs: LOOK_AGAIN_MS }).refresh;
    this.#settle();
  }

  /** Holds `text` while `send` runs, and then until the fate of `turn` is known. */
  async during(turn, text, send) {
    this.#kept.set(JSON.stringify({ ...this.#texts, [turn]: text }));
    await send();
    this.#waiting.add(turn);
    if (this.#isRecorded(turn)) this.#forget(turn);
    await this.#settle();
  }

  /** By turn. */
  get #texts() {
    return JSON.parse(this.#kept.get());
  }

  #isRecorded(turn) {
    return ["complete", "interrupted"].includes(this.#conversation.turns.get(turn)?.status);
  }

  async #askService() {
    const waiting = [...this.#waiting];
    try {
      if (waiting.length > 0) await this.#conversation.refreshBranch();
      // The page that is open next has the box now.
      if (this.#conversation.signal.aborted) return;
      for (const turn of waiting) {
        if (this.#isRecorded(turn)) this.#forget(turn);
        else if (!this.#conversation.turns.has(turn)) this.#takeBack(turn);
      }
    } finally {
      this.#render();
    }
  }

  #forget(turn) {
    this.#waiting.delete(turn);
    this.#kept.set(JSON.stringify({ ...this.#texts, [turn]: undefined }));
  }

  #takeBack(turn) {
    const text = this.#texts[turn];
    if (text) this.#giveBack(text);
    this.#forget(turn);
    this.#render();
  }

  #render() {
    const row = (turn) =>
      notice(
        "info",
        ["It is not known yet whether this was kept:", h("p.clipped", this.#texts[turn])],
        button("Put it back", () => this.#takeBack(turn), { "data-focus": turn }),
      );
    fill(this.element, [...this.#waiting].map(row));
  }
}
