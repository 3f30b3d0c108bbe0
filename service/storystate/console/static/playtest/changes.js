import { getExact } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { isContainer, same, spelledOut } from "../lib/json.js";
import { agentTitle } from "../stores/titles.js";
import { empty, notice } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";
import { toolCall } from "./tool-call.js";

const MOST_SHOWN = 30;
const PASSES = {
  pending: ["info", "The tracking pass is still reading this reply."],
  done: ["info", "A tracking pass read this reply, and its changes are included."],
  failed: ["warning", "The tracking pass failed, and changed nothing."],
};

/** How the head's stores differ from its parent's, and what ran in between. */
export function changesPanel(conversation) {
  const result = h("div.stack");
  const { refresh, staleness } = keepFresh(conversation.signal, async () => {
    if (element.isConnected) fill(result, await describe(conversation));
  });
  const element = h("div.stack.changes", { onshown: refresh }, staleness, result);
  conversation.on("branch", refresh);
  conversation.on("stores", refresh);
  return element;
}

async function describe({ route, head, turns, messages, activeStores }) {
  const { parent, tracking } = turns.get(head);
  if (!parent)
    return empty("list", "No turn yet", "What a reply changes appears here. Choose any turn to see its own.");
  // Only the stores that differ come back.
  const known = activeStores.map(([{ id }, { etag }]) => `${id}:${etag}`);
  const earlier = new Map(
    (await getExact(`${route}/stores`, { turn: parent, known })).stores.map(({ agent, store }) => [agent, store]),
  );
  const cards = activeStores
    .filter(([{ id }]) => earlier.has(id))
    .map(([{ id }, { store }]) => card(agentTitle(id), differences(earlier.get(id), store)))
    .filter(Boolean);
  const calls = messages.filter(({ turn }) => turn === head).flatMap((message) => message.calls ?? []);
  return [
    cards.length ? cards : h("p.muted", "This turn changed no store."),
    calls.length > 0 && [h("h4", "The model's tool calls"), calls.map((call) => toolCall(call))],
    tracking && notice(...PASSES[tracking]),
    h(
      "small",
      "This includes what hooks, commands and your edits did at this turn, and no store with the scope “user”.",
    ),
  ];
}

/** Each as { path, before, after }. What is missing is undefined. */
function differences(before, after, path = []) {
  if (same(before, after)) return [];
  if (!isContainer(before) || !isContainer(after)) return [{ path, before, after }];
  const own = (items, key) => (Object.hasOwn(items, key) ? items[key] : undefined);
  const nameOf = (key) => (Array.isArray(after) ? Number(key) + 1 : key);
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => differences(own(before, key), own(after, key), [...path, nameOf(key)]));
}

function card(title, changes) {
  if (changes.length === 0) return null;
  const row = ({ path, before, after }) =>
    h(
      "li",
      h("small", path.join(" › ")),
      h(
        "p.prose",
        before !== undefined && h("del", spelledOut(before)),
        " ",
        after !== undefined && h("ins", spelledOut(after)),
      ),
    );
  return h(
    "section.card",
    { "aria-label": `Changes to ${title}` },
    h("h4", title),
    h("ul", changes.slice(0, MOST_SHOWN).map(row)),
    changes.length > MOST_SHOWN && h("small", `and ${number(changes.length - MOST_SHOWN)} more`),
  );
}
