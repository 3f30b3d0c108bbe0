import { fill, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { same, spelledOut, valueAt } from "../lib/json.js";
import { button, submitButton } from "../ui/buttons.js";
import { keys, notice } from "../ui/display.js";
import { form, valuesOf } from "../ui/forms.js";
import { Conflict } from "./live-store.js";

/**
 * A form that edits the item at `path`, or adds one if `path` is null. `plan(values, item)` gives the patch, where
 * `item` is the { path, value } being edited, if any. `alsoReplaces(values)` gives other paths that it overwrites.
 * `finish()` saves it if the user has changed a field, and says whether it has closed.
 */
export function inlineEditor(store, { path, fields, plan, alsoReplaces = () => [], onClose }) {
  let item = path && store.see(path);
  let opened = store.snapshot.store;
  const conflict = h("div.failure");
  let saving = null;
  let sent = null;

  // Closing the panel during a save waits for that one.
  const save = (values) => (saving ??= write(values).finally(() => (saving = null)));

  /** What was typed into a required line, such as a name, loses the spaces around it. */
  function trimmed(typed) {
    const values = { ...typed };
    for (const { name, labels } of element.querySelectorAll("input[required]:enabled")) {
      if (values[name] === untouched[name]) continue;
      values[name] = values[name].trim();
      if (!values[name]) throw new Error(`${labels[0].textContent} cannot be blank.`);
    }
    return values;
  }

  async function write(typed) {
    fill(conflict);
    const values = trimmed(typed);
    if (!same(sent?.values, values)) sent = { values };
    const others = alsoReplaces(values).map((other) => ({ path: other, value: valueAt(opened, other) }));
    try {
      await store.change(item ? [item, ...others] : others, () => plan(values, item), sent);
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
      fill(conflict, conflictNotice(error.item));
      return false;
    }
    onClose();
    return true;
  }

  function conflictNotice(stale) {
    const [found, shown] = [store.see(stale.path), store.snapshot.store];
    const isGone = found.value === undefined;
    const insist = () => {
      if (stale === item) item = isGone ? null : found;
      else opened = shown;
      focusFirstField(element);
      element.requestSubmit();
    };
    if (isGone) return notice("error", "Not saved. This item was deleted meanwhile.", button("Add it again", insist));
    const what = stale === item ? "This item" : `The ${words(stale.path.at(-1)).toLowerCase()}`;
    const text = [`Not saved. ${what} was changed meanwhile, and is now:`, h("pre", spelledOut(found.value))];
    return notice("error", text, button("Replace it with mine", insist));
  }

  const hint = h("small.grow", keys("Ctrl+Enter"), " saves, ", keys("Esc"), " cancels");
  const element = form(
    save,
    [h("div.fields", fields), conflict],
    [hint, button("Cancel", onClose), submitButton("Save")],
  );
  element.classList.add("inline-editor");
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    event.preventDefault();
    onClose();
  });
  const untouched = valuesOf(element);
  element.isChanged = () => !same(valuesOf(element), untouched);
  element.finish = async () => {
    if (element.isChanged()) return element.reportValidity() && save(valuesOf(element));
    onClose();
    return true;
  };
  return element;
}

export function focusFirstField(editor) {
  editor.querySelector("input, textarea, select").focus();
  editor.scrollIntoView({ block: "nearest" });
}
