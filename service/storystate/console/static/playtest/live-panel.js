import { fill, h } from "../lib/dom.js";
import { keepFresh } from "../ui/freshness.js";

/**
 * A panel of the inspector, with `controls` above what `describe` gives. It is read when it is shown, and while it is
 * in sight after each of the conversation's `events`.
 */
export function livePanel(conversation, events, describe, controls) {
  const result = h("div.stack");
  const { refresh, staleness } = keepFresh(conversation.signal, async () => {
    if (element.isConnected) fill(result, await describe());
  });
  const element = h("div.stack", { onshown: refresh }, controls, staleness, result);
  for (const event of events) conversation.on(event, refresh);
  return { element, refresh };
}
