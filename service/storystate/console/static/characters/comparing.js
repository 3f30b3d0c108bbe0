import { Buffer } from "../editing/buffers.js";
import { difference } from "../editing/difference.js";
import { filePath, get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { coalesced } from "../lib/pacing.js";
import { openDialog } from "../ui/dialogs.js";
import { badge, notice } from "../ui/display.js";
import { field, select } from "../ui/forms.js";

const WORKING_COPY = "";

/** Shows the changes between any two of the `versions` and the working copy, at first those since `version`. */
export async function compare(project, versions, version) {
  const published = versions.map(({ version, note }) => [version, `Version ${version}${note ? `: ${note}` : ""}`]);
  const options = [[WORKING_COPY, "The working copy"], ...published.toReversed()];
  const changes = h("div.stack", { "aria-live": "polite" });
  const render = coalesced(async () => {
    const found = await changesBetween(project, from.value, to.value).catch((error) => [
      notice("error", error.message),
    ]);
    fill(changes, found.length ? found : h("p", "They are the same."));
  });
  const from = select("from", options, { value: version, onchange: render });
  const to = select("to", options, { value: WORKING_COPY, onchange: render });
  await render();
  const content = h("div.stack", h("div.fields", field("From", from), field("To", to)), changes);
  openDialog("Compare versions", content, { kind: "wide" });
}

async function changesBetween(project, ...versions) {
  const sides = await Promise.all(versions.map((version) => filesOf(project, version)));
  const changes = [];
  for (const path of new Set(sides.flatMap(({ paths }) => paths).sort())) {
    const [old, fresh] = await Promise.all(sides.map((files) => new Buffer(path).load(files)));
    if (old.etag !== fresh.etag) changes.push(change(old, fresh));
  }
  return changes;
}

/** As much of a project as a buffer needs to load. */
async function filesOf(project, version) {
  if (version === WORKING_COPY) return project.refresh().then(() => project);
  const route = `${project.route}/versions/${version}`;
  const { character } = await get(route);
  return {
    paths: character.files.map(({ path }) => path),
    read: (path) => send("GET", `${route}/files/${filePath(path)}`),
  };
}

function change(old, fresh) {
  const obstacle = old.obstacle ?? fresh.obstacle;
  return h(
    "section.stack",
    h("div.row", h("h3.mono", old.path), badge(old.etag ? (fresh.etag ? "Changed" : "Deleted") : "Added")),
    obstacle ? h("small", `Not compared. ${obstacle}`) : difference(old.text, fresh.text),
  );
}
