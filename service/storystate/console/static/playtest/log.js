import { getExact } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { asText } from "../lib/json.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialogs.js";
import { badge, empty, table } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";

const PATHS = { model: ["🤖", "From the model"], user: ["👤", "From a command"] };
const HEADINGS = ["Time", "Path", "Name", "Args", "Result", "ms"];
const PLAIN_KINDS = ["tool", "command"];

export async function openLog(conversation) {
  const content = h("div.stack.agent-log");
  const open = new AbortController();

  async function read() {
    // A preload is what records the injections, and none may have run since the last change.
    await conversation.preload();
    fill(content, describe(await getExact(`${conversation.route}/log`)));
  }

  await read();
  const { refresh, staleness } = keepFresh(open.signal, read);
  const footer = [
    h("small.grow", "The latest 100 entries of agents that have debug on."),
    button("Refresh", refresh),
    button("Close", () => dialog.close(), { kind: "primary" }),
  ];
  const dialog = openDialog("Agent log", h("div.stack", staleness, content), { kind: "full", footer });
  conversation.addEventListener("stores", refresh, { signal: open.signal });
  dialog.addEventListener("close", () => open.abort());
}

function describe({ entries, injections }) {
  const injection = ([agent, text]) =>
    h("div", h("small", `${agent} · ${count([...text].length, "character")}`), h("pre.block", text || "(nothing)"));
  const none = empty("list", "No calls yet", "Tool calls and commands appear here with their arguments and results.");
  return [
    Object.keys(injections).length > 0 &&
      h(
        "section.card.stack",
        { "aria-label": "Context injection" },
        h("h4", "Context injection"),
        Object.entries(injections).map(injection),
      ),
    h("section.card", entries.length ? table(HEADINGS, entries.map(row), { stacked: false }) : none),
  ];
}

function row({ time, agent, path, kind, name, args, result, ms, ok }) {
  const [symbol, meaning] = PATHS[path];
  return [
    h("time", new Date(time).toISOString()),
    h("span", { role: "img", "aria-label": meaning, title: meaning }, symbol),
    h(
      "div.name",
      h("code", name),
      " ",
      !PLAIN_KINDS.includes(kind) && kind !== name && badge(kind),
      !ok && badge("failed", "error"),
      h("small", agent),
    ),
    h("pre", args === null ? "" : asText(args)),
    h("pre", result),
    number(ms),
  ];
}
