import { fill, focusOn, h, isShortcut } from "../lib/dom.js";
import { coalesced } from "../lib/pacing.js";
import { button, iconButton } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { badge, empty, keys, notice } from "../ui/display.js";
import { download } from "../ui/files.js";
import { choice } from "../ui/forms.js";
import { toastError } from "../ui/toasts.js";
import { Buffer, openBuffer, unsavedBuffers } from "./buffers.js";
import { codeEditor } from "./code-editor.js";
import { difference } from "./difference.js";

const MOST_LISTED = 20;

/**
 * Edits one of a project's files at a time. It sends "change" as the text or its state changes.
 * Options, beside the editor's: `check(buffer)` runs on each save and switch, `notices(buffer)` gives bars
 * to show, and `onRename(buffer)` and `onDelete(buffer)` add buttons.
 */
export class Pane extends EventTarget {
  buffer = null;
  #refusal = null;
  #opening = null;
  #editor = null;
  #editorReady = null;
  #header = h("header");
  #bars = h("div.banners");
  #host = h("div.editor-host");
  #obstacle = h("div.obstacle");
  element = h("section.pane", this.#header, this.#bars, this.#host, this.#obstacle);

  constructor(project, signal, options = {}) {
    super();
    Object.assign(this, { project, signal, options });
    project.addEventListener("change", () => this.#render(), { signal });
    const saveOnShortcut = (event) => {
      if (!isShortcut(event, "s")) return;
      event.preventDefault();
      this.save();
    };
    addEventListener("keydown", saveOnShortcut, { signal });
    signal.addEventListener("abort", () => this.#checkOnLeaving().catch(toastError));
  }

  async open(path) {
    this.#opening = path;
    const [buffer] = await Promise.all([openBuffer(this.project, path), this.#checkOnLeaving()]);
    await this.options.check?.(buffer);
    if (this.#opening !== path) return;
    this.buffer = buffer;
    this.#refusal = null;
    this.#show();
  }

  replaceText(text) {
    this.buffer.text = text;
    this.#show();
  }

  save = coalesced(async () => {
    const { buffer } = this;
    if (!buffer || buffer.obstacle) return;
    try {
      await buffer.save(this.project);
      this.#refusal = null;
      await this.options.check?.(buffer);
    } catch (error) {
      this.#refusal = error;
    }
    this.#render();
  });

  async #checkOnLeaving() {
    if (this.buffer?.isDirty) await this.options.check?.(this.buffer);
  }

  async #show() {
    this.#render();
    const onInput = (text) => {
      this.buffer.text = text;
      this.#renderHeader();
    };
    this.#editorReady ??= codeEditor(this.#host, {
      ...this.options,
      onInput,
      onSave: this.save,
      onLeave: () => focusOn(this.#header, "save"),
      signal: this.signal,
    });
    this.#editor = await this.#editorReady;
    this.#editor.show(this.buffer.path, this.buffer.text);
    this.#render();
  }

  #render() {
    const { buffer, project } = this;
    if (!buffer) return;
    const own = buffer.diagnosticsIn(project);
    const unsavedElsewhere = unsavedBuffers(project).filter((other) => other !== buffer);
    const listed = [...own, ...unsavedElsewhere.flatMap((other) => other.checked?.diagnostics ?? [])];
    this.#renderHeader();
    fill(
      this.#bars,
      this.#refusalBar(),
      this.options.notices?.(buffer),
      listed.length > 0 && this.#diagnosticsBar(listed),
    );
    this.#editor?.mark(own);
    this.#host.hidden = Boolean(buffer.obstacle);
    fill(
      this.#obstacle,
      buffer.obstacle &&
        empty(
          "file",
          "This file cannot be edited here",
          `${buffer.obstacle} Download it, or upload a new one in its place.`,
        ),
    );
  }

  #renderHeader() {
    const { path, isDirty, obstacle } = this.buffer;
    const exists = this.project.paths.includes(path);
    const { onRename, onDelete } = this.options;
    const fetchCopy = async () => download(path.split("/").at(-1), await this.project.read(path));
    fill(
      this.#header,
      h("span.mono.clipped", path),
      isDirty ? badge("Unsaved", "warning") : exists && badge("Saved"),
      h("span.grow"),
      exists && iconButton("download", "Download file", fetchCopy),
      onRename && iconButton("pencil", "Rename file", () => onRename(this.buffer)),
      onDelete && iconButton("trash", "Delete file", () => onDelete(this.buffer)),
      !obstacle && button(["Save ", keys("Ctrl+S")], this.save, { kind: isDirty && "primary", "data-focus": "save" }),
    );
    this.dispatchEvent(new Event("change"));
  }

  #diagnosticsBar(diagnostics) {
    const item = ({ path, line, message }) => {
      const isHere = path === this.buffer.path;
      const place = [!isHere && path, line && `line ${line}`].filter(Boolean).join(", ");
      const jump =
        isHere && line ? h("button.link", { onclick: () => this.#editor?.goTo(line) }, place) : h("b", place);
      return h("li", place && [jump, ": "], message);
    };
    return notice(
      "warning",
      h("ul.diagnostics", { "aria-label": "Diagnostics" }, diagnostics.slice(0, MOST_LISTED).map(item)),
    );
  }

  #refusalBar() {
    if (this.#refusal?.status !== 412) return this.#refusal && notice("error", `Not saved. ${this.#refusal.message}`);
    return notice(
      "error",
      "Not saved. The file was changed elsewhere after you opened it.",
      button("Compare", () => this.#compare()),
    );
  }

  async #compare() {
    const { buffer, project } = this;
    await project.refresh();
    const theirs = await new Buffer(buffer.path).load(project);
    const legend = theirs.etag
      ? "Lines marked − are only in the saved version, and those marked + only in yours."
      : "The file was deleted elsewhere.";
    const keep = (value, label) => choice("keep", value, label, null, { required: true });
    const fields = [
      h("p", legend),
      difference(theirs.text, buffer.text),
      keep("theirs", "Take the saved version and drop my changes"),
      keep("mine", "Replace it with mine"),
    ];
    const resolve = async ({ keep: kept }) => {
      Object.assign(buffer, { etag: theirs.etag, saved: theirs.text });
      this.#refusal = null;
      await (kept === "mine" ? this.save() : this.replaceText(theirs.text));
    };
    await ask(`Two versions of ${buffer.path}`, fields, "Continue", resolve, { kind: "wide" });
  }
}
