import { filePath, getAll, getExact, path, post, remove, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, words } from "../lib/format.js";
import { asText, pretty } from "../lib/json.js";
import { coalesced } from "../lib/pacing.js";
import { button, submitButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialogs.js";
import { badge, notice } from "../ui/display.js";
import { download } from "../ui/files.js";
import { form, input } from "../ui/forms.js";
import { toastError } from "../ui/toasts.js";

const TONES = { waiting: "warning", succeeded: "good", failed: "error" };
const MOST_EVENTS = 300;
const MOST_PREVIEWED = 200_000;

/** One run: its status, events, input box, variables and files. */
export function runView(conversation, id) {
  const route = conversation.route + path`/runs/${id}`;
  const [status, list, prompt, rest] = [
    h("div.stack"),
    h("ol.run-events.card", { "aria-label": "Events" }),
    h("p.prose"),
    h("div.stack"),
  ];
  let events = [];
  let run;

  const box = input("text", { "aria-label": "Your answer", placeholder: "Your answer" });
  const answer = async ({ text }) => {
    await post(`${route}/input`, { text, seq: run.seq });
    box.value = "";
    refresh().catch(toastError);
  };
  const inputForm = form(answer, [prompt, box], submitButton("Answer"));

  const refresh = coalesced(async () => {
    run = await getExact(route);
    const filesRoute = conversation.route + path`/files/${run.agent}`;
    const [news, { files }] = await Promise.all([
      getAll(`${route}/events`, "events", { after: events.at(-1)?.seq }),
      getAll(filesRoute, "files"),
    ]);
    events = events.concat(news.events);
    const cancel =
      ["running", "waiting"].includes(run.status) &&
      button("Cancel run", () => remove(route).then(refresh), { kind: "quiet", "data-focus": "cancel" });
    fill(
      status,
      h("div.row", badge(words(run.status), TONES[run.status]), h("span.grow"), cancel),
      run.error && notice("error", run.error),
    );
    const leftOut = events.length - MOST_EVENTS;
    fill(
      list,
      leftOut > 0 && h("li", h("small", count(leftOut, "earlier event"))),
      events.slice(-MOST_EVENTS).map(eventRow),
    );
    list.hidden = events.length === 0;
    if (news.events.length) requestAnimationFrame(() => (list.scrollTop = list.scrollHeight));
    fill(prompt, run.prompt).hidden = !run.prompt;
    inputForm.hidden = run.status !== "waiting";
    fill(
      rest,
      files.length > 0 && [
        h("h4", `Files of ${run.agent}`),
        h(
          "ul.file-list",
          files.map((file) => fileRow(filesRoute, file)),
        ),
      ],
      Object.keys(run.vars).length > 0 && [h("h4", "Variables"), h("pre.block", pretty(run.vars))],
    );
  });

  return { id, refresh, element: h("div.stack", status, list, inputForm, rest) };
}

function eventRow({ seq: _seq, time, type, ...event }) {
  const describe = {
    log: () => event.message,
    user_message: () => event.text,
    store: () => `${event.op} ${event.path ?? ""}${event.error ? `: ${event.error}` : ""}`,
    tool_call: () => `${event.name} ${asText(event.args)}${event.result == null ? "" : ` → ${asText(event.result)}`}`,
  }[type];
  const label = { user_message: "you", tool_call: "tool", store: "file" }[type] ?? type;
  return h(
    "li",
    { class: event.ok === false ? "failed" : type, title: time },
    h("small", label),
    h("span.prose", describe?.() ?? asText(event)),
  );
}

function fileRow(filesRoute, file) {
  const preview = async () => {
    const response = await send("GET", `${filesRoute}/${filePath(file.path)}`);
    const text = await response.clone().text();
    const save = button("Download", () => download(file.path.split("/").at(-1), response.clone()), {
      symbol: "download",
    });
    const cut =
      text.length > MOST_PREVIEWED && notice("info", "This is the beginning. Download the file to read all of it.");
    openDialog(file.path, h("div.stack", cut, h("pre.block", text.slice(0, MOST_PREVIEWED)), h("div.actions", save)), {
      kind: "wide",
    });
  };
  return h(
    "li",
    button([h("span.clipped.grow", file.path), h("small", bytes(file.size))], preview, {
      kind: "quiet",
      "data-focus": `file ${file.path}`,
    }),
  );
}
