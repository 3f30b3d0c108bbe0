import { getAll, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { session } from "../lib/session.js";
import { button } from "../ui/buttons.js";
import { ask, confirmLoss, openDialog } from "../ui/dialogs.js";
import { badge, table } from "../ui/display.js";
import { choice, field, input, select } from "../ui/forms.js";
import { keepFresh } from "../ui/freshness.js";

const DAY_SECONDS = 86_400;
const SOON_MS = 7 * DAY_SECONDS * 1000;
const LIFETIMES = [
  ["", "Never"],
  ...[1, 7, 30, 90, 365].map((days) => [days * DAY_SECONDS, `In ${count(days, "day")}`]),
];

export async function keysPage(signal) {
  const { tenant } = session.identity;
  const purpose = tenant
    ? "Author keys manage this tenant. Player keys are for a chat frontend."
    : "Monitor keys read metrics and operations. A tenant's keys are on its own page.";
  const header = h("header", h("div.grow", h("h1", "Keys"), h("p.muted", purpose)));
  return h("main.page", header, await keysCard(signal, tenant));
}

/** The keys of a tenant, or with null the monitor keys. */
export async function keysCard(signal, tenant) {
  const list = h("div");

  async function read() {
    const { keys } = await getAll("/keys", "keys", { tenant });
    const rows = keys.toSorted((a, b) => Date.parse(b.created) - Date.parse(a.created)).map(row);
    const headings = ["Key", "Role", "Bound to", "Made", "Expires", ""];
    fill(list, keys.length ? table(headings, rows) : h("p.muted", "There are none yet."));
  }

  function row({ id, name, role, manage, user, conversation, created, expires }) {
    const binding = [user && `user ${user}`, conversation && `conversation ${conversation}`].filter(Boolean).join(", ");
    const revoke = () =>
      confirmLoss(`Revoke ${name ?? id}?`, "Whatever uses this key loses access at once.", "Revoke", () =>
        remove(path`/keys/${id}`),
      );
    return [
      h("div", name && h("div", h("strong", name)), h("code", id)),
      badge(manage ? `${role}, manages` : role),
      binding || "–",
      moment(created),
      expiry(expires),
      button("Revoke", async () => (await revoke()) && refresh(), { "data-focus": id }),
    ];
  }

  async function add() {
    let made;
    const issue = async ({ role = "monitor", name, lifetime, user, conversation, manage }) => {
      const about = { name: name.trim() || null, expires_in: Number(lifetime) || null };
      const reach = { user: user || null, conversation: conversation || null, manage: Boolean(manage) };
      made = { role, ...(await post("/keys", { role, tenant, ...about, ...reach })) };
    };
    const fields = [
      h(
        "div.fields",
        field("Name", input("name", { placeholder: "What it is for" })),
        field("Expires", select("lifetime", LIFETIMES)),
      ),
      tenant && roleFields(),
    ];
    if (!(await ask("New key", fields, "Create", issue))) return;
    revealKey(made.key, made.role);
    await refresh();
  }

  await read();
  const { refresh, staleness } = keepFresh(signal, read);
  const title = h("h2.grow", tenant ? `Keys of ${tenant}` : "Monitor keys");
  return h("section.card.stack", h("div.row", title, button("New key", add, { symbol: "key" })), staleness, list);
}

export function revealKey(key, role) {
  const secret = input("key", { value: key, readonly: true, class: "mono", onfocus: () => secret.select() });
  const signIn = h(
    "a.button",
    { href: `/console#/?key=${key}`, target: "_blank", rel: "noopener" },
    "Open the console with it",
  );
  return openDialog(
    `Your new ${role} key`,
    h("div.stack", field("Key", secret, "Copy it now. It is not shown again."), role !== "player" && signIn),
  );
}

function expiry(expires) {
  if (!expires) return "Never";
  const left = Date.parse(expires) - Date.now();
  return h(
    "span",
    moment(expires),
    " ",
    left < SOON_MS && (left > 0 ? badge("Soon", "warning") : badge("Expired", "error")),
  );
}

function roleFields() {
  const forPlayers = h(
    "fieldset.stack",
    h("div.fields", field("Only this user", input("user")), field("Only this conversation", input("conversation"))),
    h("small", "Bind a player key before you give it to an end user's own client."),
    h(
      "label.check",
      input("manage", { type: "checkbox" }),
      "It may list and delete conversations, and if unbound, make tokens",
    ),
  );
  const onchange = ({ target }) => {
    forPlayers.disabled = forPlayers.hidden = target.value !== "player";
  };
  return [
    choice("role", "player", "Player", "Plays conversations, and cannot change characters.", {
      checked: true,
      onchange,
    }),
    choice("role", "author", "Author", "Does everything in this tenant.", { onchange }),
    forPlayers,
  ];
}
