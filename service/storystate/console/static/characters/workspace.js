import { agentsTab, librariesTab } from "../editing/agents.js";
import { forgetBuffers, unsavedBuffers } from "../editing/buffers.js";
import { acknowledge } from "../editing/config/edits.js";
import { configTab } from "../editing/config/tab.js";
import { dataTab } from "../editing/data.js";
import { faultNotice, fileNotice } from "../editing/file-links.js";
import { instructionsTab } from "../editing/instructions.js";
import { loreTab } from "../editing/lore/tab.js";
import { remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, link, showAgain } from "../lib/location.js";
import { unsavedWork } from "../lib/unsaved.js";
import { playtestTab } from "../playtest/view.js";
import { button, iconButton } from "../ui/buttons.js";
import { confirmLoss } from "../ui/dialogs.js";
import { notice, tabs } from "../ui/display.js";
import { cardTab } from "./card.js";
import { portrait } from "./portrait.js";
import { CONFIG, Project } from "./project.js";
import { exportCharacter } from "./transfer.js";
import { versionsTab } from "./versions.js";

const TABS = {
  playtest: ["Playtest", playtestTab],
  card: ["Card", cardTab],
  config: ["Config", configTab],
  instructions: ["Instructions", instructionsTab],
  lore: ["Lore", loreTab],
  agents: ["Agents", agentsTab],
  data: ["Data", dataTab],
  versions: ["Versions", versionsTab],
};
const UNVERIFIED = "This character has unverified agent code. Play it only if you trust its author.";

export async function workspace(signal, id, tabName = "playtest", subject = undefined) {
  const project = await Project.open(id);
  const current = tabName === "libraries" ? "agents" : Object.hasOwn(TABS, tabName) ? tabName : "playtest";
  const header = h("header");
  const banners = h("div.banners");

  function render() {
    document.title = `${project.name} · StoryState`;
    const links = Object.entries(TABS).map(([name, [label]]) => [
      label,
      link("characters", id, name),
      name === current,
    ]);
    fill(
      header,
      portrait(project.view),
      h("h1.clipped", { title: project.name }, project.name),
      tabs("Character", links),
      iconButton("download", "Export", () => exportCharacter(project)),
      iconButton("trash", "Delete character", () => deleteCharacter(project)),
    );
    fill(
      banners,
      project.view.unverified && unverifiedBanner(project, subject),
      current === "playtest" && [errorBanner(project), unsavedBanner(project)],
    );
  }

  render();
  project.addEventListener("change", render, { signal });
  const tab = tabName === "libraries" ? librariesTab : TABS[current][1];
  return h("main.workspace", header, banners, await tab(project, signal, subject));
}

function unverifiedBanner(project, subject) {
  const dismiss = async () => {
    await acknowledge(project);
    // The acknowledgement is kept in that file.
    if (subject === CONFIG) showAgain();
  };
  return notice("warning", UNVERIFIED, button("Dismiss", dismiss));
}

function errorBanner(project) {
  const error = project.view.diagnostics.find(({ severity }) => severity === "error");
  return error && faultNotice(project, error);
}

function unsavedBanner(project) {
  const paths = unsavedBuffers(project).map(({ path }) => path);
  if (paths.length === 0) return null;
  const text = `The playtest does not have your unsaved changes to ${paths.join(", ")}.`;
  return fileNotice(project, "warning", paths[0], text);
}

function deleteCharacter(project) {
  const unsaved = unsavedWork({ owner: project.id }).join(", ");
  const consequence = [
    "Its files, its conversations and everything that it remembers of its users are deleted for good.",
    unsaved && ` So are your unsaved changes to ${unsaved}.`,
  ];
  return confirmLoss(`Delete ${project.name}?`, consequence, "Delete", async () => {
    await remove(project.route);
    forgetBuffers(project);
    // A form that is off the page no longer counts as unsaved.
    document.querySelector(".workspace").remove();
    go("characters");
  });
}
