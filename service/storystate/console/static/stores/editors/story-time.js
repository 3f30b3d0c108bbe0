import { h } from "../../lib/dom.js";
import { approximate, asText, parseNumber } from "../../lib/json.js";
import { badge } from "../../ui/display.js";
import { choice, field, input, select } from "../../ui/forms.js";
import { collection } from "../collection.js";
import { singleValue } from "../single-value.js";
import { freeId, lineField, live, nameCell, textCell } from "./parts.js";
import { previewDeletedRecords } from "./story-preview.js";

const DEFAULT_TIME = "09:00";
const KINDS = {
  advance: { symbol: "⏩", name: "Advance", shown: ({ minutes }) => `${asText(minutes)} min` },
  keyframe: { symbol: "📌", name: "Keyframe", shown: ({ date }) => date.replace("T", " ") },
  label: { symbol: "🏷", name: "Label", shown: ({ label }) => label },
};

export function summary({ store, view }) {
  const countdowns = Object.entries(store.events).map(([id, { description }]) => [
    description,
    view.events[id].remaining,
  ]);
  return [[null, view.pinned ? view.date : "The clock has not started."], ...countdowns];
}

export function changed(part, { before, after }) {
  const told = (record) => record && `${KINDS[record.kind].name} ${KINDS[record.kind].shown(record)}`;
  return part === "log" ? [{ path: ["time"], before: told(before), after: told(after) }] : null;
}

export function defaultQuestion({ view }) {
  return [
    h("p", "Where should they begin? Either way the time log is empty, and events keep the time that they have left."),
    choice("begin", "start", "At the story start", view.start, { checked: true }),
    choice("begin", "now", "At the current moment", view.date),
  ];
}

export function editor(store) {
  previewDeletedRecords(store);
  const now = live(store, h("p.story-date"), () => [
    store.view.date,
    " ",
    store.view.manual && badge("Manual calendar"),
  ]);
  return [now, storyStart(store), timeLog(store), events(store), firedEvents(store)];
}

function storyStart(store) {
  const fields = () => [
    instantFields(store.at(["start"])),
    lineField("Name in the world's own calendar", "label", store.at(["start_label"]) ?? "", {
      placeholder: "Optional",
    }),
    store.at(["log"]).length > 0 &&
      h(
        "div.choices.whole-row",
        choice("log", "keep", "Keep the log", "It is replayed from the new start.", { checked: true }),
        choice("log", "clear", "Clear the log", "The story is back at its start."),
      ),
  ];
  const plan = (values) => [
    { op: "replace", path: ["start"], value: instantOf(values, store.at(["start"])) },
    { op: "add", path: ["start_label"], value: values.label.trim() || null },
    ...(values.log === "clear" ? [{ op: "replace", path: ["log"], value: [] }] : []),
  ];
  const shown = () =>
    store.snapshot.view.pinned
      ? store.snapshot.view.start
      : h("span.muted", "Not set. The clock will start from the present.");
  const alsoReplaces = ({ log }) => [["start_label"], ...(log === "clear" ? [["log"]] : [])];
  return singleValue(store, { path: ["start"], label: "Story start", shown, fields, plan, alsoReplaces });
}

function timeLog(store) {
  return collection(store, {
    path: ["log"],
    title: "Time log",
    noun: "record",
    openAtEnd: true,
    cells(index, record) {
      const { symbol, name, shown } = KINDS[record.kind];
      const mark = h("span", { role: "img", "aria-label": name, title: name }, symbol);
      return [nameCell(mark, " ", shown(record)), textCell(record.note), h("small.when", store.view.log[index].date)];
    },
    fields: (_index, record) => recordFields(record ?? { kind: "advance" }, store.view.now),
    read({ kind, note, ...values }, before) {
      if (kind === "advance") return { value: { kind, note, minutes: parseNumber(values.minutes, "Minutes") } };
      if (kind === "label") return { value: { kind, note, label: values.label } };
      return { value: { kind, note, date: instantOf(values, before?.date) } };
    },
  });
}

function recordFields(record, now) {
  const groups = {
    advance: h("fieldset", lineField("Minutes", "minutes", asText(record.minutes), { required: true })),
    keyframe: h("fieldset", instantFields(record.date ?? now)),
    label: h("fieldset", lineField("Label", "label", record.label, { required: true })),
  };
  const showFor = (kind) => {
    for (const [name, group] of Object.entries(groups)) group.disabled = group.hidden = name !== kind;
  };
  showFor(record.kind);
  const options = Object.entries(KINDS).map(([kind, { name }]) => [kind, name]);
  const kind = select("kind", options, { value: record.kind, onchange: () => showFor(kind.value) });
  return [field("Kind", kind), Object.values(groups), lineField("Note", "note", record.note)];
}

function events(store) {
  return collection(store, {
    path: ["events"],
    title: "Coming events",
    noun: "event",
    cells(id, { description }) {
      const { remaining, remaining_minutes: minutes, date } = store.view.events[id];
      return [
        textCell(description),
        badge(remaining, approximate(minutes) <= 10 ? "warning" : "good"),
        h("small.when", date),
      ];
    },
    fields(id, event) {
      // An edit is saved at once, so its minutes count from a clock that still has the records to be deleted.
      const { view } = store.snapshot;
      const minutes = id === undefined ? "" : asText(view.events[id].remaining_minutes);
      return [
        lineField("Description", "description", event?.description, { required: true }),
        lineField(`Minutes from ${store.foreseen ? view.date : "now"}`, "minutes", minutes, { required: true }),
        input("shownMinutes", { type: "hidden", value: minutes }),
      ];
    },
    read({ description, minutes, shownMinutes }, before) {
      if (before && minutes === shownMinutes) return { value: { ...before, description } };
      const key = before ? undefined : freeId(description, store.at(["events"]));
      return { key, value: { description, minutes: parseNumber(minutes, "Minutes") } };
    },
  });
}

function firedEvents(store) {
  const cells = (_index, { description, at }) => [textCell(description), h("small.when", at.replace("T", " "))];
  return collection(store, { path: ["fired"], title: "Past events", noun: "past event", latestFirst: true, cells });
}

/** Two required fields, so that a date is never half chosen and the time has a default. */
function instantFields(instant) {
  const [date = "", time = DEFAULT_TIME] = instant?.split("T") ?? [];
  return [
    lineField("Date", "date", date, { type: "date", required: true, min: "0001-01-01", max: "9999-12-31" }),
    lineField("Time", "time", time.slice(0, 5), { type: "time", required: true }),
  ];
}

/** The picker has no seconds, so an instant that it leaves unchanged keeps its own. */
const instantOf = ({ date, time }, before) => (before?.startsWith(`${date}T${time}`) ? before : `${date}T${time}`);
