import { h, icon } from "../lib/dom.js";
import { toastError } from "./toasts.js";

/** A button that ignores clicks while its action runs, and reports the action's failure. */
export function button(label, action, { symbol, kind, ...attributes } = {}) {
  const onclick = () => whileBusy(element, action).catch(toastError);
  const content = [symbol && icon(symbol), label && h("span", label)];
  const element = h("button.button", { type: "button", class: kind, onclick, ...attributes }, content);
  return element;
}

export function iconButton(symbol, label, action, attributes) {
  const named = { "aria-label": label, title: label, "data-focus": label };
  return button(null, action, { symbol, kind: "quiet square", ...named, ...attributes });
}

export function submitButton(label, { symbol, kind = "primary" } = {}) {
  return h("button.button", { type: "submit", class: kind }, symbol && icon(symbol), h("span", label));
}

export async function whileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}
