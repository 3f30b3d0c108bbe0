import { connection } from "../lib/connection.js";
import { fill, h } from "../lib/dom.js";
import { coalesced } from "../lib/pacing.js";
import { notice } from "./display.js";

const RETRY_MS = 2000;

/**
 * Keeps a view current until `signal` aborts. `read` fetches and draws it, and runs again after it has failed, after
 * an outage, and with `everyMs` at that pace. Gives `refresh`, which never rejects, and `staleness`, an element to put
 * in the view, which says when it is out of date. The first reading is the caller's.
 */
export function keepFresh(signal, read, { everyMs } = {}) {
  const staleness = h("div.failure");
  let timer;

  function schedule(delay) {
    clearTimeout(timer);
    if (delay && !signal.aborted) timer = setTimeout(() => (document.hidden ? schedule(delay) : refresh()), delay);
  }

  const refresh = coalesced(async () => {
    if (signal.aborted) return;
    try {
      await read();
      fill(staleness);
      schedule(everyMs);
    } catch (error) {
      const text = `This is out of date. ${error.message}`;
      if (staleness.textContent !== text) fill(staleness, notice("error", text));
      schedule(error.mayPass ? RETRY_MS : everyMs);
    }
  });

  connection.addEventListener("recovered", refresh, { signal });
  schedule(everyMs);
  return { refresh, staleness };
}
