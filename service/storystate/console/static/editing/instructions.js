import { INSTRUCTIONS } from "../characters/project.js";
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { agentTitle } from "../stores/titles.js";
import { button } from "../ui/buttons.js";
import { definitionIn, withDefinition } from "./definition.js";
import { Pane } from "./pane.js";

export async function instructionsTab(project, signal) {
  const pane = new Pane(project, signal, {
    prose: true,
    placeholder: "Who is this character, and when should they use their tools?",
  });
  const [{ agents }] = await Promise.all([get("/agents"), pane.open(INSTRUCTIONS)]);
  const enabled = agents.filter(({ id }) => project.view.agents.some(({ implementation }) => implementation === id));
  const guide = h("aside.stack");

  function render() {
    const { text } = pane.buffer;
    const suggestion = ({ id, guidance }) => {
      const insert = button("Insert", () => pane.replaceText(withAdvice(text, guidance)), {
        symbol: "plus",
        "aria-label": `Insert the advice on ${agentTitle(id)}`,
      });
      return h("div.card.stack", h("h3", agentTitle(id)), h("small", guidance), h("div", insert));
    };
    fill(
      guide,
      h("h4", "The system prompt"),
      h(
        "small",
        "A model seldom calls a tool unless it is told when to. Say what each agent keeps, and when to write to it.",
      ),
      enabled.filter(({ guidance }) => guidance && !text.includes(guidance)).map(suggestion),
    );
  }

  pane.addEventListener("change", render);
  render();
  return h("div.with-guide", pane.element, guide);
}

/** At the end it would be taken for a part of the card's last field. */
function withAdvice(text, guidance) {
  const fields = definitionIn(text);
  return withDefinition(text, { ...fields, system_prompt: `${fields.system_prompt ?? ""}\n\n${guidance}` });
}
