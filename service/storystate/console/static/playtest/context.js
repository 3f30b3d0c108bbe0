import { h } from "../lib/dom.js";
import { bytes, count, number } from "../lib/format.js";
import { agentTitle } from "../stores/titles.js";
import { badge, notice, table } from "../ui/display.js";
import { field, input } from "../ui/forms.js";
import { livePanel } from "./live-panel.js";

const characters = (text) => [...text].length;

/** The preload, exactly as the model gets it. */
export function contextPanel(conversation) {
  const budget = input("budget", { type: "number", min: 0, placeholder: "The tenant's default" });
  const read = async () => describe(await conversation.preload(budget.value === "" ? null : Number(budget.value)));
  const { element, refresh } = livePanel(conversation, ["stores"], read, field("Budget in characters", budget));
  budget.addEventListener("input", refresh);
  return element;
}

function describe({ context, blocks, tools }) {
  const size = `${count(characters(context), "character")}, ${bytes(new Blob([context]).size)}, and ${count(tools.length, "tool")}`;
  const row = ({ agent, text, omitted }) => [
    agentTitle(agent),
    number(characters(text)),
    omitted ? badge(number(omitted), "warning") : "0",
  ];
  return [
    h("strong", size),
    blocks.filter(({ error }) => error).map(({ agent, error }) => notice("error", `${agent}: ${error}`)),
    context
      ? h("pre.block", { "aria-label": "Preload text" }, context)
      : h("p.muted", "The agents give the model no context yet."),
    blocks.length > 0 && table(["Agent", "Characters", "Left out"], blocks.map(row)),
  ];
}
