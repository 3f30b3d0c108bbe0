/** A turn's changes as the service lists them, put in an author's words. */

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { isContainer, isObject, same, spelledOut, valueAt } from "../lib/json.js";
import { builtInEditor } from "../stores/editors/index.js";
import { agentTitle } from "../stores/titles.js";
import { badge } from "../ui/display.js";

const MOST_SHOWN = 30;
const LONGEST_VALUE = 500;
const CAUSES = {
  tool: ["Tool call", "good"],
  pass: ["Tracking pass", "blue"],
  hook: ["Hook", "warning"],
  command: ["Command"],
  edit: ["Edit"],
  run: ["Run"],
  default: ["New default"],
};

export const causeBadge = (kind) => badge(...CAUSES[kind]);

/** Each as { agent, isShared, causes, name, before, after }. What is missing is undefined. */
export function linesOf(changes, project) {
  return changes.flatMap(({ agent, causes, path, before, after, is_shared: isShared, is_cut: isCut }) => {
    const editor = builtInEditor(project.view.agents.find(({ id }) => id === agent)?.implementation);
    // A built-in's item is known by its own name, without that of its table.
    const change = { path: editor && path.length > 1 ? path.slice(1) : path, before, after };
    const told = isCut ? [change] : (editor?.changed?.(path[0], change) ?? differences(change));
    return told.map(({ path, ...values }) => ({ agent, isShared, causes, name: path.join(" › "), ...values }));
  });
}

function differences({ path, before, after }) {
  if (same(before, after)) return [];
  if (!isContainer(before) || !isContainer(after)) return [{ path, before, after }];
  const inner = (key) => ({
    path: [...path, Array.isArray(after) ? Number(key) + 1 : key],
    before: valueAt(before, [key]),
    after: valueAt(after, [key]),
  });
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].map(inner).flatMap(differences);
}

/** A section for each store. */
export function changeList(lines) {
  const section = ([agent, own]) =>
    h(
      "section.store-changes",
      { "aria-label": `Changes to ${agentTitle(agent)}` },
      h("h4", agentTitle(agent)),
      own.some(({ isShared }) => isShared) &&
        h("small", "This store follows the user, so a swipe does not undo these."),
      own.length > MOST_SHOWN && h("small", `${number(own.length - MOST_SHOWN)} earlier, and then:`),
      h("ul", own.slice(-MOST_SHOWN).map(row)),
    );
  return [...Map.groupBy(lines, ({ agent }) => agent)].map(section);
}

function row({ name, before, after, causes }) {
  const values = [before !== undefined && h("del", briefly(before)), after !== undefined && h("ins", briefly(after))];
  const cause = ({ kind, name, agent }) =>
    h("small", causeBadge(kind), " ", [name, agent && agentTitle(agent)].filter(Boolean).join(" of "));
  return h(
    "li",
    h("p.prose", h("strong", name), " ", values[0], values.every(Boolean) && " → ", values[1]),
    h("div.row", causes.length ? causes.map(cause) : h("small", "Its cause was not recorded.")),
  );
}

function briefly(value) {
  const filled = isObject(value)
    ? Object.fromEntries(Object.entries(value).filter(([, inner]) => inner !== ""))
    : value;
  const text = spelledOut(filled) || "(empty)";
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}
