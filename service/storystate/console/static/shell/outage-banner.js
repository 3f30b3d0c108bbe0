import { connection } from "../lib/connection.js";
import { fill, h } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { button } from "../ui/buttons.js";
import { notice } from "../ui/display.js";
import { signOut } from "./sign-in.js";

/** Says when no page can be trusted. The page stays, so that nothing typed into it is lost. */
export const outageBanner = h("div.banners");

function render() {
  const { outage } = connection;
  if (session.interruption) {
    fill(outageBanner, notice("error", session.interruption, button("Sign in again", signOut)));
  } else if (outage) {
    const since = new Date(outage.since).toLocaleTimeString();
    fill(outageBanner, notice("error", `${outage.reason} This page may be out of date since ${since}. Trying again…`));
  } else {
    fill(outageBanner);
  }
}

connection.addEventListener("change", render);
session.addEventListener("change", render);
