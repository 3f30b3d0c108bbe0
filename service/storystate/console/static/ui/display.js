import { h, icon } from "../lib/dom.js";

export function notice(kind, text, ...actions) {
  const role = kind === "error" ? "alert" : "note";
  return h(`div.notice.${kind}`, { role }, kind !== "info" && icon("warning"), h("div.grow", text), actions);
}

export function empty(symbol, title, text, ...actions) {
  return h("div.empty", icon(symbol), h("h3", title), h("p", text), actions.length > 0 && h("div.row", actions));
}

export const badge = (text, kind) => h("span.badge", { class: kind }, text);

/** How much of something is in use, as a bar with its figures. */
export function meter(used, most, text) {
  return h(
    "div.meter",
    h("meter", { value: used / most, high: 0.9, optimum: 0, "aria-hidden": true }),
    h("span", text),
  );
}

export const keys = (text) => h("kbd", text);

/** On a narrow screen, a `stacked` table shows each row as a list of its headings and cells. */
export function table(headings, rows, { stacked = true } = {}) {
  const heading = (text) => h("th", text);
  const cell = (content, column) => h("td", { "data-heading": headings[column] || null }, content);
  const row = (cells) => h("tr", cells.map(cell));
  const parts = [h("thead", h("tr", headings.map(heading))), h("tbody", rows.map(row))];
  return h("div.table", { class: stacked && "stacked" }, h("table", parts));
}

/** Links to sibling pages, each as [label, href, isCurrent]. */
export function tabs(label, items) {
  const links = items.map(([text, href, current]) =>
    h("a", { href, "aria-current": current ? "page" : null, "data-focus": href }, text),
  );
  return h("nav.tabs", { "aria-label": label }, links);
}
