import { forgetBuffers } from "../editing/buffers.js";
import { getAll, remove, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { button, iconButton } from "../ui/buttons.js";
import { ask, confirmLoss, confirmUnsaved } from "../ui/dialogs.js";
import { empty, table } from "../ui/display.js";
import { checkbox, field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { compare } from "./comparing.js";
import { Project } from "./project.js";

export async function versionsTab(project) {
  const route = `${project.route}/versions`;
  const list = h("div");
  let versions;

  async function render() {
    ({ versions } = await getAll(route, "versions"));
    const none = empty("stack", "Nothing is published", "Until then, every conversation plays your latest save.");
    fill(list, versions.length ? table(["Version", "Note", "Published", ""], versions.toReversed().map(row)) : none);
  }

  function row({ version, note, created }) {
    const named = (action) => ({ "aria-label": `${action} version ${version}`, "data-focus": `${action} ${version}` });
    const actions = h(
      "div.row",
      button("Compare", () => compare(project, versions, version), named("Compare")),
      button("Restore", () => restore(version), named("Restore")),
      iconButton("trash", `Delete version ${version}`, () => discard(version)),
    );
    return [version, note ?? "", moment(created), actions];
  }

  /** Posts if the working copy is still as this page has read it, and otherwise asks first. */
  async function unlessStale(path, json, action, consequence) {
    try {
      await request("POST", path, { json, headers: { "If-Match": project.etag } });
    } catch (error) {
      if (error.status !== 412) throw error;
      const { etag } = await Project.open(project.id);
      const text = `The character was saved elsewhere after you opened this page. ${consequence}`;
      if (!(await confirmLoss("There is a newer save", text, `${action} anyway`)))
        throw new Error("Nothing was changed. Compare shows what is saved now.");
      project.etag = etag;
      await unlessStale(path, json, action, consequence);
    }
  }

  async function publish() {
    const consequence = "The version will not have them.";
    if (!(await confirmUnsaved("Publish anyway", { owner: project.id, consequence }))) return;
    const note = field("Note", input("note", { maxlength: 1000 }), "What has changed, for your own records.");
    await ask("Publish a version", note, "Publish", async ({ note }) => {
      await unlessStale(route, { note: note || null }, "Publish", "The version will have that save.");
      await render();
    });
  }

  async function restore(version) {
    if (!(await confirmUnsaved("Restore anyway", { owner: project.id }))) return;
    const hint = "It then becomes the latest version, which players' new conversations get.";
    const fields = [
      h("p", `The working copy is replaced with the files of version ${version}.`),
      checkbox("keep", "Publish the working copy first, to keep it", hint),
    ];
    const submit = async ({ keep }) => {
      const note = `Before restoring version ${version}`;
      if (keep) await unlessStale(route, { note }, "Restore", "That save is published first.").then(render);
      await unlessStale(`${route}/${version}/restore`, undefined, "Restore", "That save will be lost.");
      forgetBuffers(project);
      await project.refresh();
      toast(`Restored version ${version}.`);
    };
    await ask(`Restore version ${version}?`, fields, "Restore", submit, { danger: true });
  }

  function discard(version) {
    const submit = () => remove(`${route}/${version}`).then(render);
    return confirmLoss(`Delete version ${version}?`, "It is deleted for good.", "Delete", submit);
  }

  await render();
  const purpose = "Players' new conversations get the latest version, and your later edits do not reach them.";
  return h(
    "section.page.narrow",
    h(
      "header",
      h("div.grow", h("h2", "Published versions"), h("p.muted", purpose)),
      button("Publish…", publish, { kind: "primary" }),
    ),
    list,
  );
}
