/** Teaches Monaco's language service what agent code can use. */

const SANDBOX_GLOBALS = "/console/editing/sandbox-globals.d.ts";
// Unknown names, since JavaScript cannot declare the global that a @lib brings, and hints to add types.
const IGNORED_IN_JAVASCRIPT = [2304, 2552, 7044];

export async function teachBridge(monaco, declarations) {
  const globals = { path: SANDBOX_GLOBALS, source: await (await fetch(SANDBOX_GLOBALS)).text() };
  const libraries = [declarations, globals].map(({ path, source }) => ({
    filePath: `${monaco.Uri.file(path)}`,
    content: source,
  }));
  const { typescriptDefaults, javascriptDefaults, ScriptTarget, ModuleKind } = monaco.typescript;
  const compiler = {
    target: ScriptTarget.ESNext,
    module: ModuleKind.ESNext,
    lib: ["esnext"],
    allowJs: true,
    allowNonTsExtensions: true,
  };
  typescriptDefaults.setCompilerOptions({ ...compiler, strictNullChecks: true });
  javascriptDefaults.setCompilerOptions({ ...compiler, checkJs: true, strict: false });
  javascriptDefaults.setDiagnosticsOptions({ diagnosticCodesToIgnore: IGNORED_IN_JAVASCRIPT });
  for (const defaults of [typescriptDefaults, javascriptDefaults]) defaults.setExtraLibs(libraries);
  monaco.languages.registerCompletionItemProvider(["javascript", "python", "lua"], {
    triggerCharacters: ["."],
    provideCompletionItems: (model, position) => bridgeCompletions(monaco, model, position),
  });
}

/** Untyped code has the same bridge, so TypeScript is asked what follows `studio.` or `context.`. */
async function bridgeCompletions(monaco, model, position) {
  const word = model.getWordUntilPosition(position);
  const before = model.getLineContent(position.lineNumber).slice(0, word.startColumn - 1);
  const [chain] = /\b(?:studio|context)(?:\.\w+)*\.$/.exec(before) ?? [];
  if (!chain) return { suggestions: [] };
  const question = `export {}; declare const studio: Studio, context: AgentContext; ${chain}`;
  const probe = monaco.editor.createModel(question, "typescript");
  try {
    const worker = await (await monaco.typescript.getTypeScriptWorker())(probe.uri);
    const found = await worker.getCompletionsAtPosition(`${probe.uri}`, question.length);
    const range = new monaco.Range(position.lineNumber, word.startColumn, position.lineNumber, word.endColumn);
    const { Method, Field } = monaco.languages.CompletionItemKind;
    const suggestion = ({ name, kind }) => ({
      label: name,
      insertText: name,
      kind: kind === "method" ? Method : Field,
      range,
    });
    return { suggestions: (found?.entries ?? []).map(suggestion) };
  } finally {
    probe.dispose();
  }
}
