import { fill, focusOn, h } from "../lib/dom.js";
import { iconButton } from "../ui/buttons.js";
import { focusFirstField, inlineEditor } from "./inline-editor.js";

/** One value of a store, such as the current place, as a row with an inline editor. */
export function singleValue(store, { path, label, shown, fields, ...editing }) {
  const element = h("div.single-value");
  let editor = null;

  function render() {
    const pencil = iconButton("pencil", `Edit ${label.toLowerCase()}`, edit, { "data-focus": "edit" });
    fill(
      element,
      editor ?? h("div.item", h("div.cells", h("strong.name", label), h("div.text", shown())), h("div.tools", pencil)),
    );
  }

  function edit() {
    const onClose = () => {
      editor = null;
      render();
      focusOn(element, "edit");
    };
    editor = inlineEditor(store, { path, fields: fields(), onClose, ...editing });
    render();
    focusFirstField(editor);
  }

  store.addEventListener("change", render);
  render();
  return element;
}
