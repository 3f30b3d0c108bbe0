import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { editorFor } from "../stores/editors/index.js";
import { openStorePanel } from "../stores/panel.js";
import { agentTitle } from "../stores/titles.js";
import { iconButton } from "../ui/buttons.js";
import { empty } from "../ui/display.js";

const MOST_SHOWN = 5;

/** Every store at a glance. It follows the head. */
export function statePanel(conversation) {
  const element = h("div.stack.state");

  function card([agent, snapshot]) {
    const lines = editorFor(agent, snapshot)?.summary(snapshot);
    if (!lines) return null;
    const title = agentTitle(agent.id);
    const edit = iconButton("pencil", `Edit ${title}`, () => openStorePanel(conversation, agent.id), {
      "data-focus": agent.id,
    });
    const line = ([label, value]) => h("li", label && h("span.label", label), h("span.value", value));
    return h(
      "section.card",
      { "aria-label": `${title} at a glance` },
      h("header", h("h4.grow.clipped", title), edit),
      h("ul", lines.slice(0, MOST_SHOWN).map(line)),
      lines.length === 0 && h("small", "Nothing yet"),
      lines.length > MOST_SHOWN && h("small", `and ${number(lines.length - MOST_SHOWN)} more`),
    );
  }

  function render() {
    const cards = conversation.activeStores.map(card).filter(Boolean);
    fill(
      element,
      cards.length ? cards : empty("stack", "No state", "Turn on an agent that keeps something, in the Config tab."),
    );
  }

  conversation.on("stores", render);
  render();
  return element;
}
