import { fill, h, icon, isShortcut } from "../lib/dom.js";
import { toastError } from "./toasts.js";

/** A button that ignores clicks while its action runs, and reports the action's failure. */
export function button(label, action, { symbol, kind, ...attributes } = {}) {
  const onclick = () => whileBusy(element, action).catch(toastError);
  const content = [symbol && icon(symbol), label && h("span", label)];
  const element = h("button.button", { type: "button", class: kind, onclick, ...attributes }, content);
  return element;
}

export function iconButton(symbol, label, action, attributes) {
  return button(null, action, { symbol, kind: "quiet square", "aria-label": label, title: label, ...attributes });
}

export function submitButton(label, { symbol, kind = "primary" } = {}) {
  return h("button.button", { type: "submit", class: kind }, symbol && icon(symbol), h("span", label));
}

/** A form that also submits on Ctrl+Enter. `submit` gets the named fields' values, and its failure is shown. */
export function form(submit, fields, actions) {
  const failure = h("div.failure");
  const element = h("form.form", fields, failure, h("div.actions", actions));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    whileBusy(element, () => submit(valuesOf(element))).catch((error) => fill(failure, notice("error", error.message)));
  });
  element.addEventListener("keydown", (event) => {
    if (!isShortcut(event, "Enter")) return;
    event.preventDefault();
    element.requestSubmit();
  });
  return element;
}

const originals = new WeakMap();

/** Shows `text` in a control, which gives it back unaltered unless it is edited. Browsers rewrite line breaks. */
export function holding(control, text) {
  control.value = text;
  originals.set(control, { text, shown: control.value });
  return control;
}

export function valuesOf(element) {
  const values = Object.fromEntries(new FormData(element));
  for (const control of element.querySelectorAll("[name]:enabled")) {
    if (originals.get(control)?.shown === control.value) values[control.name] = originals.get(control).text;
  }
  return values;
}

export function field(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("small", hint));
}

export function input(name, attributes) {
  return h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
}

/** `options` holds values, or pairs of a value and its label. */
export function select(name, options, attributes) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    { name, ...attributes },
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
}

export function choice(name, value, title, detail, attributes) {
  const control = h("input", { type: "radio", name, value, ...attributes });
  return h("label.choice", control, h("span", h("strong", title), detail && h("small", detail)));
}

export function notice(kind, text, ...actions) {
  const role = kind === "error" ? "alert" : "note";
  return h(`div.notice.${kind}`, { role }, kind !== "info" && icon("warning"), h("div.grow", text), actions);
}

export function empty(symbol, title, text, ...actions) {
  return h("div.empty", icon(symbol), h("h3", title), h("p", text), actions.length > 0 && h("div.row", actions));
}

export const badge = (text, kind) => h("span.badge", { class: kind }, text);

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

async function whileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}
