import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { link } from "../lib/location.js";
import { guardUnsaved } from "../lib/unsaved.js";
import { button } from "../ui/buttons.js";
import { openDialog } from "../ui/dialogs.js";
import { empty, keys, notice } from "../ui/display.js";
import { toastError } from "../ui/toasts.js";
import { Section } from "./section.js";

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
  const unsaved = () => (sections.some((section) => section.hasPending) ? ["the agents' stores"] : []);
  conversation.addEventListener("stores", follow, { signal: open.signal });
  // Leaving the page applies them.
  guardUnsaved(unsaved, { signal: open.signal, outlivesPage: true });
  dialog.addEventListener("close", () => open.abort());
  for (const { store } of sections) store.addEventListener("change", showPending);
  showPending();
  const first = sections.find(({ agent }) => agent.id === wanted) ?? (sections.length === 1 && sections[0]);
  if (first) first.expand(true).focus();
}
