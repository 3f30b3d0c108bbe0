import { path, post, put, remove } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count, randomId } from "../../lib/format.js";
import { submitButton } from "../../ui/buttons.js";
import { field, form, input } from "../../ui/forms.js";

const MOST_LEFT_OUT = 50;

/** A box that shows which of the `agent`'s entries a sentence activates, and why. */
export function trial(project, agent) {
  const found = h("div.stack", { role: "region", "aria-label": "Activated entries", "aria-live": "polite" });
  const prefix = `${agent}: entry `;
  const outcome = ({ source, why }) => h("div.card", h("h3", `Entry ${source.slice(prefix.length)}`), h("small", why));
  const submit = async ({ sentence }) => {
    const parts = (await promptFor(project, sentence)).filter(({ source }) => source.startsWith(prefix));
    const { active = [], absent = [] } = Object.groupBy(parts, ({ left_out }) => (left_out ? "absent" : "active"));
    const some =
      absent.length > MOST_LEFT_OUT ? `the first ${MOST_LEFT_OUT}` : count(absent.length, "entry", "entries");
    fill(
      found,
      active.length ? active.map(outcome) : h("small", "It activates no entry."),
      absent.length > 0 &&
        h("details", h("summary", `Left out: ${some}`), h("div.stack", absent.slice(0, MOST_LEFT_OUT).map(outcome))),
    );
  };
  const hint = "As the first message of a conversation. No model is asked.";
  const sentence = field("Try a sentence", input("sentence", { required: true }), hint);
  return h("aside.stack", form(submit, sentence, submitButton("Try")), found);
}

/** Only a conversation has a prompt, so one is made for the moment. */
async function promptFor(project, content) {
  const route = path`/conversations/${randomId("lore-trial")}`;
  await put(route, { character: project.id });
  try {
    return (await post(`${route}/prompt`, { model: project.id, messages: [{ role: "user", content }] })).parts;
  } finally {
    await remove(route);
  }
}
