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

export const valuesOf = (element) => Object.fromEntries(new FormData(element));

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

export function table(headings, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      headings.map((heading) => h("th", heading)),
    ),
  );
  return h(
    "div.table",
    h(
      "table",
      head,
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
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
