import { getAll, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { session } from "../lib/session.js";
import { button } from "../ui/buttons.js";
import { ask, confirmLoss, openDialog } from "../ui/dialogs.js";
import { badge, table } from "../ui/display.js";
import { choice, field, input } from "../ui/forms.js";

export async function keysPage() {
  const { tenant } = session.identity;
  const purpose = tenant
    ? "Author keys manage this tenant. Player keys are for a chat frontend."
    : "Monitor keys read metrics and operations. A tenant's keys are on its own page.";
  return h("main.page", h("header", h("div.grow", h("h1", "Keys"), h("p.muted", purpose))), await keysCard(tenant));
}

/** The keys of a tenant, or with null the monitor keys. */
export async function keysCard(tenant) {
  const list = h("div");

  async function refresh() {
    const { keys } = await getAll("/keys", "keys", { tenant });
    fill(
      list,
      keys.length ? table(["Id", "Role", "Bound to", "Made", ""], keys.map(row)) : h("p.muted", "There are none yet."),
    );
  }

  function row({ id, role, user, conversation, created }) {
    const binding = [user && `user ${user}`, conversation && `conversation ${conversation}`].filter(Boolean).join(", ");
    const revoke = () =>
      confirmLoss(`Revoke ${id}?`, "Whatever uses this key loses access at once.", "Revoke", () =>
        remove(path`/keys/${id}`),
      );
    return [
      h("code", id),
      badge(role),
      binding || "–",
      moment(created),
      button("Revoke", async () => (await revoke()) && refresh()),
    ];
  }

  async function add() {
    let made;
    const issue = async ({ role = "monitor", user, conversation }) => {
      made = {
        role,
        ...(await post("/keys", { role, tenant, user: user || null, conversation: conversation || null })),
      };
    };
    await (tenant ? ask("New key", roleFields(), "Create", issue) : issue({}));
    if (!made) return;
    await refresh();
    revealKey(made.key, made.role);
  }

  await refresh();
  const title = h("h2.grow", tenant ? `Keys of ${tenant}` : "Monitor keys");
  return h("section.card.stack", h("div.row", title, button("New key", add, { symbol: "key" })), list);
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

function roleFields() {
  return [
    choice("role", "player", "Player", "Plays conversations, and cannot change characters.", { checked: true }),
    choice("role", "author", "Author", "Does everything in this tenant."),
    h("div.fields", field("Only this user", input("user")), field("Only this conversation", input("conversation"))),
    h("small", "Bind a player key before you give it to an end user's own client."),
  ];
}
