import { CONFIG, INSTRUCTIONS } from "../characters/project.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/location.js";
import { notice } from "../ui/display.js";

const TAB_BY_PREFIX = [
  [CONFIG, "config"],
  [INSTRUCTIONS, "instructions"],
  ["agents/lib/", "libraries"],
  ["agents/", "agents"],
  ["", "data"],
];

/** The address at which a file is edited. */
export function linkToFile(project, path) {
  const [, tab] = TAB_BY_PREFIX.find(([prefix]) => path.startsWith(prefix));
  return link("characters", project.id, tab, path);
}

export function fileNotice(project, kind, path, text) {
  return notice(kind, text, h("a.button", { href: linkToFile(project, path) }, "Open the file"));
}

export const faultNotice = (project, { path, message }) => fileNotice(project, "error", path, `${path}: ${message}`);
