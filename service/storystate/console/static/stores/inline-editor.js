import { fill, h } from "../lib/dom.js";
import { asText, same } from "../lib/json.js";
import { button, form, keys, notice, submitButton, valuesOf } from "../ui/controls.js";
import { Conflict } from "./live-store.js";

/**
 * A form that edits the item at `path`, or adds one if `path` is null. `plan(values)` gives the patch.
 * `saveChanges()` saves it if the user has changed a field, and says whether the editor is now done with.
 */
export function inlineEditor(store, { path, fields, plan, onClose }) {
  const seen = path ? [{ path, value: store.at(path) }] : [];
  const conflict = h("div.failure");
  let saving = null;

  // Closing the panel during a save waits for that one.
  const save = (values) => (saving ??= write(values).finally(() => (saving = null)));

  async function write(values) {
    fill(conflict);
    try {
      await store.change(seen, () => plan(values));
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
      fill(conflict, conflictNotice(error.found));
      return false;
    }
    onClose();
    return true;
  }

  function conflictNotice(found) {
    if (found === undefined) return notice("error", "Not saved. This item was deleted meanwhile.");
    const replace = () => {
      seen[0].value = found;
      element.requestSubmit();
    };
    const text = ["Not saved. This item was changed meanwhile, and is now:", h("pre", asText(found))];
    return notice("error", text, button("Replace it with mine", replace));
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
  element.saveChanges = async () =>
    same(valuesOf(element), untouched) || (element.reportValidity() && save(valuesOf(element)));
  return element;
}

export function focusFirstField(editor) {
  editor.querySelector("input, textarea, select").focus();
  editor.scrollIntoView({ block: "nearest" });
}
