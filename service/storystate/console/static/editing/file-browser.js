import { isReadable } from "../characters/project.js";
import { ifTaken } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { relabel } from "../lib/location.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { badge } from "../ui/display.js";
import { acceptDrops } from "../ui/files.js";
import { field, input } from "../ui/forms.js";
import { toastError } from "../ui/toasts.js";
import { buffersOf, unsavedBuffer } from "./buffers.js";
import { deleteFile, dependents, dotted, renameFile } from "./moving.js";
import { Pane } from "./pane.js";

/**
 * The files of one folder beside an editor. `folder` has the `tab` of the address, the `prefix` of its paths,
 * `includes(path)`, `placeOf(file)` for uploads, and the nodes `heading`, `actions` and `whenEmpty`. It may have
 * `takeOver(file)`, which says whether it dealt with an upload itself, and a `warning` for deletions.
 */
export class FileBrowser {
  #list = h("ul.file-list", { "aria-label": "Files" });

  constructor(project, signal, folder, paneOptions) {
    Object.assign(this, { project, folder });
    this.pane = new Pane(project, signal, {
      ...paneOptions,
      onRename: ({ path }) => this.rename(path),
      onDelete: (buffer) => this.#delete(buffer),
    });
    this.pane.addEventListener("change", () => this.#render());
    const side = h("aside", folder.heading, h("div.row", folder.actions), this.#list);
    this.element = h("div.file-browser", side, this.pane.element, folder.whenEmpty);
    acceptDrops(this.element, "Drop to add", (files) => this.upload(files));
  }

  async open(wanted) {
    const path = (this.#files.find((file) => file.path === wanted) ?? this.#files[0])?.path;
    this.pane.element.hidden = !path;
    this.folder.whenEmpty.hidden = Boolean(path);
    if (path) await this.pane.open(path);
    else this.pane.buffer = null;
    if (path && this.element.isConnected) relabel("characters", this.project.id, this.folder.tab, path);
    this.#render();
  }

  async create(path, text) {
    await this.project.write(path, text).catch(ifTaken(`${path} exists already. Choose another name.`));
    await this.open(path);
  }

  async upload(files) {
    for (const file of files) {
      if (await this.folder.takeOver?.(file)) continue;
      const path = this.#placeOfUpload(file);
      const write = async (etag) => {
        await this.project.write(path, file, etag);
        buffersOf(this.project).delete(path);
        await this.open(path);
      };
      await write().catch((error) => {
        if (error.status !== 412) throw error;
        const unsaved = unsavedBuffer(this.project, path) ? " Your unsaved changes to it will be lost." : "";
        const consequence = `The character has a file of this name already.${unsaved}`;
        return confirmLoss(`Replace ${path}?`, consequence, "Replace", () => write("*"));
      });
    }
  }

  rename(path, suggested = path) {
    const { project, folder } = this;
    const name = input("name", { required: true, value: suggested.slice(folder.prefix.length) });
    const fields = field("File name", name, "Entries of the config that read the file follow it.");
    return ask(`Rename ${path}`, fields, "Rename", async () => {
      const to = folder.placeOf({ name: name.value.trim() });
      if (to === path) return;
      if (!isReadable(to) && dependents(project, path).length > 0)
        throw new Error("An agent reads this file, so its name must begin with a dot.");
      await renameFile(project, path, to);
      await this.open(to);
    });
  }

  /** Browsers drop the leading dot of a file that they download. */
  #placeOfUpload(file) {
    const path = this.folder.placeOf(file);
    const { paths } = this.project;
    return !paths.includes(path) && paths.includes(dotted(path)) ? dotted(path) : path;
  }

  get #files() {
    return this.project.view.files.filter(({ path }) => this.folder.includes(path));
  }

  async #delete(buffer) {
    await this.project.refresh();
    const entries = dependents(this.project, buffer.path, buffer.checked?.agent).join(", ");
    const consequences = [
      `The file is deleted for good${buffer.isDirty ? ", with your unsaved changes" : ""}.`,
      entries && `These agents need it, and are taken out of the config: ${entries}. What they have stored stays.`,
      this.folder.warning,
    ];
    return confirmLoss(`Delete ${buffer.path}?`, consequences.filter(Boolean).join(" "), "Delete", async () => {
      await deleteFile(this.project, buffer);
      this.pane.buffer = null;
      await this.open();
    });
  }

  #render() {
    fill(
      this.#list,
      this.#files.map((file) => h("li", this.#entry(file))),
    );
  }

  #entry({ path, size }) {
    const buffer = buffersOf(this.project).get(path);
    const diagnostics = buffer?.diagnosticsIn(this.project) ?? this.project.view.diagnostics;
    const isBroken = diagnostics.some((found) => found.path === path && found.severity === "error");
    return h(
      "button",
      {
        onclick: () => this.open(path).catch(toastError),
        "aria-current": path === this.pane.buffer?.path,
        "data-focus": path,
      },
      h("span.clipped.grow", { title: path }, path.slice(this.folder.prefix.length)),
      isBroken ? badge("Error", "error") : buffer?.isDirty ? badge("Unsaved", "warning") : h("small", bytes(size)),
    );
  }
}
