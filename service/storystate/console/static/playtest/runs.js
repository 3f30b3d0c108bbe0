import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { parseField } from "../lib/json.js";
import { keptFor } from "../lib/preferences.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { empty } from "../ui/display.js";
import { field, select } from "../ui/forms.js";
import { livePanel } from "./live-panel.js";
import { runView } from "./run.js";

const SAMPLE = `log("Who goes there?")
local answer = tools.call("user_input", {})
store.append("visitors.txt", answer.text .. "\\n")
var.visitor = answer.text
`;

export function runsPanel(conversation) {
  let current = null;

  async function describe() {
    const { runs } = await get(`${conversation.route}/runs`);
    if (!runs.some(({ id }) => id === current?.id)) current = runs.length ? runView(conversation, runs[0].id) : null;
    await current?.refresh();
    const label = ({ id, path, created, status }) => [id, `${path ?? "Program"} · ${status} · ${moment(created)}`];
    const chooser = select("run", runs.map(label), {
      value: current?.id,
      "aria-label": "Run",
      "data-focus": "run",
      onchange: () => show(chooser.value),
    });
    const start = button("New run", () => askForRun(conversation, show), { symbol: "play", "data-focus": "new run" });
    const purpose = "A run is a Lua program that keeps files, calls tools and can wait for a player's answer.";
    return [
      h("div.row.run-picker", current && chooser, start),
      current?.element ?? empty("play", "No runs yet", purpose),
    ];
  }

  function show(id) {
    current = runView(conversation, id);
    return refresh();
  }

  const { element, refresh } = livePanel(conversation, ["run", "branch"], describe);
  return element;
}

async function askForRun(conversation, onStarted) {
  const { project } = conversation;
  const draft = keptFor(project.id, "program", SAMPLE);
  const programs = project.paths.filter((path) => path.endsWith(".lua") && !path.startsWith("agents/"));
  const source = h("textarea.mono", {
    rows: 9,
    spellcheck: "false",
    value: draft.get(),
    oninput: () => {
      draft.set(source.value);
      grantNamedIn(source.value);
    },
  });
  const sourceField = Object.assign(field("Lua source", source), { hidden: programs.length > 0 });
  const program = select("path", [...programs, ["", "Written here"]], {
    onchange: () => {
      sourceField.hidden = program.value !== "";
      granting = grantForProgram();
    },
  });
  const grants = project.view.tools.map((tool) => h("input", { type: "checkbox", value: tool.function.name }));
  const chosenByHand = new Set();
  for (const box of grants) box.addEventListener("change", () => chosenByHand.add(box));

  function grantNamedIn(text) {
    const quoted = new Set(text.match(/(?<=["'])[\w-]+(?=["'])/g));
    for (const box of grants) if (!chosenByHand.has(box)) box.checked = quoted.has(box.value);
  }

  async function grantForProgram() {
    const chosen = program.value;
    const text = chosen ? await (await project.read(chosen)).text() : source.value;
    if (chosen === program.value) grantNamedIn(text);
  }

  let granting = grantForProgram();
  await granting;
  const fields = [
    programs.length > 0 && field("Program", program),
    sourceField,
    field("Variables as JSON", h("textarea.mono", { name: "vars", rows: 1, placeholder: "{}" })),
    grants.length > 0 &&
      h(
        "div.stack",
        h("h4", "Tools that it may call"),
        h("small", "Those that the program names are ticked for you."),
        h(
          "div.grants",
          grants.map((box) => h("label.check", box, h("code", box.value))),
        ),
      ),
  ];
  const submit = async ({ path, vars }) => {
    await granting;
    const tools = grants.filter((box) => box.checked).map((box) => box.value);
    const request = {
      ...(path ? { path } : { source: source.value }),
      vars: parseField(vars || "{}", "The text of the variables"),
      tools,
    };
    await onStarted((await post(`${conversation.route}/runs`, request)).id);
  };
  return ask("New run", fields, "Run", submit, { kind: "wide" });
}
