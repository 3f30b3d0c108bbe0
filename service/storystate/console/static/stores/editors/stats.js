import { h } from "../../lib/dom.js";
import { count, moment } from "../../lib/format.js";
import { approximate, asText, parseNumber } from "../../lib/json.js";
import { chart } from "../../ui/chart.js";
import { badge, table } from "../../ui/display.js";
import { collection } from "../collection.js";
import { isSameName, lineField, nameCell, nameField } from "./parts.js";

const MOST_CHARTED = 500;
const MOST_LISTED = 100;

export const summary = ({ store }) =>
  Object.entries(store.stats).map(([name, { value }]) => [name, h("strong", asText(value))]);

/** The history would only say the same again. */
export const changed = (part, { path, before, after }) =>
  part === "stats" ? [{ path, before: before?.value, after: after?.value }] : [];

export function editor(store) {
  let indexed, byName;
  const changesOf = (name) => {
    const history = store.at(["history"]);
    if (history !== indexed) [indexed, byName] = [history, Map.groupBy(history, (change) => change.name.toLowerCase())];
    return byName.get(name.toLowerCase()) ?? [];
  };
  return collection(store, {
    path: ["stats"],
    noun: "stat",
    cells: (name, { value }) => [nameCell(name), h("span.amount", asText(value)), trend(name, changesOf(name))],
    detail: (name) => history(name, changesOf(name)),
    fields: (name, stat) => [
      nameField("Name", name),
      lineField("Value", "value", asText(stat?.value), { required: true }),
    ],
    read: ({ name, value }) => ({ key: name, value: { value: parseNumber(value, "The value") } }),
    renamed(from, to) {
      const follow = (change) => (isSameName(change.name, from) ? { ...change, name: to } : change);
      // The service counts a new value from the last that the history has under the name.
      const value = store.at(["stats", from, "value"]);
      const time = new Date().toISOString().replace(/\.\d+/, "");
      const renaming = { time, name: to, delta: 0, value, reason: `renamed from ${from}` };
      return [{ op: "replace", path: ["history"], value: [...store.at(["history"]).map(follow), renaming] }];
    },
  });
}

function trend(name, changes) {
  const last = changes.at(-1);
  const latest = h("div.text.row", last && [deltaBadge(last), h("small.clipped.grow", last.reason)]);
  return [latest, last && chart(valuesOver(changes), `Trend of ${name}`, { stepped: true })];
}

function history(name, changes) {
  if (changes.length === 0) return h("p.muted", `${name} has not changed yet.`);
  const row = (change) => [moment(change.time), deltaBadge(change), asText(change.value), change.reason];
  return [
    chart(valuesOver(changes), `Chart of ${name} over ${count(changes.length, "change")}`, {
      stepped: true,
      axis: true,
    }),
    table(["When", "Change", "Value", "Reason"], changes.slice(-MOST_LISTED).reverse().map(row), { stacked: false }),
    changes.length > MOST_LISTED && h("small", `The latest ${MOST_LISTED} of ${count(changes.length, "change")}.`),
  ];
}

function valuesOver(changes) {
  const charted = changes.slice(-MOST_CHARTED);
  const values = charted.map(({ value }) => approximate(value));
  // A stat that began at zero was only being created.
  const before = values[0] - approximate(charted[0].delta);
  return before === 0 ? values : [before, ...values];
}

function deltaBadge({ delta }) {
  return approximate(delta) < 0 ? badge(asText(delta), "error") : badge(`+${asText(delta)}`, "good");
}
