import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { table } from "./display.js";

const LIBRARY = "/console/uplot";
const NOT_INSTALLED =
  "There is no chart, because this service was built without reaching npm's registry. Its operator can run " +
  "“python -m storystate.console.install_charts” where it is installed, and restart it.";
const HEIGHT = 220;
const DAY = 86_400;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const WHOLE_STEPS = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

const SCALES = {
  seconds: { format: { timeStyle: "medium" }, tick: { hour: "numeric", minute: "2-digit" }, steps: [60, 120, 300] },
  days: {
    format: { dateStyle: "medium", timeZone: "UTC" },
    tick: { month: "short", day: "numeric", timeZone: "UTC" },
    steps: [1, 2, 7, 14, 30].map((days) => days * DAY),
  },
};

let loading;

/** uPlot, or null if it is not installed. */
function library() {
  loading ??= import(`${LIBRARY}/uPlot.esm.js`).then(
    ({ default: uPlot }) => {
      document.head.append(h("link", { rel: "stylesheet", href: `${LIBRARY}/uPlot.min.css` }));
      return uPlot;
    },
    () => null,
  );
  return loading;
}

/**
 * Counts over time, drawn and as a table. `lines` are { label, color }, with the name of a colour in base.css, and
 * `scale` is "seconds" or "days". `show` takes rows of a Unix time and a count for each line. Null leaves a gap.
 */
export async function timeChart(signal, title, lines, scale) {
  const uPlot = await library();
  const { format, tick, steps } = SCALES[scale];
  const when = (style) => (time) => (time === null ? "–" : new Date(time * 1000).toLocaleString(undefined, style));
  const amount = (value) => (value === null ? "not measured" : number(value));
  const drawing = h("div.plot", { role: "img", "aria-label": title, tabindex: 0, onkeydown: moveCursor });
  const figures = h("div");
  const element = h(
    "div.stack.time-chart",
    uPlot ? drawing : h("small", NOT_INSTALLED),
    h("details", h("summary", h("small", `${title}, as a table`)), figures),
  );

  // A canvas knows no CSS variables, so the browser resolves each on the element.
  const color = (name) => () => {
    drawing.style.outlineColor = `var(--${name})`;
    return getComputedStyle(drawing).outlineColor || "gray";
  };
  const axis = { stroke: color("muted"), grid: { stroke: color("line"), width: 1 }, ticks: { show: false } };
  const options = {
    width: 0,
    height: HEIGHT,
    padding: [10, 24, 0, 0],
    cursor: { drag: { x: false } },
    scales: { x: { time: false }, y: { range: (_, _low, high) => [0, Math.max(1, high * 1.05)] } },
    axes: [
      { ...axis, size: 30, space: 70, incrs: steps, values: (_, times) => times.map(when(tick)) },
      { ...axis, incrs: WHOLE_STEPS, values: (_, counts) => counts.map(COMPACT.format) },
    ],
    series: [
      { label: scale === "days" ? "Day" : "Time", value: (_, time) => when(format)(time) },
      ...lines.map((line) => ({
        label: line.label,
        stroke: color(line.color),
        dash: line.dash,
        width: 2,
        points: { show: true, size: 4, fill: color(line.color) },
        value: (_, value, _line, index) => (index === null ? "–" : amount(value)),
      })),
    ],
  };
  let plot = null;
  let columns = options.series.map(() => []);

  // It is first drawn once it is on the page, where it has a width and colours.
  const sizes = new ResizeObserver(() => {
    const width = drawing.clientWidth;
    if (width === 0 || width === plot?.width) return;
    if (plot) plot.setSize({ width, height: HEIGHT });
    else plot = new uPlot({ ...options, width }, columns, drawing);
  });
  sizes.observe(drawing);
  addEventListener("themechange", () => plot?.redraw(), { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot?.destroy();
  });

  /** The arrow keys do what the mouse does: the legend has the figures under the cursor. */
  function moveCursor({ key }) {
    const [step, times] = [{ ArrowLeft: -1, ArrowRight: 1 }[key], columns[0]];
    const time = times[plot?.cursor.idx == null ? times.length - 1 : plot.cursor.idx + step];
    if (step && time) plot?.setCursor({ left: plot.valToPos(time, "x"), top: 0 });
  }

  function show(rows) {
    columns = options.series.map((_, column) => rows.map((row) => row[column]));
    plot?.setData(columns);
    const headings = options.series.map(({ label }) => label);
    const newestFirst = rows.toReversed().map(([time, ...counts]) => [when(format)(time), ...counts.map(amount)]);
    fill(figures, table(headings, newestFirst, { stacked: false }));
  }

  return { element, show };
}
