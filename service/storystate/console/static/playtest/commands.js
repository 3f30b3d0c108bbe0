import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { keptFor } from "../lib/preferences.js";
import { submitButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialogs.js";
import { keys } from "../ui/display.js";
import { form } from "../ui/forms.js";
import { toastError } from "../ui/toasts.js";

/** The command dialog. What has not run stays as its draft. */
export function openCommands(conversation) {
  const draft = keptFor(conversation.id, "commands");
  const { commands } = conversation.project.view;
  const script = h("textarea.mono", {
    rows: 6,
    value: draft.get(),
    spellcheck: "false",
    "aria-label": "Commands",
    placeholder: "One command a line. The model is not involved.",
    oninput: () => draft.set(script.value),
  });
  const output = h("ol.command-output", { role: "log" });

  async function run() {
    if (!script.value.trim()) return;
    script.readOnly = true;
    const { results, remaining } = await post(`${conversation.route}/commands`, { script: script.value }).finally(
      () => (script.readOnly = false),
    );
    script.value = remaining;
    draft.set(remaining);
    const failed = results.find(({ ok }) => !ok);
    const done = results.filter(({ ok }) => ok);
    fill(
      output,
      done.map((result) => h("li", h("code", result.command), h("pre", result.output || "Done."))),
    );
    script.focus();
    script.setSelectionRange(0, 0);
    conversation.refreshStores().catch(toastError);
    if (failed)
      throw new Error(`“${failed.command}” failed. It and the lines after it have not run.\n${failed.output}`);
  }

  const usages = commands.flatMap(({ word, usage }) =>
    (usage || word).split(" | ").map((text) => (text.startsWith(word) ? text : `${word}: ${text}`)),
  );
  const help = h(
    "details",
    { open: true },
    h("summary", h("small", "This character's commands")),
    h(
      "ul.usages",
      usages.map((usage) => h("li", h("code", usage))),
    ),
  );
  const actions = [
    h("small.grow", keys("Ctrl+Enter"), " runs, ", keys("Esc"), " keeps the draft"),
    submitButton("Run"),
  ];
  const content = h(
    "div.stack",
    form(run, script, actions),
    output,
    commands.length ? help : h("p.muted", "No active agent has commands."),
  );
  openDialog("Agent commands", content, { kind: "wide" });
}
