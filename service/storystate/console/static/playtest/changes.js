/** What a turn changed and who did it: in the inspector for the head, and in the chat under each reply. */

import { fill, h, icon } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { notice } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";
import { causeBadge, changeList, linesOf } from "./change-list.js";
import { livePanel } from "./live-panel.js";

const PASSES = {
  pending: ["info", "The tracking pass is still reading this reply."],
  done: ["info", "A tracking pass has read this reply."],
  failed: ["warning", "The tracking pass failed, and changed nothing."],
};

const earlierNote = () => h("small", "The turn has earlier changes, which are too many to list.");

export function changesPanel(conversation) {
  async function describe() {
    const { head, turns, project } = conversation;
    const { changes, has_earlier: hasEarlier } = await conversation.changesOf(head);
    const lines = linesOf(changes, project);
    const { tracking } = turns.get(head);
    return [
      hasEarlier && earlierNote(),
      lines.length ? h("div.card.stack", changeList(lines)) : h("p.muted", "This turn changed no store."),
      tracking && notice(...PASSES[tracking]),
    ];
  }
  return livePanel(conversation, ["branch", "stores"], describe).element;
}

/** Gives a function from a turn to its element, which is read only while it is in sight. `redraw` wraps each change. */
export function changesInChat(conversation, redraw) {
  const [elements, inSight] = [new Map(), new Set()];

  async function read(element) {
    const { turn } = element.dataset;
    const { changes, has_earlier: hasEarlier } = await conversation.changesOf(turn);
    const shown = {
      lines: linesOf(changes, conversation.project),
      hasEarlier,
      pass: conversation.turns.get(turn)?.tracking,
    };
    if (same(shown, element.shown)) return;
    element.shown = shown;
    redraw(() => fill(element, folded(shown, Boolean(element.querySelector("[open]")))));
  }

  const { refresh } = keepFresh(conversation.signal, () => Promise.all([...inSight].map(read)));
  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
    refresh();
  });
  conversation.signal.addEventListener("abort", () => sight.disconnect());
  conversation.on("stores", refresh);
  conversation.on("branch", refresh);

  return (turn) => {
    if (!elements.has(turn)) {
      elements.set(turn, h("div.turn-changes", { "data-turn": turn }));
      sight.observe(elements.get(turn));
    }
    return elements.get(turn);
  };
}

function folded({ lines, hasEarlier, pass }, open) {
  const names = [...new Set(lines.map(({ name }) => name))].join(", ");
  const kinds = [...new Set(lines.flatMap(({ causes }) => causes.map(({ kind }) => kind)))];
  const summary = h(
    "summary",
    { "data-focus": "changes" },
    icon("stack"),
    h("span.clipped", `Changed ${names}`),
    kinds.map(causeBadge),
  );
  return [
    lines.length > 0 &&
      h("details.chip", { open }, summary, h("div.stack", hasEarlier && earlierNote(), changeList(lines))),
    pass && pass !== "done" && h("small", PASSES[pass][1]),
  ];
}
