import { h } from "../lib/dom.js";
import { applyTheme, commandKey, editorChoice, theme } from "../lib/preferences.js";
import { ask } from "../ui/dialogs.js";
import { keys } from "../ui/display.js";
import { field, input, select } from "../ui/forms.js";

const THEMES = [
  ["system", "Match the system"],
  ["light", "Light"],
  ["dark", "Dark"],
];
const EDITORS = [
  ["monaco", "Monaco, where it is installed"],
  ["plain", "Plain text"],
];
const SHORTCUTS = [
  ["Ctrl+S", "Save the open file"],
  ["Ctrl+Enter", "Run commands, or save an edit"],
  ["Alt+R", "Regenerate the reply"],
  ["Alt+Comma", "Previous swipe"],
  ["Alt+Period", "Next swipe"],
  ["Alt+A", "Agent stores"],
  ["Alt+L", "Agent log"],
  ["Esc", "Cancel an edit, or close"],
];

export function openSettings() {
  const fields = [
    field("Theme", select("theme", THEMES, { value: theme.get() })),
    field(
      "Agent command key",
      input("commandKey", { value: commandKey.get(), required: true }),
      "Typed into an empty chat box, this character opens the command dialog.",
    ),
    field(
      "Code editor",
      select("editor", EDITORS, { value: editorChoice.get() }),
      "Applies when you next open a tab with an editor.",
    ),
    h(
      "dl.shortcuts",
      SHORTCUTS.map(([combination, effect]) => [h("dt", keys(combination)), h("dd", effect)]),
    ),
  ];
  return ask("Settings", fields, "Save", (values) => {
    if (!/^\S$/u.test(values.commandKey)) throw new Error("The command key must be one character, such as @ or /.");
    theme.set(values.theme);
    commandKey.set(values.commandKey);
    editorChoice.set(values.editor);
    applyTheme();
    dispatchEvent(new Event("settingschange"));
  });
}
