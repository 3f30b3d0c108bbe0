import { fill, h } from "../lib/dom.js";
import { relabel } from "../lib/location.js";
import { openStorePanel } from "../stores/panel.js";
import { button, iconButton } from "../ui/buttons.js";
import { empty, notice } from "../ui/display.js";
import { toastError } from "../ui/toasts.js";
import { changesPanel } from "./changes.js";
import { Chat } from "./chat.js";
import { openCommands } from "./commands.js";
import { contextPanel } from "./context.js";
import { Conversation } from "./conversation.js";
import { openLog } from "./log.js";
import { editPersona } from "./persona.js";
import { conversationControls, conversationSelect, findConversation, newConversation } from "./picker.js";
import { promptPanel } from "./prompt.js";
import { runsPanel } from "./runs.js";
import { saveAsScenario } from "./scenario.js";
import { statePanel } from "./state.js";
import { toolForm } from "./tool-form.js";
import { turnTree } from "./turn-tree.js";

const PANELS = {
  State: statePanel,
  Changes: changesPanel,
  Prompt: promptPanel,
  Tools: toolForm,
  Context: contextPanel,
  Runs: runsPanel,
};

export async function playtestTab(project, signal, wanted) {
  const { view, ids } = await findConversation(project, wanted);
  if (!view) {
    const start = button("Begin a conversation", () => newConversation(project), { kind: "primary" });
    const text = "Talk to the character, watch its tools change the state, and rewind whenever you like.";
    return h(
      "div.stack",
      empty("speech", "Try it out", text, start, ids.length > 0 && conversationSelect(project, ids)),
    );
  }
  const conversation = await Conversation.open(project, view, signal);
  if (!signal.aborted) relabel("characters", project.id, "playtest", view.id);

  const hasLog = project.view.agents.some(({ active, debug }) => active && debug);
  const chat = new Chat(conversation, (name) => showPanel(name));
  const outage = h("div.banners");
  conversation.on("connection", () => fill(outage, conversation.outage && notice("warning", conversation.outage)));
  const toolbar = h(
    "header.toolbar",
    h(
      "div.picker",
      conversationControls(conversation, ids),
      iconButton("file", "Save as a scenario", () => saveAsScenario(conversation)),
    ),
    button("Persona", () => editPersona(conversation), { symbol: "speech" }),
    button("Commands", () => openCommands(conversation), { symbol: "prompt" }),
    button("Agents", () => openStorePanel(conversation), { symbol: "stack", title: "Agent stores (Alt+A)" }),
    hasLog && button("Log", () => openLog(conversation), { symbol: "list", title: "Agent log (Alt+L)" }),
  );

  // A wide screen shows all three columns. A narrow one shows the one that `data-column` names.
  const columns = switcher("Column", ["Chat", "Turns", "Inspect"], (name) => (element.dataset.column = name));
  const panels = new Map();
  const panelHost = h("div.panel");
  const inspector = switcher("Inspector", Object.keys(PANELS), (name) => {
    if (!panels.has(name)) panels.set(name, PANELS[name](conversation));
    fill(panelHost, panels.get(name));
    panels.get(name).dispatchEvent(new Event("shown"));
  });
  const showPanel = (name) => {
    columns.choose("Inspect");
    inspector.choose(name);
  };
  const element = h(
    "div.playtest",
    columns.element,
    turnTree(conversation),
    h("section.stage", toolbar, outage, conversation.freshness.staleness, chat.element),
    h("aside.inspector", inspector.element, panelHost),
  );
  columns.choose("Chat");
  inspector.choose("State");

  const shortcuts = {
    KeyA: () => openStorePanel(conversation),
    KeyL: () => hasLog && openLog(conversation),
    KeyR: () => chat.regenerate(),
    Comma: () => chat.swipe(-1),
    Period: () => chat.swipe(1),
  };
  addEventListener("keydown", (event) => runShortcut(event, shortcuts).catch(toastError), { signal });
  return element;
}

async function runShortcut(event, shortcuts) {
  const isPlainAlt = event.altKey && !event.ctrlKey && !event.metaKey && !event.repeat;
  // On some keyboards these keys type a letter, such as ą, and then the letter wins.
  const typesLetter = /^(?![a-z])\p{L}$/iu.test(event.key) && event.target.matches("input, textarea");
  if (!isPlainAlt || typesLetter || !shortcuts[event.code] || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  await shortcuts[event.code]();
}

function switcher(label, names, onChoose) {
  const buttons = names.map((name) => h("button", { onclick: () => choose(name) }, name));
  function choose(name) {
    for (const each of buttons) each.ariaPressed = each.textContent === name;
    onChoose(name);
  }
  return { element: h("div.tabs", { role: "group", "aria-label": label }, buttons), choose };
}
