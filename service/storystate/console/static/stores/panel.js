import { path, post } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { link } from "../lib/location.js";
import { badge, button, empty, keys, notice } from "../ui/controls.js";
import { ask, openDialog } from "../ui/dialogs.js";
import { toast, toastError } from "../ui/toasts.js";
import { editorFor } from "./editors/index.js";
import { live } from "./editors/parts.js";
import { LiveStore } from "./live-store.js";
import { agentTitle } from "./titles.js";

const READ_AGAIN_MS = 300;

/** The store panel. `wanted` names the agent to show expanded. */
export async function openStorePanel(conversation, wanted) {
  await conversation.refreshStores();
  const sections = conversation.activeStores.map(([agent, snapshot]) => new Section(conversation, agent, snapshot));
  const pending = h("div.row.grow");
  const failure = h("div.failure");
  const open = new AbortController();
  let applying = false;

  function showPending() {
    const waiting = sections.reduce((sum, { store }) => sum + store.deletions.size, 0);
    const status = waiting
      ? `${count(waiting, "deletion")} will be applied when you close.`
      : "Edits are saved at once. Deletions wait until you close.";
    const hadFocus = pending.contains(document.activeElement);
    fill(pending, h("small", status), waiting > 0 && button("Apply now", apply, { "data-focus": "apply" }));
    if (hadFocus && waiting === 0) close.focus();
  }

  /** Whether everything went through. What did not is shown. */
  async function apply() {
    if (applying) return false;
    applying = true;
    fill(failure);
    try {
      const results = [];
      for (const section of sections) results.push(await section.applyPending());
      return results.every(Boolean);
    } catch (error) {
      const giveUp = button("Close and drop the rest", () => dialog.close());
      fill(failure, notice("error", `Not everything was applied. ${error.message}`, giveUp));
      return false;
    } finally {
      applying = false;
      dialog.querySelector(".notice.error")?.scrollIntoView({ block: "center" });
    }
  }

  const leave = async () => (await apply()) && dialog.close();
  const configure = h("a.button", { href: link("characters", conversation.project.id, "config") }, "Open the config");
  const none = empty(
    "stack",
    "No active agents",
    "Agents keep the character's memories, stats and story time.",
    configure,
  );
  const content = h("div.stack.store-panel", failure, sections.length ? sections.map(({ element }) => element) : none);
  const close = button("Close", leave, { kind: "primary" });
  const dialog = openDialog("Agent stores", content, {
    kind: "full",
    leave,
    footer: [pending, keys("Esc"), close],
  });

  const follow = () => {
    // What was asked for before an edit was answered may lack that edit, so that store is read again.
    for (const { store, agent } of sections) {
      const snapshot = conversation.stores.get(agent.id);
      if (store.writtenAt > snapshot?.askedAt)
        setTimeout(() => conversation.refreshStores(agent.id).catch(toastError), READ_AGAIN_MS);
      else if (snapshot) store.update(snapshot);
    }
  };
  const warnOfLoss = (event) => sections.some((section) => section.hasPending) && event.preventDefault();
  conversation.addEventListener("stores", follow, { signal: open.signal });
  addEventListener("beforeunload", warnOfLoss, { signal: open.signal });
  dialog.addEventListener("close", () => open.abort());
  for (const { store } of sections) store.addEventListener("change", showPending);
  showPending();
  const first = sections.find(({ agent }) => agent.id === wanted) ?? (sections.length === 1 && sections[0]);
  if (first) first.expand(true).focus();
}

class Section {
  #body = h("div.store-body", { hidden: true });

  constructor(conversation, agent, snapshot) {
    this.project = conversation.project;
    this.agent = agent;
    this.store = new LiveStore(conversation.route + path`/stores/${agent.id}`, snapshot);
    this.store.addEventListener("apply", () => this.applyPending().catch(toastError));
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
    const setDefault = button("Set default", () => this.#setDefault());
    const offer = live(
      this.store,
      h("span.row"),
      (current) => (current.count > 0 || current.view.pinned || current.store.current) && setDefault,
    );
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
      this.kind.defaultQuestion?.(store.snapshot),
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
