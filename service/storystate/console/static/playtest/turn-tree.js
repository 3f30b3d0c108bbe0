import { get, path, remove } from "../lib/api.js";
import { fill, h, svg } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { coalesced } from "../lib/pacing.js";
import { button, iconButton } from "../ui/buttons.js";
import { confirmLoss } from "../ui/dialogs.js";
import { toastError } from "../ui/toasts.js";
import { layOut } from "./turn-layout.js";

const [LANE, ROW] = [16, 32];
const ROWS_A_SIDE = 60;

/** The turns as a tree. A click moves the head there, and every store follows. */
export function turnTree(conversation) {
  const list = h("ol", { onkeydown: moveFocus });
  const lastWords = new Map();
  let reach = ROWS_A_SIDE;
  let shown, branch;
  let scrolledTo;

  function render() {
    const { turns, head, messages } = conversation;
    branch = new Set(conversation.branch);
    // Swipes share the message that they answer, which names the first of them as its turn.
    for (const { turn, content } of messages) if (branch.has(turn)) lastWords.set(turn, content);
    const rows = layOut([...turns.values()]);
    const middle = rows.findIndex(({ turn }) => turn.id === head);
    const [first, end] = [Math.max(0, middle - reach), Math.min(rows.length, middle + reach)];
    shown = rows.slice(first, end);
    fill(
      list,
      first > 0 && more(first, "earlier turn"),
      shown.map(item),
      end < rows.length && more(rows.length - end, "later turn"),
    );
    if (scrolledTo !== head)
      requestAnimationFrame(() => list.querySelector("[aria-current=true]").scrollIntoView({ block: "nearest" }));
    scrolledTo = head;
  }

  function more(hidden, noun) {
    const widen = () => {
      reach += 4 * ROWS_A_SIDE;
      return update();
    };
    return h("li", button(count(hidden, noun), widen, { kind: "quiet" }));
  }

  function item(row) {
    const { id, status, parent } = row.turn;
    const isHead = id === conversation.head;
    const label =
      status === "pending"
        ? "Being written…"
        : lastWords.get(id)?.slice(0, 120).replaceAll("*", "") || (parent ? id : "Start");
    const attributes = {
      title: id,
      "aria-current": isHead,
      "data-focus": id,
      tabindex: isHead ? 0 : -1,
      disabled: status === "pending",
    };
    const jump = h(
      "button.turn",
      { ...attributes, onclick: () => conversation.moveHead(id).catch(toastError) },
      lanes(row),
      h("span.clipped", label),
    );
    return h(
      "li",
      { class: branch.has(id) && "on-branch" },
      jump,
      isHead &&
        parent &&
        !row.hasChildren &&
        iconButton("trash", "Discard this turn", () => discard(id), { "data-focus": " discard" }),
    );
  }

  function discard(id) {
    return confirmLoss(
      "Discard this turn?",
      "Its messages and its changes to the stores are deleted for good.",
      "Discard",
      async () => {
        await remove(conversation.route + path`/turns/${id}`);
        await conversation.refresh();
      },
    );
  }

  /** The messages at hand are those of one branch, so other turns' are fetched one at a time. */
  const fetchLabels = coalesced(async () => {
    const isKnown = (id) => lastWords.has(id) || (branch.has(id) && !conversation.hasEarlier);
    const missing = shown.map(({ turn }) => turn).filter(({ id, status }) => status !== "pending" && !isKnown(id));
    for (const { id } of missing) {
      if (conversation.signal.aborted) return;
      const page = await get(`${conversation.route}/messages`, { turn: id, order: "newest", limit: 1 }).catch(
        () => null,
      );
      if (page) lastWords.set(id, page.messages[0]?.turn === id ? page.messages[0].content : "");
    }
    if (missing.length) render();
  });

  function update() {
    render();
    return fetchLabels();
  }

  conversation.on("branch", update);
  update();
  return h(
    "nav.turn-tree",
    { "aria-label": "Turns" },
    h("h4", "Turns"),
    list,
    h("small", "Choose a turn to take every store back to it."),
  );
}

function lanes({ turn, lane, branches, hasChildren }) {
  const x = (index) => LANE / 2 + index * LANE;
  const passing = Array.from({ length: lane }, (_, index) => `M${x(index)} 0V${ROW}`);
  const arriving = branches
    ? `M${x(lane - 1)} 0q0 ${ROW / 2} ${LANE} ${ROW / 2}`
    : `M${x(lane)} ${turn.parent ? 0 : ROW / 2}V${ROW / 2}`;
  const lines = [...passing, arriving, hasChildren ? `V${ROW}` : ""].join("");
  const size = { width: (lane + 1) * LANE, height: ROW, "aria-hidden": "true" };
  return svg(
    "svg",
    size,
    svg("path", { d: lines }),
    svg("circle", { cx: x(lane), cy: ROW / 2, r: 4, class: turn.status }),
  );
}

function moveFocus(event) {
  const buttons = [...event.currentTarget.querySelectorAll(".turn:enabled")];
  const at = buttons.indexOf(event.target);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  buttons[next]?.focus();
}
