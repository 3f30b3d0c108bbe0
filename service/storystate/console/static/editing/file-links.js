import { CONFIG, INSTRUCTIONS } from "../characters/project.js";
import { link } from "../lib/location.js";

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
