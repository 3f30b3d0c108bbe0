import { h } from "../lib/dom.js";
import { link } from "../lib/location.js";
import { session } from "../lib/session.js";
import { iconButton } from "../ui/buttons.js";
import { tabs } from "../ui/display.js";
import { openSettings } from "./settings.js";
import { signOut } from "./sign-in.js";

export function topBar(sections, current) {
  const { role, tenant } = session.identity;
  return h(
    "header.top-bar",
    h(
      "a.brand",
      { href: link(), "aria-label": "StoryState" },
      h("img", { src: "/console/favicon.svg", alt: "" }),
      h("span", "StoryState"),
    ),
    tabs(
      "Sections",
      Object.entries(sections).map(([name, { label }]) => [label, link(name), name === current]),
    ),
    h("span.who", tenant ? `${tenant} · ${role}` : role),
    iconButton("sliders", "Settings", openSettings),
    iconButton("leave", "Sign out", signOut),
  );
}
