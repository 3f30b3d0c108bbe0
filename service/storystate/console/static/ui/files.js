import { h } from "../lib/dom.js";
import { toastError } from "./toasts.js";

/** The files that the user picks, or none. */
export function pickFiles(accept) {
  return new Promise((resolve) => {
    const done = () => resolve([...picker.files]);
    const picker = h("input", { type: "file", accept, multiple: true, onchange: done, oncancel: done });
    picker.click();
  });
}

export function acceptDrops(element, hint, receive) {
  element.dataset.dropHint = hint;
  element.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element.classList.add("dropping");
  });
  element.addEventListener("dragleave", (event) => {
    if (!element.contains(event.relatedTarget)) element.classList.remove("dropping");
  });
  element.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length === 0) return;
    event.preventDefault();
    element.classList.remove("dropping");
    receive([...event.dataTransfer.files]).catch(toastError);
  });
  return element;
}

export async function download(name, response) {
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
