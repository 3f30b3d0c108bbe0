import { Buffer, forgetBuffers } from "../editing/buffers.js";
import { difference } from "../editing/difference.js";
import { filePath, get, getAll, post, remove, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { button, iconButton } from "../ui/buttons.js";
import { ask, confirmLoss, confirmUnsaved, openDialog } from "../ui/dialogs.js";
import { badge, empty, table } from "../ui/display.js";
import { field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";

export async function versionsTab(project) {
  const route = `${project.route}/versions`;
  const list = h("div");

  async function render() {
    const { versions } = await getAll(route, "versions");
    const none = empty("stack", "Nothing is published", "Until then, every conversation plays your latest save.");
    fill(list, versions.length ? table(["Version", "Note", "Published", ""], versions.toReversed().map(row)) : none);
  }

  function row({ version, note, created }) {
    const named = (action) => ({ "aria-label": `${action} version ${version}`, "data-focus": `${action} ${version}` });
    const actions = h(
      "div.row",
      button("Compare", () => compare(project, version), named("Compare")),
      button("Restore", () => restore(version), named("Restore")),
      iconButton("trash", `Delete version ${version}`, () => discard(version)),
    );
    return [version, note ?? "", moment(created), actions];
  }

  async function publish() {
    const consequence = "The version will not have them.";
    if (!(await confirmUnsaved("Publish anyway", { owner: project.id, consequence }))) return;
    const note = field("Note", input("note", { maxlength: 1000 }), "What has changed, for your own records.");
    if (await ask("Publish a version", note, "Publish", ({ note }) => post(route, { note: note || null })))
      await render();
  }

  async function restore(version) {
    if (!(await confirmUnsaved("Restore anyway", { owner: project.id }))) return;
    const fields = [
      h("p", `The working copy is replaced with the files of version ${version}.`),
      h("label.check", h("input", { type: "checkbox", name: "keep" }), "Publish the working copy first, to keep it"),
      h("small", "If you do, it becomes the latest version, which players' new conversations get."),
    ];
    const submit = async ({ keep }) => {
      if (keep) await post(route, { note: `Before restoring version ${version}` });
      await post(`${route}/${version}/restore`);
      forgetBuffers(project);
      toast(`Restored version ${version}.`);
    };
    await ask(`Restore version ${version}?`, fields, "Restore", submit, { danger: true });
    await Promise.all([project.refresh(), render()]);
  }

  async function discard(version) {
    const submit = () => remove(`${route}/${version}`);
    if (await confirmLoss(`Delete version ${version}?`, "It is deleted for good.", "Delete", submit)) await render();
  }

  await render();
  const purpose = "Players' new conversations get the latest version, and your later edits do not reach them.";
  return h(
    "section.page",
    h(
      "header",
      h("div.grow", h("h2", "Published versions"), h("p.muted", purpose)),
      button("Publish…", publish, { kind: "primary" }),
    ),
    list,
  );
}

async function compare(project, version) {
  const route = `${project.route}/versions/${version}`;
  const [{ character }] = await Promise.all([get(route), project.refresh()]);
  const published = {
    paths: character.files.map(({ path }) => path),
    read: (path) => send("GET", `${route}/files/${filePath(path)}`),
  };
  const changes = [];
  for (const path of new Set([...published.paths, ...project.paths].sort())) {
    const [old, fresh] = await Promise.all([published, project].map((files) => new Buffer(path).load(files)));
    if (old.etag !== fresh.etag) changes.push(change(old, fresh));
  }
  const content = h("div.stack", changes.length ? changes : h("p", "The working copy is the same."));
  openDialog(`Changes since version ${version}`, content, { kind: "wide" });
}

function change(old, fresh) {
  const obstacle = old.obstacle ?? fresh.obstacle;
  return h(
    "section.stack",
    h("div.row", h("h3.mono", old.path), badge(old.etag ? (fresh.etag ? "Changed" : "Deleted") : "Added")),
    obstacle ? h("small", `Not compared. ${obstacle}`) : difference(old.text, fresh.text),
  );
}
