// Building the page. Text only ever becomes text nodes, so nothing that a user, a card or a model wrote is markup.

import { wordsFor } from "./api.js";

/** `h("p.note", {title: "…"}, "text", child)`. Children that are false or missing are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export function iconButton(icon, label, onclick, properties) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#${icon}`);
  svg.append(use);
  return h("button.icon", { type: "button", ariaLabel: label, title: label, onclick, ...properties }, svg);
}

/** Nodes for text with `*emphasis*` and `**strong**`. The styles keep its line breaks. */
export function prose(text) {
  return text.split(/(\*\*[^*\s][^*\n]*\*\*|\*[^*\s][^*\n]*\*)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    return piece.startsWith("**") ? h("strong", {}, piece.slice(2, -2)) : h("em", {}, piece.slice(1, -1));
  });
}

/** Replaces a list's items, and gives the keyboard's focus to the control that has the name of the one that had it. */
export function redraw(parent, children) {
  const name = parent.contains(document.activeElement) && document.activeElement.name;
  parent.replaceChildren(...children.filter(Boolean));
  if (name) parent.querySelector(`[name="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
}

export const field = (label, tag, properties) => h("label", {}, label, h(tag, properties));

/** A form in a dialog. Each action gets the fields; if it fails, the dialog stays, with what was typed. */
export function ask(title, content, actions, cover) {
  const notice = h("p.notice", { role: "alert" });
  const buttons = Object.keys(actions).map((label, index) => h(index ? "button" : "button.primary", {}, label));
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", {}, h("h2", {}, title), content, notice, h("footer", {}, buttons, cancel));
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, cover, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await actions[event.submitter.textContent](Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      notice.textContent = wordsFor(error);
    }
    form.ariaBusy = null;
  };
  document.body.append(dialog);
  dialog.showModal();
}
