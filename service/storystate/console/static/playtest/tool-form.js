import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { randomId } from "../lib/format.js";
import { asText, parseField, parseNumber } from "../lib/json.js";
import { submitButton } from "../ui/buttons.js";
import { empty } from "../ui/display.js";
import { field, form, input, select } from "../ui/forms.js";
import { toastError } from "../ui/toasts.js";
import { toolCall } from "./tool-call.js";

const MOST_KEPT = 10;

/** Calls any tool as the model would, with fields made from its schema. */
export function toolForm(conversation) {
  const tools = conversation.project.view.tools.map((tool) => tool.function);
  if (tools.length === 0)
    return empty("bolt", "No tools", "Turn on an agent in the Config tab to give the character tools.");
  const parameters = h("div.stack");
  const results = h("div.stack", { role: "log", "aria-label": "Results" });
  const chooser = select(
    "tool",
    tools.map(({ name }) => name),
    { onchange: showParameters },
  );
  const asTurn = h("input", { type: "checkbox", checked: true });
  let readArguments;
  // It lasts until a call is answered, so that a retry is the same request and keeps its idempotency key.
  let attempt = randomId("call");

  function showParameters() {
    const tool = tools[chooser.selectedIndex];
    const { fields, read } = argumentFields(tool.parameters);
    readArguments = read;
    fill(parameters, h("small", tool.description), fields);
  }

  async function call() {
    const called = { name: chooser.value, arguments: JSON.stringify(readArguments()) };
    const turn = asTurn.checked ? attempt.replace("call", called.name) : null;
    const answer = await post(`${conversation.route}/tool-calls`, {
      turn,
      tool_calls: [{ id: attempt, function: called }],
    });
    attempt = randomId("call");
    results.querySelector("[open]")?.removeAttribute("open");
    results.prepend(toolCall({ ...called, ...answer.results[0], content: answer.messages[0].content }, { open: true }));
    results.children[MOST_KEPT]?.remove();
    conversation.refresh().catch(toastError);
  }

  showParameters();
  const actions = [h("label.check.grow", asTurn, "As a new turn"), submitButton("Call", { symbol: "play" })];
  return h("div.stack", form(call, [field("Tool", chooser), parameters], actions), results);
}

function argumentFields(schema) {
  if (!schema.properties) {
    const whole = h("textarea.mono", { value: "{}" });
    return { fields: field("Arguments as JSON", whole), read: () => parseField(whole.value, "The text") };
  }
  const parts = Object.entries(schema.properties).map(([name, property]) => {
    const { control, read } = controlFor(name, property);
    const isRequired = schema.required?.includes(name);
    return {
      name,
      control,
      read,
      field: field([name, !isRequired && h("span.muted", " (optional)")], control, asText(property.description)),
    };
  });
  // An empty field is left out, so that the tool's own answer to a missing argument can be seen.
  const read = () =>
    Object.fromEntries(parts.filter(({ control }) => control.value !== "").map((part) => [part.name, part.read()]));
  return { fields: parts.map((part) => part.field), read };
}

function controlFor(name, property) {
  const shape = (property.anyOf ?? [property]).find(({ type }) => type !== "null") ?? {};
  const type = [shape.type].flat().find((each) => each !== "null");
  const options = shape.enum ?? (type === "boolean" && [true, false]);
  if (options) {
    const control = select(null, ["", ...options.map(asText)]);
    return { control, read: () => options[control.selectedIndex - 1] };
  }
  const isNumber = type === "number" || type === "integer";
  const control = isNumber ? input(null) : h("textarea", { rows: 1, placeholder: type === "string" ? null : "JSON" });
  const read = () => (type === "string" ? control.value : (isNumber ? parseNumber : parseField)(control.value, name));
  return { control, read };
}
