// Showing the stores whose entries in the character's config.json have `"public": true`.

import { h } from "./dom.js";

const STATS = "studio.character-stats";

const section = (title, ...children) => h("section", {}, h("h2", {}, title), ...children);
const entry = (title, detail) => h("p", {}, h("strong", {}, title), h("small", {}, detail));
const tile = (name, value) => h("div.tile", {}, h("small", {}, name), " ", h("strong", {}, String(value)));
const statTiles = ({ stats = {} }) => Object.entries(stats).map(([name, { value }]) => tile(name, value));

function change({ name, delta, reason }) {
  const amount = h(delta < 0 ? "b.loss" : "b.gain", {}, `${delta < 0 ? "−" : "+"}${Math.abs(delta)} ${name}`);
  return h("p.change", {}, amount, " ", h("small", {}, reason));
}

// By an agent's id. Add your own agents here.
const SECTIONS = {
  [STATS]: ({ store }) =>
    section("Stats", h("div.tiles", {}, statTiles(store)), (store.history ?? []).slice(-4).reverse().map(change)),
  "studio.event-tracker": ({ store, view }) =>
    section(
      "Time",
      entry(view.date),
      Object.entries(view.events).map(([id, { remaining }]) => entry(store.events[id].description, remaining)),
    ),
  "studio.location": ({ store }) =>
    store.current && section("Place", entry(store.current, store.places[store.current]?.description)),
  "studio.quest-log": ({ store }) => {
    const quests = Object.values(store.active ?? {}).map(({ title, description }) => entry(title, description));
    return quests.length && section("Quests", quests);
  },
};

/** Any other store shows its plain values. */
function plain(agent, { store }) {
  const values = Object.entries(store).filter(([, value]) => typeof value !== "object");
  const tiles = values.map(([name, value]) => tile(name, value));
  return tiles.length && section(agent.split(".").at(-1), h("div.tiles", {}, tiles));
}

export function panel(stores) {
  return Object.entries(stores)
    .map(([agent, state]) => (Object.hasOwn(SECTIONS, agent) ? SECTIONS[agent](state) : plain(agent, state)))
    .filter(Boolean);
}

/** For a screen that has no room for the panel. */
export const glance = (stores) => statTiles(stores[STATS]?.store ?? {});
