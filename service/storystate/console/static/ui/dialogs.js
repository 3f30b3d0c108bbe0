import { focusOn, h } from "../lib/dom.js";
import { unsavedWork } from "../lib/unsaved.js";
import { button, iconButton, submitButton } from "./buttons.js";
import { form } from "./forms.js";

/** Opens a modal dialog, which closes with the page that it belongs to. `leave` replaces plain closing. */
export function openDialog(title, content, { kind, leave, footer, onPageChange } = {}) {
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
  const returnFocus = wayBackTo(document.activeElement);
  addEventListener("keydown", onKey, { signal: open.signal });
  addEventListener("pagechange", onPageChange ?? dismiss, { signal: open.signal });
  dialog.addEventListener("close", () => {
    open.abort();
    dialog.remove();
    returnFocus();
  });
  document.body.append(dialog);
  dialog.showModal();
  dialog
    .querySelector(
      ".content :is(input:not([type=radio]), :checked:not(option), input:invalid, textarea, select, button)",
    )
    ?.focus();
  return dialog;
}

/** The browser gives the focus back only to an opener that was neither drawn anew nor deleted meanwhile. */
function wayBackTo(opener) {
  const around = [];
  for (let each = opener.parentElement; each; each = each.parentElement) around.push(each);
  return () => {
    if (opener.isConnected || focusOn(document, opener.dataset.focus ?? "")) return;
    const controls = around.flatMap((each) => (each.isConnected ? [...each.querySelectorAll("button, a, input")] : []));
    controls.find((control) => control.checkVisibility())?.focus();
  };
}

/**
 * A form in a dialog. Resolves to true once `submit` has succeeded, or to false if it is dismissed. Cancel drops what
 * was typed, and any other way out asks first.
 */
export function ask(title, fields, action, submit = () => {}, { danger = false, kind } = {}) {
  const { promise, resolve } = Promise.withResolvers();
  const open = new AbortController();
  const close = () => dialog.close();
  const finish = async (values) => {
    await submit(values);
    resolve(true);
    close();
  };
  const actions = [button("Cancel", close), submitButton(action, danger ? { kind: "danger" } : {})];
  const guard = { name: `“${title}”`, signal: open.signal, owner: open };
  const leave = async () => (await confirmUnsaved("Discard", { owner: open })) && close();
  const dialog = openDialog(title, form(finish, fields, actions, { guard }), { kind, leave, onPageChange: close });
  dialog.addEventListener("close", () => {
    open.abort();
    resolve(false);
  });
  return promise;
}

export function confirmLoss(title, consequence, action, submit) {
  return ask(title, h("p", consequence), action, submit, { danger: true });
}

/** Whether `action`, such as "Export anyway", may go ahead. It asks only if `unsavedWork(which)` finds some. */
export async function confirmUnsaved(action, { consequence = "They will be lost.", ...which } = {}) {
  const names = new Intl.ListFormat("en").format(unsavedWork(which));
  return !names || confirmLoss("Unsaved changes", `Your changes to ${names} are not saved. ${consequence}`, action);
}
