import { fill, h } from "../lib/dom.js";
import { editorChoice, isDark } from "../lib/preferences.js";

/**
 * Puts an editor into `host`: Monaco if it is installed, and a plain one otherwise. Both offer
 * show(path, text), mark(diagnostics) and goTo(line).
 */
export async function codeEditor(host, options) {
  const monaco = editorChoice.get() === "monaco" && !options.prose && (await monacoEditor(host, options));
  return monaco || plainEditor(host, options);
}

async function monacoEditor(host, { signal, ...options }) {
  const frame = h("iframe", { src: "/console/editing/monaco.html", title: "Code editor" });
  await new Promise((resolve) => {
    frame.addEventListener("load", resolve);
    fill(host, frame);
  });
  const editor = await frame.contentWindow.createEditor?.({ ...options, dark: isDark() });
  addEventListener("themechange", () => editor?.setDark(isDark()), { signal });
  return editor;
}

function plainEditor(host, { onInput, prose, placeholder }) {
  const gutter = h("pre.gutter", { "aria-hidden": "true", hidden: prose });
  const area = h("textarea", { spellcheck: String(Boolean(prose)), wrap: prose ? "soft" : "off", placeholder });
  const numberLines = () =>
    fill(
      gutter,
      area.value
        .split("\n")
        .map((_, index) => index + 1)
        .join("\n"),
    );
  area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
  area.addEventListener("input", () => {
    numberLines();
    onInput(area.value);
  });
  fill(host, h("div.plain-editor", { class: prose && "for-prose" }, gutter, area));
  return {
    show(path, text) {
      Object.assign(area, { value: text, ariaLabel: `Text of ${path}` });
      area.setSelectionRange(0, 0);
      numberLines();
    },
    // The bar above the editor lists them.
    mark() {},
    goTo(line) {
      const lines = area.value.split("\n");
      const start = lines.slice(0, line - 1).reduce((offset, text) => offset + text.length + 1, 0);
      area.focus();
      area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
      area.scrollTop = (area.scrollHeight * (line - 1)) / lines.length - area.clientHeight / 2;
    },
  };
}
