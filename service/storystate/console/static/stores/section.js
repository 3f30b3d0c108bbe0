import { path, post } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { badge, notice } from "../ui/display.js";
import { toast } from "../ui/toasts.js";
import { editorFor } from "./editors/index.js";
import { live } from "./editors/parts.js";
import { LiveStore } from "./live-store.js";
import { agentTitle } from "./titles.js";

/** One agent's part of the store panel. */
export class Section {
  #body = h("div.store-body", { hidden: true });

  constructor(conversation, agent, snapshot) {
    this.project = conversation.project;
    this.agent = agent;
    this.store = new LiveStore(conversation.route + path`/stores/${agent.id}`, snapshot);
    this.kind = editorFor(agent, snapshot);
    const title = agentTitle(agent.id);
    const counted = live(this.store, h("span.badge.count"), (current) => number(current.count));
    this.toggle = h(
      "button.toggle",
      { "aria-expanded": false, onclick: () => this.expand(this.#body.hidden) },
      icon("right"),
      h("h3", title),
      this.kind ? counted : badge("No store"),
      snapshot.scope === "user" && badge("Shared by the user's conversations", "warning"),
      title !== agent.id && h("small.clipped", agent.id),
    );
    const offer = this.kind && !this.kind.hasNoDefault && button("Set default", () => this.#setDefault());
    this.element = h("section.card.store", { "aria-label": title }, h("header", this.toggle, offer), this.#body);
  }

  get hasPending() {
    return this.store.deletions.size > 0 || this.#editors.some((editor) => editor.isChanged());
  }

  get #editors() {
    return [...this.#body.querySelectorAll(".inline-editor")];
  }

  expand(isExpanded) {
    if (!this.#body.hasChildNodes())
      fill(this.#body, this.kind?.editor(this.store) ?? h("p.muted", "This agent stores nothing."));
    this.#body.hidden = !isExpanded;
    this.toggle.ariaExpanded = isExpanded;
    return this.toggle;
  }

  /** Saves open editors and applies deletions. False if a conflict is left, which is then in sight. */
  async applyPending() {
    if (this.#editors.length > 0) this.expand(true);
    for (const editor of this.#editors) if (!(await editor.finish())) return false;
    await this.store.applyDeletions();
    const isClean = this.store.deletions.size === 0;
    if (!isClean) this.expand(true);
    return isClean;
  }

  #setDefault() {
    const { store } = this;
    const fields = [
      h("p", "New conversations will begin with this store. Existing ones stay as they are."),
      this.kind.defaultQuestion?.(store),
      store.deletions.size > 0 &&
        notice("info", `Its ${count(store.deletions.size, "pending deletion")} will be applied first.`),
    ];
    return ask(`Set the default for ${agentTitle(this.agent.id)}`, fields, "Set default", async (answers) => {
      if (!(await this.applyPending()))
        throw new Error("An edit in this store is not settled. Cancel, and see to it first.");
      const saved = await post(`${store.route}/default`, answers);
      toast(`Saved as ${saved.path}.`);
      await this.project.refresh();
    });
  }
}
