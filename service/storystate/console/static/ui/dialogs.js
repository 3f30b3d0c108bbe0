import { h } from "../lib/dom.js";
import { button, iconButton, submitButton } from "./buttons.js";
import { form } from "./forms.js";

/** Opens a modal dialog, which closes with the page that it belongs to. `leave` replaces plain closing. */
export function openDialog(title, content, { kind, leave, footer } = {}) {
  const dismiss = () => (leave ? leave() : dialog.close());
  const dialog = h(
    "dialog",
    { class: kind, "aria-label": title },
    h("header", h("h2.grow", title), !footer && iconButton("close", "Close", dismiss)),
    h("div.content", content),
    footer && h("footer", footer),
  );
  // Browsers let a page refuse `cancel` only once in a row, so Escape is handled as a key.
  const onKey = (event) => {
    const isOnTop = dialog === [...document.querySelectorAll("dialog[open]")].at(-1);
    if (event.key !== "Escape" || event.defaultPrevented || event.isComposing || !isOnTop) return;
    event.preventDefault();
    dismiss();
  };
  const open = new AbortController();
  addEventListener("keydown", onKey, { signal: open.signal });
  addEventListener("hashchange", dismiss, { signal: open.signal });
  dialog.addEventListener("close", () => {
    open.abort();
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  dialog
    .querySelector(".content :is(input:not([type=radio]), :checked:not(option), textarea, select, button)")
    ?.focus();
  return dialog;
}

/** A form in a dialog. Resolves to true once `submit` has succeeded, or to false if it is dismissed. */
export function ask(title, fields, action, submit = () => {}, { danger = false, kind } = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const finish = async (values) => {
    await submit(values);
    resolve(true);
    dialog.close();
  };
  const actions = [button("Cancel", () => dialog.close()), submitButton(action, danger ? { kind: "danger" } : {})];
  const dialog = openDialog(title, form(finish, fields, actions), { kind });
  dialog.addEventListener("close", () => resolve(false));
  return promise;
}

export function confirmLoss(title, consequence, action, submit) {
  return ask(title, h("p", consequence), action, submit, { danger: true });
}
