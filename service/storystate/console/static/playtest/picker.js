/** Choosing, beginning, forking and deleting a character's conversations. */

import { get, nullIfMissing, path, put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { randomId } from "../lib/format.js";
import { go } from "../lib/location.js";
import { keptFor } from "../lib/preferences.js";
import { iconButton } from "../ui/buttons.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { field, input, select } from "../ui/forms.js";
import { personaFields, personaOf } from "./persona.js";

const MOST_LISTED = 200;
const GREETING_SHOWN = 70;

/** The conversation to show, if there is one, and the ids to offer beside it. */
export async function findConversation(project, wanted) {
  const last = keptFor(project.id, "conversation");
  const { conversations } = await get("/conversations", { character: project.id, limit: MOST_LISTED });
  const fetchOwn = async (id) => {
    const found = await get(path`/conversations/${id}`).catch(nullIfMissing);
    return found?.character === project.id ? found : null;
  };
  // Conversations may be real players', so only the last one shown, or one without a user, opens unasked.
  const view = wanted
    ? await fetchOwn(wanted)
    : (last.get() && (await fetchOwn(last.get()))) || conversations.find(({ user }) => !user);
  if (wanted && !view)
    throw Object.assign(new Error(`${project.name} has no conversation named ${wanted}.`), { status: 404 });
  if (view) last.set(view.id);
  return { view, ids: [...new Set([view?.id, ...conversations.map(({ id }) => id)].filter(Boolean))].sort() };
}

export function conversationSelect(project, ids, current) {
  const element = select("conversation", [...(current ? [] : [["", "Open a conversation…"]]), ...ids], {
    value: current ?? "",
    "aria-label": "Conversation",
    onchange: () => go("characters", project.id, "playtest", element.value),
  });
  return element;
}

export function conversationControls(conversation, ids) {
  const { project, id } = conversation;
  const fork = () =>
    begin(project, "Fork from this turn", h("p", "The fork is a copy that goes its own way."), () => ({
      from: { conversation: id, turn: conversation.head },
    }));
  const discard = () =>
    confirmLoss(`Delete ${id}?`, "Its messages, turns and stores are deleted for good.", "Delete", async () => {
      await remove(conversation.route);
      go("characters", project.id, "playtest");
    });
  return [
    conversationSelect(project, ids, id),
    iconButton("plus", "New conversation", () => newConversation(project)),
    iconButton("fork", "Fork conversation", fork),
    iconButton("trash", "Delete conversation", discard),
  ];
}

export async function newConversation(project) {
  const { greetings } = await get(`${project.route}/profile`);
  const openings = greetings.map((text, index) => [
    index,
    `${index + 1}. ${text.replaceAll("*", "").slice(0, GREETING_SHOWN)}`,
  ]);
  const greeting = greetings.length > 0 && field("Greeting", select("greeting", [...openings, ["", "None"]]));
  const user = field(
    "User",
    input("user", { placeholder: "Optional" }),
    "Stores with the scope “user” are shared by all of one user's conversations.",
  );
  return begin(project, "New conversation", [greeting, personaFields(), user], (values) => ({
    user: values.user.trim() || null,
    persona: personaOf(values),
    greeting: values.greeting ? Number(values.greeting) : null,
  }));
}

function begin(project, title, more, origin) {
  const name = field("Name", input("id", { value: randomId("playtest"), required: true }));
  return ask(title, [name, more], "Begin", async (values) => {
    const id = values.id.trim();
    if (!id) throw new Error("Name cannot be blank.");
    const route = path`/conversations/${id}`;
    if (await get(route).catch(nullIfMissing)) throw new Error(`There is a conversation named ${id} already.`);
    await put(route, { character: project.id, ...origin(values) });
    go("characters", project.id, "playtest", id);
  });
}
