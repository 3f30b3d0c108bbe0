import { fill, focusOn, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { asText, isContainer, pointer, same } from "../lib/json.js";
import { button, iconButton } from "../ui/buttons.js";
import { notice } from "../ui/display.js";
import { input } from "../ui/forms.js";
import { focusFirstField, inlineEditor } from "./inline-editor.js";

const PAGE_SIZE = 50;
const FILTERED_FROM = 12;
const NEW = Symbol("new item");

/**
 * An object or a list inside a store, as rows that can be edited, added and deleted. `spec` has:
 *   path, noun, title?   where it lies, and what to call it
 *   cells(key, value)    what a row shows
 *   detail(key)?         what a row shows when it is expanded
 *   fields(key, value)?  the editor's fields. Both are undefined for a new item
 *   read(values, value)  the editor's values as { key, value }, and `path` if the item belongs elsewhere now
 *   renamed(from, to)?   the operations that make the rest of the store follow a new key
 *   addable, latestFirst, openAtEnd   all optional
 */
class Collection {
  #editors = new Map();
  #expanded = new Set();
  #filter = input("filter", { type: "search", placeholder: "Filter" });
  #rows = h("ul.items");
  #pager = h("div.pager");

  constructor(store, spec) {
    Object.assign(this, { store, spec, page: spec.openAtEnd ? Infinity : 0 });
    this.#filter.ariaLabel = `Filter by ${spec.noun}`;
    this.#filter.addEventListener("input", () => this.#turnTo(0));
    this.#filter.addEventListener("keydown", (event) => this.#clearOnEscape(event));
    const canAdd = spec.addable ?? Boolean(spec.fields);
    const add = canAdd && button(`Add ${spec.noun}`, () => this.#edit(NEW), { symbol: "plus", "data-focus": "add" });
    this.element = h(
      "section.collection",
      { "aria-label": spec.title },
      h("header", spec.title && h("h4", spec.title), this.#filter),
      this.#rows,
      h("footer", add, this.#pager),
    );
    store.addEventListener("change", () => this.#render());
    this.#render();
  }

  get #entries() {
    const items = this.store.at(this.spec.path) ?? {};
    return Array.isArray(items) ? [...items.entries()] : Object.entries(items);
  }

  #render() {
    const all = this.spec.latestFirst ? this.#entries.reverse() : this.#entries;
    const wanted = this.#filter.value.trim().toLowerCase();
    const found = wanted ? all.filter(([key, value]) => searchable(key, value).includes(wanted)) : all;
    const lastPage = Math.max(0, Math.ceil(found.length / PAGE_SIZE) - 1);
    const page = Math.min(this.page, lastPage);
    const shown = new Map(found.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE));
    // An open editor and a conflict stay in sight, whatever the page and the filter.
    const conflicts = [...this.store.deletions.values()].filter(
      (item) => item.conflicted && same(item.path.slice(0, -1), this.spec.path),
    );
    const keys = new Set([...shown.keys(), ...conflicts.map(({ path }) => path.at(-1)), ...this.#editors.keys()]);
    const rows = [...keys].map((key) => this.#editors.get(key) ?? this.#row(key));
    fill(this.#rows, rows.length ? rows : h("li.none", wanted ? "Nothing matches the filter." : "Nothing yet."));
    fill(this.#pager, lastPage > 0 && this.#pageControls(page, lastPage, found.length));
    this.#filter.hidden = all.length < FILTERED_FROM && !wanted;
  }

  #row(key) {
    const { spec, store } = this;
    const path = [...spec.path, key];
    const value = store.at(path);
    if (value === undefined) return null;
    const deletion = store.deletions.get(pointer(path));
    const name = typeof key === "number" ? `${spec.noun} ${key + 1}` : key;
    const toggling = { "data-focus": `delete ${key}` };
    const actions = deletion
      ? button("Restore", () => store.restore(path), { ...toggling, "aria-label": `Restore ${name}` })
      : [
          spec.detail &&
            iconButton("chart", `History of ${name}`, () => this.#toggle(key), {
              "data-focus": `detail ${key}`,
              "aria-expanded": this.#expanded.has(key),
            }),
          spec.fields && iconButton("pencil", `Edit ${name}`, () => this.#edit(key), { "data-focus": `edit ${key}` }),
          iconButton("trash", `Delete ${name}`, () => store.markDeleted(path), toggling),
        ];
    return h(
      "li.item",
      { class: deletion && "deleted" },
      h("div.cells", spec.cells(key, value)),
      h("div.tools", actions),
      deletion?.conflicted &&
        notice(
          "error",
          "Not deleted. It was changed meanwhile to what you see here.",
          button("Delete anyway", () => store.markDeleted(path), toggling),
        ),
      this.#expanded.has(key) && h("div.detail", spec.detail(key)),
    );
  }

  #pageControls(page, lastPage, total) {
    const step = (symbol, label, to) =>
      iconButton(symbol, label, () => this.#turnTo(to), { disabled: to < 0 || to > lastPage, "data-focus": label });
    const range = `${number(page * PAGE_SIZE + 1)}–${number(Math.min(total, (page + 1) * PAGE_SIZE))} of ${number(total)}`;
    return [step("left", "Previous page", page - 1), h("small", range), step("right", "Next page", page + 1)];
  }

  #turnTo(page) {
    this.page = page;
    this.#render();
  }

  /** Otherwise the key would close the panel, and so apply the deletions. */
  #clearOnEscape(event) {
    if (event.key !== "Escape" || !this.#filter.value) return;
    event.preventDefault();
    this.#filter.value = "";
    this.#turnTo(0);
  }

  #toggle(key) {
    if (!this.#expanded.delete(key)) this.#expanded.add(key);
    this.#render();
  }

  #edit(key) {
    const path = key === NEW ? null : [...this.spec.path, key];
    const onClose = () => {
      this.#editors.delete(key);
      this.#render();
      focusOn(this.element, key === NEW ? "add" : `edit ${key}`) ?? focusOn(this.element, "add");
    };
    const plan = (values, item) => this.#patchFor(item?.path, this.spec.read(values, item?.value));
    if (!this.#editors.has(key)) {
      const fields = path ? this.spec.fields(key, this.store.at(path)) : this.spec.fields();
      this.#editors.set(key, h("li", inlineEditor(this.store, { path, fields, plan, onClose })));
    }
    this.#render();
    focusFirstField(this.#editors.get(key));
  }

  #patchFor(path, { key = path?.at(-1), value, path: parent = this.spec.path }) {
    const target = [...parent, key ?? "-"];
    if (same(target, path)) return [{ op: "replace", path, value }];
    if (this.store.at(target) !== undefined)
      throw new Error(`“${key}” exists already. Edit that one, or use another name.`);
    if (!path) this.page = this.spec.latestFirst ? 0 : Infinity;
    const add = { op: "add", path: target, value };
    return path ? [{ op: "remove", path }, add, ...(this.spec.renamed?.(path.at(-1), key) ?? [])] : [add];
  }
}

/** An item's name and values, without the names of its fields. */
function searchable(key, value) {
  const values = isContainer(value) ? Object.values(value) : [value];
  return [typeof key === "string" ? key : "", ...values.map(asText)].join(" ").toLowerCase();
}

export const collection = (store, spec) => new Collection(store, spec).element;
