import { session } from "./session.js";

/** A text that this browser keeps. */
function kept(name, fallback = "") {
  const key = `storystate.${name}`;
  return {
    get: () => localStorage.getItem(key) ?? fallback,
    set: (value) => (value === fallback ? localStorage.removeItem(key) : localStorage.setItem(key, value)),
  };
}

export const theme = kept("theme", "system");
export const commandKey = kept("command-key", "@");
export const editorChoice = kept("editor", "monaco");

/** A draft or a last choice that belongs to one of the tenant's characters or conversations. */
export const keptFor = (owner, name, fallback) =>
  kept(JSON.stringify([session.identity.tenant, owner, name]), fallback);

export function applyTheme() {
  document.documentElement.dataset.theme = theme.get();
  dispatchEvent(new Event("themechange"));
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
systemIsDark.addEventListener("change", applyTheme);

export const isDark = () => (theme.get() === "system" ? systemIsDark.matches : theme.get() === "dark");
