import { h, icon } from "../lib/dom.js";
import { milliseconds } from "../lib/format.js";

/** A call, { name, arguments }, and once it has run its { ok, content, ms }. */
export function toolCall({ name, arguments: given, ok, content, ms }, { open = false } = {}) {
  const state = ok === undefined ? "running" : ok ? "succeeded" : "failed";
  const summary = h(
    "summary",
    icon(ok === false ? "warning" : "bolt"),
    h("code", name),
    h("span.clipped", content ?? "Running…"),
  );
  const detail = h(
    "div.stack",
    h("div", h("h4", "Arguments"), h("pre", given || "{}")),
    ok !== undefined && h("div", h("h4", ok ? "Result" : "Refused"), h("pre", content)),
    ms != null && h("small", milliseconds(ms)),
  );
  return h("details.chip.tool-call", { class: state, open }, summary, detail);
}
