import { h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";

const [WIDTH, HEIGHT, MARGIN] = [600, 100, 4];

/** A line through `values`, as wide as its box. `stepped` suits values that hold until their next change. */
export function chart(values, label, { stepped = false, axis = false } = {}) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const y = (value) => MARGIN + (HEIGHT - 2 * MARGIN) * (high === low ? 0.5 : (high - value) / (high - low));
  const stride = WIDTH / Math.max(1, stepped ? values.length : values.length - 1);
  const moves = values.map((value, index) =>
    stepped ? `V${y(value)}H${(index + 1) * stride}` : `L${index * stride} ${y(value)}`,
  );
  const line = `M0 ${y(values[0])}${moves.join("")}H${WIDTH}`;
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    svg("path.area", { d: `${line}V${HEIGHT}H0z` }),
    svg("path.line", { d: line }),
  );
  return h("div.chart", axis && h("div.axis", h("span", number(high, 2)), h("span", number(low, 2))), drawing);
}
