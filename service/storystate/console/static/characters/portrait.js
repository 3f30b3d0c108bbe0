import { h } from "../lib/dom.js";
import { displayName } from "./project.js";

/** The character's initial, on a colour that its id decides. */
export function portrait(view) {
  const [{ segment: initial }] = new Intl.Segmenter().segment(displayName(view));
  const element = h("span.portrait", { "aria-hidden": "true" }, initial.toUpperCase());
  const hue = [...view.id].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  element.style.setProperty("--hue", hue);
  return element;
}
