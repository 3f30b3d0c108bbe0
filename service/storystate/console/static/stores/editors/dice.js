import { h } from "../../lib/dom.js";
import { moment } from "../../lib/format.js";
import { asText } from "../../lib/json.js";
import { collection } from "../collection.js";
import { nameCell, textCell } from "./parts.js";

export const summary = ({ store }) =>
  store.history.map(({ query, total }) => [query, h("strong", asText(total))]).reverse();

/** The oldest roll makes way for each new one, which is no news. */
export const changed = (_part, { after }) => (after ? [{ path: [after.query], after: after.total }] : []);

export function editor(store) {
  return collection(store, {
    path: ["history"],
    noun: "roll",
    latestFirst: true,
    cells: (_index, { time, query, rolls, total }) => [
      nameCell(query),
      h("span.amount", asText(total)),
      textCell(null, rolls.map(asText).join(", ")),
      h("small", moment(time)),
    ],
  });
}
