import { request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { showAgain } from "../lib/location.js";
import { session } from "../lib/session.js";
import { abandonUnsaved, unsavedWork } from "../lib/unsaved.js";
import { submitButton } from "../ui/buttons.js";
import { confirmUnsaved } from "../ui/dialogs.js";
import { notice } from "../ui/display.js";
import { field, form, input } from "../ui/forms.js";

export async function identify(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not a key. A key has no spaces and only ASCII characters.");
  const identity = await request("GET", "/whoami", { key });
  if (identity.role === "player") {
    throw new Error("That is a player key, for a chat frontend. The console takes an author, admin or monitor key.");
  }
  return identity;
}

export async function signOut() {
  if (!(await confirmUnsaved("Sign out"))) return;
  abandonUnsaved();
  session.end();
  // A reload leaves nothing of the tenant in memory.
  location.assign("/console");
}

// Signed out by another tab. With unsaved work the page stays, without its key, so that the text can be copied.
session.addEventListener("signedout", () => unsavedWork().length === 0 && location.assign("/console"));

export function signInPage(reason) {
  const signIn = async ({ key, remember }) => {
    await identify(key.trim());
    session.begin(key.trim(), { remember: Boolean(remember) });
    showAgain();
  };
  const fields = [
    field(
      "Key",
      input("key", { type: "password", required: true, autofocus: true }),
      "An author key opens a tenant's characters. The admin key opens tenants and operations.",
    ),
    h("label.check", h("input", { type: "checkbox", name: "remember" }), "Stay signed in on this device"),
  ];
  return h(
    "main.sign-in",
    h(
      "div.card",
      h("img", { src: "/console/favicon.svg", alt: "", width: 44, height: 44 }),
      h("h1", "StoryState"),
      h("p.muted", "Memory, game state and tools for your characters."),
      reason && notice("warning", reason),
      form(signIn, fields, submitButton("Sign in")),
    ),
  );
}
