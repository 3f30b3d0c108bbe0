/** Runs inside monaco.html. The console calls createEditor, which gives null where Monaco is not installed. */

import { teachBridge } from "./monaco-bridge.js";

const OPTIONS = {
  automaticLayout: true,
  fontSize: 13,
  fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "Liberation Mono", monospace',
  "bracketPairColorization.enabled": false,
  links: false,
  minimap: { enabled: false },
  padding: { top: 12 },
  scrollBeyondLastLine: false,
  tabSize: 2,
  unicodeHighlight: { ambiguousCharacters: false },
};
const WRAPPED = ["plaintext", "markdown", "json"];
const ESCAPE_CLOSES = [
  ...["suggestWidgetVisible", "findWidgetVisible", "parameterHintsVisible", "renameInputVisible"],
  ...["markersNavigationVisible", "referenceSearchVisible", "inSnippetMode", "editorHasMultipleSelections"],
];
const THEMES = {
  light: {
    base: "vs",
    background: "#fffefb",
    faint: "#8f8878",
    comment: "6b6558",
    keyword: "8a3b8f",
    string: "1f6f68",
    number: "9a5b00",
  },
  dark: {
    base: "vs-dark",
    background: "#1c2023",
    faint: "#6b747a",
    comment: "9ba3a6",
    keyword: "d7a6dd",
    string: "6cc7bb",
    number: "f0c573",
  },
};

// A dragged file belongs to the page around this frame.
for (const type of ["dragover", "drop"]) {
  const forward = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    frameElement.dispatchEvent(new DragEvent(type, { bubbles: true, dataTransfer: event.dataTransfer }));
  };
  addEventListener(type, forward, { capture: true });
}

window.createEditor = async ({ onInput, onSave, onLeave, declarations, dark }) => {
  if (!window.require) return null;
  window.require.config({ paths: { vs: "/console/monaco/vs" } });
  const monaco = await new Promise((resolve) =>
    window.require(["vs/editor/editor.main"], resolve, () => resolve(null)),
  );
  if (!monaco) return null;

  for (const [name, { base, background, faint, ...tokens }] of Object.entries(THEMES)) {
    const json = { "string.key.json": tokens.keyword, "string.value.json": tokens.string };
    const rules = Object.entries({ ...tokens, ...json }).map(([token, foreground]) => ({ token, foreground }));
    const colors = { "editor.background": background, "editorLineNumber.foreground": faint };
    monaco.editor.defineTheme(name, { base, inherit: true, rules, colors });
  }
  const setDark = (isDark) => monaco.editor.setTheme(isDark ? "dark" : "light");
  if (declarations) await teachBridge(monaco, declarations);
  const editor = monaco.editor.create(document.body, { ...OPTIONS, model: null, theme: dark ? "dark" : "light" });
  const currentText = (model) => model.getValue(monaco.editor.EndOfLinePreference.LF);
  editor.onDidChangeModelContent(() => onInput(currentText(editor.getModel())));
  editor.addCommand(monaco.KeyMod.CtrlCmd | monaco.KeyCode.KeyS, onSave);
  // Tab indents here, so Escape is the way out, unless it has something of Monaco's to close.
  editor.addCommand(monaco.KeyCode.Escape, onLeave, ESCAPE_CLOSES.map((state) => `!${state}`).join(" && "));

  return {
    setDark,
    show(path, text) {
      const uri = monaco.Uri.file(path);
      const model = monaco.editor.getModel(uri) ?? monaco.editor.createModel(text, undefined, uri);
      if (currentText(model) !== text)
        model.pushEditOperations([], [{ range: model.getFullModelRange(), text }], () => null);
      editor.setModel(model);
      editor.updateOptions({ wordWrap: WRAPPED.includes(model.getLanguageId()) ? "on" : "off" });
    },
    mark(diagnostics) {
      const markers = diagnostics
        .filter(({ line }) => line)
        .map(({ line, severity, message }) => ({
          message,
          severity: severity === "error" ? monaco.MarkerSeverity.Error : monaco.MarkerSeverity.Warning,
          ...new monaco.Range(line, 1, line, 1000),
        }));
      if (editor.getModel()) monaco.editor.setModelMarkers(editor.getModel(), "storystate", markers);
    },
    goTo(line) {
      editor.setPosition({ lineNumber: line, column: 1 });
      editor.revealLineInCenter(line);
      editor.focus();
    },
  };
};
