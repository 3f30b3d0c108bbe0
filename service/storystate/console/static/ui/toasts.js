import { h } from "../lib/dom.js";

const MOST_SHOWN = 4;
const SHOWN_MS = { news: 4000, story: 7000, error: 12_000 };

export function toast(text, { from, kind = from ? "story" : "news" } = {}) {
  const tray = document.getElementById("toasts");
  const item = h(`div.toast.${kind}`, { onclick: () => item.remove() }, from && h("small", from), text);
  tray.append(item);
  if (tray.children.length > MOST_SHOWN) tray.firstElementChild.remove();
  // Showing it anew lifts it above any dialog that has opened since.
  tray.togglePopover(false);
  tray.showPopover();
  setTimeout(() => item.remove(), SHOWN_MS[kind]);
}

export function toastError(error) {
  if (error.name !== "AbortError") toast(error.message, { kind: "error" });
}
