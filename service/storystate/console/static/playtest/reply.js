import { send, serverEvents } from "../lib/api.js";
import { randomId } from "../lib/format.js";

/** Recorded messages as a chat request has them. */
export const asChat = (messages) =>
  messages.filter(({ role }) => role !== "tool").map(({ role, content }) => ({ role, content }));

/** The headers of a chat request that has the whole history, whatever the character's `history` option says. */
export const goingOnFrom = (parent) => ({
  "StoryState-Parent": encodeURIComponent(parent),
  "StoryState-History": "client",
});

/** One attempt at a reply. `parts` grows as it streams, with texts and tool calls in the order that they came. */
export class Reply {
  turn = randomId("reply");
  parts = [];
  #stopping = new AbortController();

  constructor(parent, history) {
    Object.assign(this, { parent, history: history.filter(({ role }) => role !== "tool") });
  }

  stop() {
    this.#stopping.abort();
  }

  async stream(conversation, onProgress) {
    const response = await send("POST", `${conversation.route}/chat/completions`, {
      json: { stream: true, messages: asChat(this.history) },
      headers: {
        "StoryState-Turn": this.turn,
        ...goingOnFrom(this.parent),
        "StoryState-Activity": "true",
      },
      signal: AbortSignal.any([this.#stopping.signal, conversation.signal]),
    });
    for await (const { data } of serverEvents(response)) {
      if (data === "[DONE]") return;
      if (data) this.#take(JSON.parse(data));
      onProgress();
    }
    throw new Error("The connection ended before the reply did.");
  }

  #take({ error, choices, storystate: activity }) {
    if (error) throw new Error(error.message);
    const text = choices?.[0]?.delta?.content;
    if (text) this.parts.push(typeof this.parts.at(-1) === "string" ? this.parts.pop() + text : text);
    if (activity?.type === "tool_calls") this.parts.push(...activity.calls);
    if (activity?.type === "tool_results") {
      const waiting = this.parts.filter((part) => typeof part !== "string" && part.ok === undefined);
      for (const [index, result] of activity.results.entries()) Object.assign(waiting[index], result);
    }
  }
}
