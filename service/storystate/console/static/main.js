import { characterList } from "./characters/list.js";
import { workspace } from "./characters/workspace.js";
import { connection } from "./lib/connection.js";
import { fill, h } from "./lib/dom.js";
import { currentSegments, link, showAgain, takeKey } from "./lib/location.js";
import { applyTheme } from "./lib/preferences.js";
import { session } from "./lib/session.js";
import { keysPage } from "./operator/keys.js";
import { overview } from "./operator/overview.js";
import { tenantPage } from "./operator/tenant.js";
import { tenantList } from "./operator/tenants.js";
import { ownUsagePage } from "./operator/usage.js";
import { outageBanner } from "./shell/outage-banner.js";
import { identify, signInPage } from "./shell/sign-in.js";
import { topBar } from "./shell/top-bar.js";
import { button } from "./ui/buttons.js";
import { confirmUnsaved } from "./ui/dialogs.js";
import { empty } from "./ui/display.js";

// A page is a function of a signal, which aborts when the user leaves, and of the address's further segments.
const operations = { label: "Operations", index: overview };
const keys = { label: "Keys", index: keysPage };
const usage = { label: "Usage", index: ownUsagePage };
const SECTIONS = {
  author: { characters: { label: "Characters", index: characterList, item: workspace }, usage, keys },
  operator: { operations, tenants: { label: "Tenants", index: tenantList, item: tenantPage }, keys },
  monitor: { operations },
};

const RETRY_MS = 3000;

const app = document.getElementById("app");
let visit = new AbortController();
let isAsking = false;

async function navigate({ oldURL }) {
  if (isAsking) return;
  isAsking = true;
  const mayLeave = await confirmUnsaved("Leave", { onPage: true });
  isAsking = false;
  if (mayLeave) await show();
  else if (oldURL) history.pushState(null, "", oldURL);
}

async function show() {
  dispatchEvent(new Event("pagechange"));
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const linkedKey = takeKey();
  if (linkedKey) session.begin(linkedKey);
  document.title = "StoryState";
  const content = session.key ? await signedIn(signal) : signInPage();
  if (signal.aborted) return;
  fill(app, content);
  if (document.activeElement === document.body) app.querySelector("[autofocus]")?.focus();
}

async function signedIn(signal) {
  let bar = null;
  try {
    session.identity ??= await identify(session.key);
    const sections = SECTIONS[session.identity.role];
    const [asked, ...rest] = currentSegments();
    const isKnown = Object.hasOwn(sections, asked);
    const name = isKnown ? asked : Object.keys(sections)[0];
    const page = (isKnown && rest.length > 0 && sections[name].item) || sections[name].index;
    bar = topBar(sections, name);
    return [bar, await page(signal, ...rest)];
  } catch (error) {
    const keyIsUnfit = error.status === 401 || (!session.identity && error.status === undefined);
    if (signal.aborted) return null;
    if (!keyIsUnfit) return [bar, failurePage(error, signal)];
    session.end();
    return signInPage(error.message);
  }
}

function failurePage(error, signal) {
  if (error.mayPass) setTimeout(() => signal.aborted || show(), RETRY_MS);
  const title = error.status === 404 ? "Not found" : "This page could not be loaded";
  const home = h("a.button", { href: link() }, "Go to the start");
  return h("main.page", empty("warning", title, error.message, button("Try again", showAgain), home));
}

// A file that misses a drop target would otherwise replace the console in its tab.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
addEventListener("hashchange", navigate);
app.before(outageBanner);
connection.watch();
applyTheme();
show();
