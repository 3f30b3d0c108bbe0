// One conversation. StoryState holds all of it, so after each change the page reads it again and draws that.

import { api, chatPath, events, Failure, list, pause, request, wordsFor } from "./api.js";
import { personaFields, personaIn, portrait, profileOf } from "./characters.js";
import { ask, field, fromTemplate, h, iconButton, prose, redraw } from "./dom.js";
import { glance, panel } from "./state.js";

const PAGE = 60;
const WITHHELD = "The reply went against this site's content rules, and was withdrawn. Try again, or another way.";
const UNTRACKED = "The story's state could not be updated for the last reply.";
const hasKeyboard = matchMedia("(hover: hover)").matches;

export class Chat {
  element = fromTemplate("chat");
  form = this.element.querySelector("form");
  box = this.form.elements.message;
  wanted = PAGE;
  readings = 0;

  static async open(id, onChange) {
    const conversation = await api("GET", chatPath(id));
    const chat = new Chat(conversation, await profileOf(conversation.character), onChange);
    await chat.read();
    return chat;
  }

  constructor(conversation, profile, onChange) {
    Object.assign(this, { profile, onChange, path: chatPath(conversation.id) });
    this.describe(conversation);
    this.find(".heading").before(portrait(profile));
    this.find("aside").prepend(portrait(profile));
    this.find(".persona button").onclick = () => this.changePersona();
    this.find(".more").onclick = () => {
      this.wanted += PAGE;
      this.refresh();
    };
    this.box.value = sessionStorage[this.path] ?? "";
    this.box.oninput = () => this.keepDraft();
    this.box.onkeydown = (event) => {
      if (event.key === "Enter" && hasKeyboard && !event.shiftKey && !event.isComposing) this.submit(event);
      if (event.key === "Escape") this.writing?.abort();
    };
    this.form.onsubmit = (event) => this.submit(event);
    this.form.elements.stop.onclick = () => this.writing.abort();
  }

  find(selector) {
    return this.element.querySelector(selector);
  }

  describe({ title, persona }) {
    Object.assign(this, { persona, title: title || this.profile.name });
    this.find("h1").textContent = this.title;
    this.find(".heading small").textContent = title ? this.profile.name : "";
    this.find(".persona p").replaceChildren(
      h("strong", {}, persona?.name ?? "User"),
      h("small", {}, persona?.description),
    );
  }

  enter() {
    if (hasKeyboard) this.box.focus();
    this.follow();
  }

  leave() {
    this.following?.abort();
  }

  forget() {
    sessionStorage.removeItem(this.path);
  }

  say(words) {
    this.find(".notice").textContent = words;
    this.isBehind = false;
  }

  // Reading

  async read() {
    const reading = ++this.readings;
    const { turn, stores } = await api("GET", `${this.path}/state`);
    const [turns, messages] = await Promise.all([
      list(`${this.path}/turns`, "turns"),
      list(`${this.path}/messages`, "messages", { turn, order: "newest" }, this.wanted),
    ]);
    // An earlier reading can finish after a later one.
    if (reading < this.shown) return;
    Object.assign(this, { shown: reading, head: turn, turns: turns.items, messages: messages.items.reverse() });
    this.find(".more").hidden = !messages.hasMore;
    this.find(".stores").replaceChildren(...panel(stores));
    this.find(".glance").replaceChildren(...glance(stores));
    if (!this.writing) this.draw();
  }

  async refresh() {
    try {
      await this.read();
      if (this.isBehind) this.say("");
    } catch (error) {
      this.say(wordsFor(error));
      this.isBehind = true;
    }
  }

  /** Hears of what changes after a reply, or in another tab. A stream ends with its token, and is opened again. */
  async follow() {
    this.leave();
    this.following = new AbortController();
    const { signal } = this.following;
    const headers = {};
    for (let wait = 500; !signal.aborted; wait = Math.min(2 * wait, 15_000)) {
      try {
        const stream = await request("GET", `${this.path}/events`, { headers, signal });
        wait = 500;
        this.refresh();
        for await (const { id, event, data } of events(stream)) {
          headers["Last-Event-ID"] = id;
          this.hear(event, JSON.parse(data));
        }
      } catch (error) {
        if (!signal.aborted) console.warn(error);
      }
      await pause(wait);
    }
  }

  hear(event, data) {
    if (event === "toast") {
      const toast = h("p", {}, data.text);
      this.find(".toasts").append(toast);
      setTimeout(() => toast.remove(), 8000);
    } else if (event === "tracking") {
      if (data.tracking === "failed" && data.turn === this.head) this.say(UNTRACKED);
    } else {
      // One reply brings several events.
      clearTimeout(this.soon);
      this.soon = setTimeout(() => this.refresh(), 50);
    }
  }

  // Each reply is a turn, which also holds the user's message. Its swipes are the turns with the same parent.

  parentOf(turn) {
    return this.turns.find(({ id }) => id === turn).parent;
  }

  childrenOf(turn) {
    return this.turns.filter(({ parent }) => parent === turn).map(({ id }) => id);
  }

  async swipeTo(turn) {
    const next = this.childrenOf(turn).at(-1);
    if (next) return this.swipeTo(next);
    try {
      this.say("");
      await api("PUT", `${this.path}/head`, { turn });
      await this.read();
      this.onChange();
    } catch (error) {
      this.say(wordsFor(error));
    }
  }

  // Drawing

