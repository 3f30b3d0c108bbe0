// The gallery, characters' pictures, and beginning a story.

import { api, request, wordsFor } from "./api.js";
import { ask, field, fromTemplate, h, prose } from "./dom.js";

const PAGE = 24;
// The hues of a sky and of its horizon.
const DUSKS = [
  [250, 200],
  [285, 350],
  [345, 420],
  [215, 150],
  [300, 400],
  [265, 300],
];
const profiles = new Map();

export function profileOf(id) {
  if (!profiles.has(id)) {
    profiles.set(id, loadProfile(id));
    profiles.get(id).catch(() => profiles.delete(id));
  }
  return profiles.get(id);
}

async function loadProfile(id) {
  const profile = await api("GET", `/v1/characters/${encodeURIComponent(id)}/profile`);
  // An <img> cannot send a token.
  const download = async () => URL.createObjectURL(await (await request("GET", profile.avatar)).blob());
  return { ...profile, picture: profile.avatar && download().catch(() => null) };
}

/** The avatar, over an initial in a landscape whose colours come from the character's id. */
export function portrait({ id, name, picture }) {
  const [initial] = name.replace(/^the\s+/i, "");
  const element = h("span.portrait", { ariaHidden: "true" }, h("b", {}, initial));
  const seed = [...id].reduce((sum, letter) => (sum * 84 + letter.codePointAt(0)) % 9973, 0);
  const [sky, horizon] = DUSKS[seed % DUSKS.length];
  element.style.setProperty("--sky", sky);
  element.style.setProperty("--horizon", horizon);
  element.style.setProperty("--moon", `${seed % 7 < 4 ? 16 + (seed % 9) : 84 - (seed % 9)}%`);
  picture?.then((src) => src && element.append(h("img", { src, alt: "", onerror: (event) => event.target.remove() })));
  return element;
}

export async function gallery() {
  const element = fromTemplate("gallery");
  const [cards, more] = [element.querySelector(".cards"), element.querySelector(".more")];
  const { data: characters } = await api("GET", "/v1/models");
  const showMore = async () => {
    const shown = cards.children.length;
    const page = await Promise.all(characters.slice(shown, shown + PAGE).map(({ id }) => profileOf(id)));
    if (shown === cards.children.length) cards.append(...page.map(card));
    more.textContent = "More characters";
    more.hidden = cards.children.length === characters.length;
  };
  more.onclick = () => showMore().catch((error) => more.replaceChildren(wordsFor(error)));
  await showMore();
  return { element, title: "Characters", enter: () => element.querySelector("h1").focus() };
}

function card(profile) {
  const tags = profile.tags.slice(0, 3).map((tag) => h("span", {}, tag));
  return h(
    "button.card",
    { onclick: () => begin(profile) },
    portrait(profile),
    h("strong", {}, profile.name),
    h("span.blurb", {}, prose(profile.creator_notes || profile.greetings[0] || "")),
    h("span.tags", {}, tags),
  );
}

function begin(profile) {
  const about = [
    profile.creator && h("small", {}, `By ${profile.creator}`),
    profile.creator_notes && h("p.text.about", {}, prose(profile.creator_notes)),
  ];
  const start = async (fields) => {
    localStorage.persona = JSON.stringify(fields);
    const greeting = profile.greetings.length ? 0 : null;
    const chat = await api("POST", "/v1/conversations", {
      character: profile.id,
      persona: personaIn(fields),
      greeting,
    });
    location.hash = encodeURIComponent(chat.id);
  };
  const persona = personaFields(JSON.parse(localStorage.persona ?? "null"));
  ask(profile.name, [...about, ...persona], { "Begin the story": start }, portrait(profile));
}

export function personaFields(persona) {
  const name = { name: "name", value: persona?.name ?? "", maxLength: 200, required: true, pattern: ".*\\S.*" };
  const description = { name: "description", value: persona?.description ?? "", maxLength: 20_000 };
  return [
    field("Your name in the story", "input", { ...name, autocomplete: "off", autofocus: true }),
    field("About you (optional)", "textarea", { ...description, placeholder: "A pedlar with wet boots and a secret" }),
  ];
}

export const personaIn = ({ name, description }) => ({ name: name.trim(), description: description.trim() || null });
