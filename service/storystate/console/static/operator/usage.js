import { getAll } from "../lib/api.js";
import { csv } from "../lib/csv.js";
import { fill, h } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { link } from "../lib/location.js";
import { button } from "../ui/buttons.js";
import { table } from "../ui/display.js";
import { download } from "../ui/files.js";
import { field, select } from "../ui/forms.js";
import { keepFresh } from "../ui/freshness.js";
import { timeChart } from "../ui/time-chart.js";
import { editUserLimits } from "./user-limits.js";

const DAY_MS = 86_400_000;
const MOST_SHOWN = 200;
const COUNTS = ["replies", "prompt_tokens", "completion_tokens", "estimated_tokens"];
const PERIODS = [7, 30, 90].map((days) => [days, `The last ${days} days`]);
const GROUPINGS = ["user", "character", "model", "day"].map((name) => [name, words(name)]);
const LINES = [
  { label: "Prompt tokens", color: "accent" },
  { label: "Completion tokens", color: "amber", dash: [6, 4] },
];

const tokens = (row) => row.prompt_tokens + row.completion_tokens;

export const ownUsagePage = (signal) => usagePage(signal);

/** Only the operator names a tenant. */
export async function usagePage(signal, tenant) {
  const period = select("period", PERIODS, { value: 30, onchange: () => refresh() });
  const grouping = select("by", GROUPINGS, { onchange: () => chartOnly(null) });
  const chart = await timeChart(signal, "Tokens a day", LINES, "days");
  const [heading, list] = [h("div.row"), h("div.stack")];
  /** The user, character or model that the chart is about, or null for the whole tenant. */
  let subject = null;
  let shown;

  async function read() {
    const [by, only, days] = [grouping.value, subject, lastDays(Number(period.value))];
    const load = async (query) => (await getAll("/usage", "rows", { tenant, from: days[0], ...query })).rows;
    const [rows, daily] = await Promise.all([load({ by }), load({ by: "day", ...(only && { [by]: only }) })]);
    rows.sort((a, b) => (by === "day" ? b.key.localeCompare(a.key) : tokens(b) - tokens(a)));
    shown = { by, rows, days };
    const used = new Map(daily.map((row) => [row.key, row]));
    const point = (day, row) => [Date.parse(day) / 1000, row?.prompt_tokens ?? 0, row?.completion_tokens ?? 0];
    chart.show(days.map((day) => point(day, used.get(day))));
    const title = h("h2.grow", only ? `Tokens a day: ${only}` : "Tokens a day");
    fill(heading, title, only && button("Show all", () => chartOnly(null)));
    fill(list, rows.length ? breakdown(by, rows) : h("p.muted", "No model was used in these days."));
  }

  function chartOnly(key) {
    subject = key;
    return refresh();
  }

  function breakdown(by, rows) {
    const action = (label, key, act) =>
      button(label, () => act(key), { "aria-label": `${label} of ${key}`, "data-focus": `${label} ${key}` });
    const showChart = (key) => chartOnly(key).then(() => heading.scrollIntoView({ block: "nearest" }));
    const showLimits = (user) => editUserLimits(tenant, user);
    const row = ({ key, ...counts }) => [
      key,
      ...COUNTS.map((name) => number(counts[name])),
      by !== "day" && h("div.row", action("Chart", key, showChart), by === "user" && action("Limits", key, showLimits)),
    ];
    return [
      table([by, ...COUNTS, ""].map(words), rows.slice(0, MOST_SHOWN).map(row)),
      rows.length > MOST_SHOWN && h("small", `These used the most. The CSV has all ${count(rows.length, by)}.`),
      h("small", "Estimated tokens are the part of both that the provider did not report."),
    ];
  }

  function save() {
    const { by, rows, days } = shown;
    const file = csv([[by, ...COUNTS], ...rows.map((row) => [row.key, ...COUNTS.map((name) => row[name])])]);
    return download(`${tenant ? `${tenant}-` : ""}usage-by-${by}-${days[0]}-to-${days.at(-1)}.csv`, new Response(file));
  }

  await read();
  const { refresh, staleness } = keepFresh(signal, read);
  return h(
    "main.page",
    h(
      "header",
      h(
        "div.grow",
        h("h1", tenant ? ["Usage of ", h("a", { href: link("tenants", tenant) }, tenant)] : "Usage"),
        h("p.muted", "Replies and model tokens. Days begin at midnight UTC."),
      ),
      button("A user's limits…", () => editUserLimits(tenant), { symbol: "sliders" }),
      button("Download CSV", save, { symbol: "download" }),
    ),
    staleness,
    h("div.fields", field("Period", period), field("By", grouping)),
    h("section.card.stack", heading, chart.element),
    h("section.card", list),
  );
}

/** As 2031-01-31, oldest first. */
function lastDays(length) {
  return Array.from({ length }, (_, day) =>
    new Date(Date.now() - (length - 1 - day) * DAY_MS).toISOString().slice(0, 10),
  );
}
