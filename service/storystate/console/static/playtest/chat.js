import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { commandKey, keptFor } from "../lib/preferences.js";
import { button, iconButton } from "../ui/buttons.js";
import { badge, empty, keys, notice } from "../ui/display.js";
import { changesInChat } from "./changes.js";
import { openCommands } from "./commands.js";
import { Reply } from "./reply.js";
import { message, partsOf, speakerOf } from "./transcript.js";
import { Unconfirmed } from "./unconfirmed.js";

const NEAR_THE_END = 80;

/** The transcript and the box beneath it. A turn here is the user's message and one attempt at a reply. */
export class Chat {
  #reply = null;
  #hasProvider = true;
  #scroller = h("div.transcript", { role: "region", "aria-label": "Messages", tabindex: 0 });
  #settled = h("div.messages");
  #streaming = h("div.messages");
  #failure = h("div.failure");
  #action = h("span");
  #hint = h("small");
  /** By its JSON, each message's element, so that what is open or focused in it stays so. */
  #drawn = new Map();
  #changesOf;

  constructor(conversation, showPanel) {
    Object.assign(this, { conversation, showPanel, draft: keptFor(conversation.id, "message") });
    this.box = h("textarea", { rows: 1, autofocus: true, "aria-label": "Message", value: this.draft.get() });
    this.box.addEventListener("input", (event) => this.#onInput(event));
    this.box.addEventListener("keydown", (event) => this.#onKey(event));
    this.unconfirmed = new Unconfirmed(conversation, (text) => this.#giveBack(text));
    this.#changesOf = changesInChat(conversation, (change) => this.#keepingTheEnd(change));
    fill(this.#scroller, this.#settled, this.#streaming);
    this.element = h(
      "div.chat",
      this.#scroller,
      h("footer", this.#failure, this.unconfirmed.element, h("div.composer", this.box, this.#action), this.#hint),
    );
    conversation.on("branch", () => this.#render());
    addEventListener("settingschange", () => this.#render(), { signal: conversation.signal });
    addEventListener("keydown", (event) => this.#stopOnEscape(event), { signal: conversation.signal });
    this.#render();
    requestAnimationFrame(() => this.#scrollToEnd());
    this.#askForProvider();
  }

  /** A new attempt at the head's reply, from the state that its parent left, or a first one if it has none. */
  async regenerate() {
    const { messages, turns, head } = this.conversation;
    if (!this.#canRegenerate) return;
    const history = messages.filter(({ turn, role }) => turn !== head || role !== "assistant");
    await this.#generate(new Reply(history.length < messages.length ? turns.get(head).parent : head, history));
  }

  async swipe(step) {
    const { swipes, head } = this.conversation;
    const next = swipes[swipes.findIndex(({ id }) => id === head) + step];
    if (next && !this.#reply) await this.conversation.moveHead(next.id);
  }

  get #canRegenerate() {
    const { messages, turns, head } = this.conversation;
    const last = messages.at(-1);
    return (
      this.#hasProvider &&
      !this.#reply &&
      turns.get(head).parent &&
      last?.turn === head &&
      messages.some(({ role }) => role === "user")
    );
  }

  async #askForProvider() {
    const failure = await get(`${this.conversation.route}/models`).then(
      () => null,
      (error) => error,
    );
    if (failure?.code !== "provider_not_configured") return;
    this.#hasProvider = false;
    this.#render();
  }

  #onInput({ inputType, isComposing }) {
    // Read from the text and not from a key, since on-screen keyboards send no key.
    if (this.box.value === commandKey.get() && !this.draft.get() && inputType?.startsWith("insert") && !isComposing) {
      this.box.value = "";
      openCommands(this.conversation);
    }
    this.draft.set(this.box.value);
  }

  #stopOnEscape({ key, isComposing }) {
    if (key === "Escape" && !isComposing && !document.querySelector("dialog[open]")) this.#reply?.stop();
  }

  #onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    this.#send();
  }

  async #send() {
    const { head, messages } = this.conversation;
    const content = this.box.value;
    if (!content.trim() || this.#reply) return;
    const reply = new Reply(head, [...messages, { role: "user", content }]);
    await this.unconfirmed.during(reply.turn, content, () => {
      this.#setText("");
      return this.#generate(reply);
    });
  }

  #giveBack(text) {
    this.#setText([text, this.box.value].filter(Boolean).join("\n"));
  }

  #setText(text) {
    this.box.value = text;
    this.draft.set(text);
  }

  async #generate(reply) {
    this.#reply = reply;
    const showFailure = (error) => error.name !== "AbortError" && fill(this.#failure, notice("error", error.message));
    fill(this.#failure);
    this.#render();
    this.#scrollToEnd();
    await reply.stream(this.conversation, () => this.#keepingTheEnd(() => this.#renderReply())).catch(showFailure);
    await this.conversation.refresh().catch(() => this.conversation.freshness.refresh());
    this.#reply = null;
    this.#render();
  }

  #render() {
    const { conversation } = this;
    const messages = this.#reply?.history ?? conversation.messages;
    const earlier =
      conversation.hasEarlier && button("Show earlier messages", () => conversation.showEarlier(), { kind: "quiet" });
    this.#keepingTheEnd(() => {
      fill(
        this.#settled,
        earlier,
        this.#transcript(messages),
        !this.#reply && [
          this.#swipeBar(),
          this.#hasProvider ? messages.length === 0 && welcome() : this.#withoutModel(),
        ],
      );
      this.#renderReply();
    });
    const [symbol, label, action] = this.#reply
      ? ["stop", "Stop", () => this.#reply.stop()]
      : ["send", "Send", () => void this.#send()];
    fill(this.#action, iconButton(symbol, label, action, { kind: "primary square", "data-focus": "send" }));
    this.box.placeholder = this.#hasProvider ? "Say something…" : "No model provider is set up";
    fill(this.#hint, keys(commandKey.get()), " commands ", keys("Enter"), " send ", keys("Shift+Enter"), " new line");
  }

  #transcript(messages) {
    const [before, { project }] = [this.#drawn, this.conversation];
    const lastReplies = new Map(messages.filter(({ role }) => role === "assistant").map((each) => [each.turn, each]));
    this.#drawn = new Map();
    return messages.map((each) => {
      const key = JSON.stringify(each);
      const element = before.get(key) ?? message(each.role, speakerOf(each, project), partsOf(each), each.cut_short);
      this.#drawn.set(key, element);
      return [element, lastReplies.get(each.turn) === each && this.#changesOf(each.turn)];
    });
  }

  #renderReply() {
    const element = this.#reply && message("assistant", this.conversation.project.name, this.#reply.parts);
    element?.classList.add("streaming");
    fill(this.#streaming, element);
  }

  #withoutModel() {
    const text = [
      "To chat, start StoryState with ",
      h("code", "STORYSTATE_MODEL_URL"),
      " set to an OpenAI-compatible address, and if need be ",
      h("code", "STORYSTATE_MODEL_KEY"),
      " and ",
      h("code", "STORYSTATE_MODEL"),
      ". An operator can also set a provider on the tenant's page. Until then, play the model's part.",
    ];
    const offers = [
      button("Call a tool", () => this.showPanel("Tools"), { kind: "primary" }),
      button("See the prompt", () => this.showPanel("Prompt")),
      button("Run a command", () => openCommands(this.conversation)),
    ];
    return this.conversation.messages.length === 0
      ? empty("bolt", "No model is connected", text, ...offers)
      : notice("info", h("div.stack", h("small", "No model is connected. ", text), h("div.row", offers)));
  }

  #swipeBar() {
    const { swipes, head, turns, messages } = this.conversation;
    const position = swipes.findIndex(({ id }) => id === head);
    const step = (symbol, label, by) =>
      iconButton(symbol, label, () => this.swipe(by), { disabled: !swipes[position + by], "data-focus": label });
    return h(
      "div.swipe-bar",
      swipes.length > 1 && [
        step("left", "Previous swipe", -1),
        h("small", `${position + 1} / ${swipes.length}`),
        step("right", "Next swipe", 1),
      ],
      this.#canRegenerate &&
        button(messages.at(-1).role === "assistant" ? "Regenerate" : "Get a reply", () => this.regenerate(), {
          symbol: "again",
          kind: "quiet",
          title: "Alt+R",
          "data-focus": "again",
        }),
      turns.get(head).status === "interrupted" && badge("Interrupted", "warning"),
    );
  }

  /** Someone who has scrolled up to read is left there. */
  #keepingTheEnd(change) {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    change();
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.#scrollToEnd();
  }

  #scrollToEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }
}

const welcome = () =>
  empty(
    "speech",
    "The story begins here",
    "Say something. Tool calls appear in the reply, and the state beside it follows.",
  );
