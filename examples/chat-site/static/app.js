// The list of chats, and which screen is shown: `#ID` is a chat, and no hash is the gallery.

import { api, chatPath, list, wordsFor } from "./api.js";
import { gallery, portrait, profileOf } from "./characters.js";
import { Chat } from "./chat.js";
import { ask, field, h, iconButton, prose, redraw } from "./dom.js";

const PAGE = 30;
const [main, nav] = [document.querySelector("main"), document.querySelector("nav")];
// A chat that was left goes on receiving its reply.
const opened = new Map();
let screen;
let listed = PAGE;
let listings = 0;

const currentId = () => decodeURIComponent(location.hash.slice(1));

async function route() {
  const { hash } = location;
  listChats();
  const next = await (hash ? openChat() : gallery()).catch(trouble);
  if (hash !== location.hash) return;
  screen?.leave?.();
  screen = next;
  main.replaceChildren(screen.element);
  document.title = `${screen.title} · Fireside`;
  screen.enter?.();
}

async function openChat() {
  const id = currentId();
  if (!opened.has(id)) opened.set(id, await Chat.open(id, listChats));
  return opened.get(id);
}

function trouble(error) {
  const element = h(
    "div.trouble",
    {},
    h("h1", {}, "The story is interrupted"),
    h("p.lead", { role: "alert" }, wordsFor(error)),
    h("button.primary", { onclick: route }, "Try again"),
    location.hash && h("a.button", { href: "#" }, "All characters"),
  );
  return { element, title: "Interrupted" };
}

async function listChats() {
  const listing = ++listings;
  try {
    const { items, hasMore } = await list("/v1/conversations", "conversations", { order: "recent" }, listed);
    const rows = await Promise.all(items.map(async (chat) => row(chat, await profileOf(chat.character))));
    const more = hasMore && h("li", {}, h("button.more", { name: "older", onclick: listMore }, "Older chats"));
    const none = !rows.length && h("li.empty", {}, "The stories that you begin will wait for you here.");
    if (listing === listings) redraw(nav.querySelector("ul"), [...rows, more, none]);
  } catch (error) {
    // The list stays as it was. The screen beside it tells of an outage.
    console.warn(error);
  }
}

function listMore() {
  listed += PAGE;
  listChats();
}

function row(chat, profile) {
  const title = chat.title || profile.name;
  const href = `#${encodeURIComponent(chat.id)}`;
  const link = h(
    "a",
    { href, name: chat.id, ariaCurrent: href === location.hash ? "page" : null },
    portrait(profile),
    h("strong", {}, title),
    h("small", {}, prose(chat.last_message?.content ?? "Nothing said yet")),
  );
  return h(
    "li",
    {},
    link,
    iconButton("pen", `Rename ${title}`, () => rename(chat, profile), { name: `rename ${chat.id}` }),
    iconButton("bin", `Delete ${title}`, () => remove(chat, title), { name: `delete ${chat.id}` }),
  );
}

function rename(chat, profile) {
  const input = { name: "title", value: chat.title ?? "", placeholder: profile.name, maxLength: 200 };
  ask("Rename chat", field("Title", "input", { ...input, autocomplete: "off" }), {
    async Save({ title }) {
      const renamed = await api("PATCH", chatPath(chat.id), { title: title.trim() || null });
      opened.get(chat.id)?.describe(renamed);
      listChats();
    },
  });
}

function remove(chat, title) {
  ask("Delete this chat?", h("p.text", {}, `“${title}” and all of its messages will be gone for good.`), {
    async Delete() {
      await api("DELETE", chatPath(chat.id));
      opened.get(chat.id)?.forget();
      opened.delete(chat.id);
      if (chat.id === currentId()) location.hash = "";
      else listChats();
    },
  });
}

nav.onclick = (event) => event.target.closest("a") && nav.hidePopover();
addEventListener("hashchange", route);
// A browser allows few connections to one server, so a tab that nobody sees gives its event stream up.
document.addEventListener("visibilitychange", () => (document.hidden ? screen?.leave?.() : screen?.follow?.()));
route();
