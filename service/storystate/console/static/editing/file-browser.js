import { ifTaken } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { relabel } from "../lib/location.js";
import { confirmLoss } from "../ui/dialogs.js";
import { badge } from "../ui/display.js";
import { acceptDrops } from "../ui/files.js";
import { toastError } from "../ui/toasts.js";
import { buffersOf } from "./buffers.js";
import { Pane } from "./pane.js";

/**
 * The files of one folder beside an editor. `folder` has the `tab` of the address, the `prefix` of its paths,
 * `includes(path)`, `placeOf(file)` for uploads, and the nodes `heading`, `actions` and `whenEmpty`.
 */
export class FileBrowser {
  #list = h("ul.file-list", { "aria-label": "Files" });

  constructor(project, signal, folder, paneOptions) {
    Object.assign(this, { project, folder });
    this.pane = new Pane(project, signal, { ...paneOptions, onDelete: (path) => this.#delete(path) });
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
    for (const [path, file] of files.map((each) => [this.folder.placeOf(each), each])) {
      const write = async (etag) => {
        await this.project.write(path, file, etag);
        buffersOf(this.project).delete(path);
        await this.open(path);
      };
      await write().catch((error) => {
        if (error.status !== 412) throw error;
        const consequence = "The character has a file of this name already.";
        return confirmLoss(`Replace ${path}?`, consequence, "Replace", () => write("*"));
      });
    }
  }

  get #files() {
    return this.project.view.files.filter(({ path }) => this.folder.includes(path));
  }

  #delete(path) {
    return confirmLoss(`Delete ${path}?`, "The file is deleted for good.", "Delete", async () => {
      await this.project.remove(path);
      buffersOf(this.project).delete(path);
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
