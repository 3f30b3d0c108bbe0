import { request } from "../lib/api.js";
import { h, icon } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { agentTitle } from "../stores/titles.js";
import { badge, notice } from "../ui/display.js";
import { field, input } from "../ui/forms.js";
import { livePanel } from "./live-panel.js";
import { asChat, goingOnFrom } from "./reply.js";

const COLOURS = 6;

const tokensOf = (parts) => parts.reduce((sum, { tokens }) => sum + tokens, 0);
const titleOf = (source) => (source.includes(".") ? agentTitle(source) : words(source));

/** What the model would get for the next message, part by part. */
export function promptPanel(conversation) {
  const next = input("next", { placeholder: "…" });
  const room = input("window", { type: "number", min: 1, placeholder: "The model's" });

  async function read() {
    const view = await request("POST", `${conversation.route}/prompt`, {
      json: { messages: asChat([...conversation.messages, { role: "user", content: next.value.trim() || "…" }]) },
      headers: { ...goingOnFrom(conversation.head), ...(room.value && { "StoryState-Context-Tokens": room.value }) },
    });
    const opened = [...element.querySelectorAll("details[open]")].map(({ dataset }) => dataset.group);
    const shown = h("div.stack.prompt", describe(view));
    for (const group of shown.querySelectorAll("details")) group.open = opened.includes(group.dataset.group);
    return shown;
  }

  const { element, refresh } = livePanel(conversation, ["branch", "stores"], read, [
    field("If you said next", next),
    field("Window in tokens", room, "Enter shows the prompt. Nothing is sent to a model."),
  ]);
  element.addEventListener("change", refresh);
  return element;
}

function describe({ parts, context_tokens: room, reply }) {
  const bySource = (isLeftOut) => [
    ...Map.groupBy(
      parts.filter(({ left_out }) => left_out === isLeftOut),
      ({ source }) => source,
    ),
  ];
  const [sent, leftOut] = [bySource(false), bySource(true)];
  const used = tokensOf(sent.flatMap(([, own]) => own));
  const size = room ? `About ${number(used)} of ${count(room, "token")}` : `About ${count(used, "token")}`;
  const segments = sent.map(([source, own], index) => segment(titleOf(source), tokensOf(own), colourOf(index)));
  return [
    reply != null && notice("info", `A hook would answer, and no model would be asked: ${reply}`),
    h("strong", size),
    h("div.window", { role: "img", "aria-label": size }, segments, room > used && segment("Free", room - used)),
    !room && h("small", "The model's window is not known. Enter one to see what would fit."),
    h(
      "section",
      { "aria-label": "Sent" },
      sent.map(([source, own], index) => group(source, own, colourOf(index))),
    ),
    leftOut.length > 0 &&
      h(
        "section",
        { "aria-label": "Left out" },
        h("h4", "Left out"),
        leftOut.map(([source, own]) => group(source, own)),
      ),
  ];
}

const colourOf = (index) => `colour-${index % COLOURS}`;

function segment(title, tokens, colour) {
  const element = h("span", { class: colour, title: `${title}: ${count(tokens, "token")}` });
  element.style.flexGrow = tokens;
  return element;
}

function group(source, parts, colour) {
  const name = `${source} ${parts[0].left_out}`;
  const part = ({ text, why, role }) => h("li", h("small", role && [badge(role), " "], why), h("pre.block", text));
  const heading = [h("span.swatch", { class: colour }), h("span.grow.clipped", titleOf(source))];
  return h(
    "details",
    { "data-group": name },
    h("summary", { "data-focus": name }, heading, h("small", count(tokensOf(parts), "token")), icon("right")),
    h("ul.stack", parts.map(part)),
  );
}
