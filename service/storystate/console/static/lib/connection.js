/** Whether the service answers. The shell shows it above every page, and views read again once it is back. */

import { pause } from "./pacing.js";

const CHECK_MS = 3000;
const PATIENCE_MS = 4000;

class Connection extends EventTarget {
  /** While the service is away: { reason, since }, where `since` is when it last answered. */
  outage = null;
  #lastAnswer = Date.now();

  /** Sends "change" when an outage begins or ends, and "recovered" when it ends. */
  async watch() {
    for (;;) {
      await pause(CHECK_MS);
      if (!document.hidden) this.#note(await trouble());
    }
  }

  #note(reason) {
    if (!reason) this.#lastAnswer = Date.now();
    if (reason === (this.outage?.reason ?? null)) return;
    this.outage = reason && { reason, since: this.#lastAnswer };
    this.dispatchEvent(new Event("change"));
    if (!reason) this.dispatchEvent(new Event("recovered"));
  }
}

async function trouble() {
  try {
    const response = await fetch("/readyz", { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    // A proxy that passes on only /v1 and /console answers 404, which is no outage.
    return response.status < 500 ? null : "StoryState is not ready.";
  } catch (error) {
    return error.name === "TimeoutError" ? "StoryState is not answering." : "StoryState cannot be reached.";
  }
}

export const connection = new Connection();
