import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/location.js";
import { agentTitle } from "../stores/titles.js";
import { button } from "../ui/buttons.js";
import { badge, empty } from "../ui/display.js";
import { acceptDrops, pickFiles } from "../ui/files.js";
import { createCharacter } from "./create.js";
import { portrait } from "./portrait.js";
import { displayName } from "./project.js";
import { importCharacters } from "./transfer.js";

export async function characterList() {
  const cast = h("div.cast");
  const more = button("Show more", addPage);
  let cursor;

  async function addPage() {
    const page = await get("/characters", { cursor, details: true });
    cast.append(...page.characters.map(card));
    cursor = page.next_cursor;
    more.hidden = !cursor;
  }

  await addPage();
  const page = h(
    "main.page",
    h(
      "header",
      h("div.grow", h("h1", "Characters"), h("p.muted", "Drop a project zip or a Character Card here to import it.")),
      button("Import…", async () => importCharacters(await pickFiles(".zip,.png,.json,.charx")), { symbol: "upload" }),
      button("New character", createCharacter, { symbol: "plus", kind: "primary" }),
    ),
    cast.hasChildNodes() ? cast : firstSteps(),
    more,
  );
  return acceptDrops(page, "Drop to import", importCharacters);
}

function firstSteps() {
  const advice = "A preset gives a character the memory, stats and tools that its kind of story needs.";
  return empty("speech", "No characters yet", advice, button("Choose a preset", createCharacter));
}

function card({ id, details: { name, agents, has_errors: isBroken, unverified } }) {
  const view = { id, config: { name } };
  return h(
    "a.card.character-card",
    { href: link("characters", view.id) },
    h("header", portrait(view), h("div.grow", h("h2.clipped", displayName(view)), h("p.clipped", h("small", view.id)))),
    h(
      "div.row",
      isBroken && badge("Has errors", "error"),
      unverified && badge("Unverified code", "warning"),
      agents.length ? agents.map((agent) => badge(agentTitle(agent))) : h("small", "No agents"),
    ),
  );
}
