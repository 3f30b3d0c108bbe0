import { fill, h } from "../lib/dom.js";
import { bytes, count, number } from "../lib/format.js";
import { coalesced } from "../lib/pacing.js";
import { agentTitle } from "../stores/titles.js";
import { badge, notice, table } from "../ui/display.js";
import { field, input } from "../ui/forms.js";

const characters = (text) => [...text].length;

/** The preload, exactly as the model gets it. */
export function contextPanel(conversation) {
  const result = h("div.stack");
  const refresh = coalesced(async () => {
    if (!element.isConnected) return;
    try {
      fill(result, describe(await conversation.preload(budget.value === "" ? null : Number(budget.value))));
    } catch (error) {
      fill(result, notice("error", error.message));
    }
  });
  const budget = input("budget", { type: "number", min: 0, placeholder: "The tenant's default", oninput: refresh });
  const element = h("div.stack", { onshown: refresh }, field("Budget in characters", budget), result);
  conversation.on("stores", refresh);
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
