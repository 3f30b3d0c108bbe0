import { fill, h, isShortcut } from "../lib/dom.js";
import { guardUnsaved } from "../lib/unsaved.js";
import { whileBusy } from "./buttons.js";
import { notice } from "./display.js";

/**
 * A form that also submits on Ctrl+Enter. `submit` gets the named fields' values, and its failure is shown.
 * With `guard`, which is { name, signal, owner }, what is typed counts as unsaved work until it is submitted.
 */
export function form(submit, fields, actions, { guard } = {}) {
  const failure = h("div.failure");
  const element = h("form.form", fields, failure, h("div.actions", actions));
  let saved = JSON.stringify(valuesOf(element));
  const isEdited = () => element.isConnected && !element.ariaBusy && JSON.stringify(valuesOf(element)) !== saved;
  if (guard) guardUnsaved(() => (isEdited() ? [guard.name] : []), guard);

  async function save() {
    const values = valuesOf(element);
    await submit(values);
    saved = JSON.stringify(values);
  }

  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    whileBusy(element, save).catch((error) => {
      fill(failure, notice("error", pointOut(element, error)));
      failure.scrollIntoView({ block: "nearest" });
    });
  });
  // The browser can point out only a field that is in sight.
  element.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  element.addEventListener("keydown", (event) => {
    if (!isShortcut(event, "Enter")) return;
    event.preventDefault();
    element.requestSubmit();
  });
  return element;
}

/** The error's message. If it is about one of the form's fields, that gets the focus and is named by its label. */
function pointOut(element, { fault, message }) {
  const control = fault?.field && element.querySelector(`[name="${CSS.escape(fault.field)}"]`);
  const label = control?.closest?.(".field")?.querySelector("label > span");
  if (!label) return message;
  control.focus();
  return `${label.textContent} ${fault.complaint}.`;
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
  return h("div.field", h("label", h("span", label), control), hint && hintOf(control, hint));
}

export function checkbox(name, label, hint, attributes) {
  const control = h("input", { type: "checkbox", name, ...attributes });
  return h("div.tick", h("label.check", control, label), hint && hintOf(control, hint));
}

let hints = 0;

function hintOf(control, text) {
  const id = `hint-${hints++}`;
  control.setAttribute("aria-describedby", id);
  return h("small", { id }, text);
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