  draw() {
    // Drawing the same again would only take away the reader's selection.
    const drawn = JSON.stringify([this.messages, this.turns]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const items = this.messages.map((message, index) => this.item(message, this.controls(message, index)));
    redraw(this.find(".messages"), items);
  }

  item({ role, name, content }, controls) {
    const speaker = role === "assistant" && [portrait(this.profile), h("h2", {}, name ?? this.profile.name)];
    return h(`li.${role}`, {}, speaker, h("p.text", {}, prose(content)), h("div.controls", {}, controls));
  }

  controls(message, index) {
    const button = (icon, label, act, isOff) =>
      iconButton(icon, label, () => isOff || act(), { name: `${icon} ${index}`, ariaDisabled: isOff ? "true" : null });
    const edit = button("pen", "Edit", () => this.edit(message));
    if (message.role === "user") return [edit];
    const parent = this.parentOf(message.turn);
    const swipes = this.childrenOf(parent);
    const at = swipes.indexOf(message.turn);
    const arrows = [
      button("left", "Previous version", () => this.swipeTo(swipes[at - 1]), at === 0),
      h("span.count", {}, `${at + 1} / ${swipes.length}`),
      button("right", "Next version", () => this.swipeTo(swipes[at + 1]), at === swipes.length - 1),
    ];
    const asked = this.messages.find(({ turn, role }) => turn === message.turn && role === "user");
    const again = button("again", "Regenerate", () => this.reply(asked.content, parent, asked));
    return [...(swipes.length > 1 ? arrows : []), asked && message.turn === this.head && again, edit];
  }

  // Writing

  keepDraft() {
    sessionStorage[this.path] = this.box.value;
  }

  submit(event) {
    event.preventDefault();
    const text = this.box.value.trim();
    if (!text || this.writing) return;
    // The kept draft stays until the reply begins, in case the page is closed.
    this.box.value = "";
    this.reply(text, this.head);
  }

  /** Asks for a reply to `text`, after the turn `parent`. For a swipe, `replaced` is the message that was sent before. */
  async reply(text, parent, replaced) {
    const turn = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
    const before = this.messages.slice(0, replaced && this.messages.findIndex(({ id }) => id === replaced.id));
    const shown = [...before, { role: "user", content: text }, { role: "assistant", content: "" }];
    this.setWriting(new AbortController());
    this.say("");
    this.find(".messages").replaceChildren(...shown.map((message) => this.item(message)));
    this.find(".scroll").scrollTop = 0;
    const paragraph = this.find(".messages > :last-child .text");
    let [written, isKept] = ["", true];
    try {
      for await (const piece of this.stream(text, turn, parent)) {
        if (!written) this.keepDraft();
        written += piece;
        paragraph.replaceChildren(...prose(written));
      }
      this.find(".spoken").textContent = paragraph.textContent;
    } catch (error) {
      // A reply that is stopped or cut off keeps the text that it has. One that is refused leaves nothing.
      isKept = Boolean(written.trim()) && !(error instanceof Failure) && (await this.arrives(turn));
      if (!this.writing.signal.aborted) this.say(wordsFor(error));
    }
    if (!isKept && text !== replaced?.content) {
      this.box.value = [text, this.box.value].filter(Boolean).join("\n\n");
      this.keepDraft();
    }
    if (isKept) await this.refresh();
    this.setWriting(null);
    this.draw();
    this.onChange();
  }

  async *stream(content, turn, parent) {
    const response = await request("POST", `${this.path}/chat/completions`, {
      body: { messages: [{ role: "user", content }], stream: true },
      headers: { "StoryState-Turn": turn, "StoryState-Parent": encodeURIComponent(parent) },
      signal: this.writing.signal,
    });
    for await (const { data } of events(response)) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw Failure.from(502, chunk);
      const [choice] = chunk.choices;
      if (choice?.finish_reason === "content_filter") throw new Failure(WITHHELD);
      if (choice?.delta.content) yield choice.delta.content;
    }
    throw new Error("The stream was cut off.");
  }

  /** StoryState completes a stopped turn a moment after the connection closes. */
  async arrives(turn) {
    for (let wait = 50; wait < 4000; wait *= 2) {
      await pause(wait);
      const head = await api("GET", `${this.path}/head`).catch(() => null);
      if (head?.turn === turn) return true;
    }
    return false;
  }

  setWriting(controller) {
    const { send, stop } = this.form.elements;
    if (hasKeyboard && this.element.contains(document.activeElement)) this.box.focus();
    Object.assign(this, { writing: controller, drawn: null });
    [send.hidden, stop.hidden] = [Boolean(controller), !controller];
    this.find(".messages").ariaBusy = controller && "true";
  }

  edit(message) {
    const Save = async ({ content }) => {
      await api("PATCH", `${this.path}/messages/${encodeURIComponent(message.id)}`, { content });
      await this.refresh();
      this.onChange();
    };
    // Not awaited, so that the dialog closes and the reply can be seen.
    const resend = ({ content }) => void this.reply(content, this.parentOf(message.turn), message);
    const text = field("Text", "textarea", { name: "content", value: message.content, required: true });
    ask("Edit message", text, message.role === "user" ? { "Send again": resend, Save } : { Save });
  }

  changePersona() {
    ask("Your persona", personaFields(this.persona), {
      Save: async (fields) => this.describe(await api("PATCH", this.path, { persona: personaIn(fields) })),
    });
  }
}
