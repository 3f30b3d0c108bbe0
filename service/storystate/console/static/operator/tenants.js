import { getAll, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { link } from "../lib/location.js";
import { button } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { empty, table } from "../ui/display.js";
import { field, input } from "../ui/forms.js";
import { keepFresh } from "../ui/freshness.js";
import { revealKey } from "./keys.js";

export async function tenantList(signal) {
  const list = h("section.card");

  async function read() {
    const { tenants } = await getAll("/tenants", "tenants");
    const row = ({ id, created, provider }) => [
      h("a", { href: link("tenants", id) }, id),
      provider?.url ?? "The service's own",
      moment(created),
    ];
    const none = empty(
      "key",
      "No tenants yet",
      "A tenant keeps one team's characters and conversations apart from all others.",
    );
    fill(list, tenants.length ? table(["Tenant", "Model provider", "Made"], tenants.map(row)) : none);
  }

  async function add() {
    let issued;
    const create = async ({ id }) => (issued = await post("/tenants", { id: id.trim() }));
    if (!(await ask("New tenant", field("Id", input("id", { required: true })), "Create", create))) return;
    revealKey(issued.key, "author");
    await refresh();
  }

  await read();
  const { refresh, staleness } = keepFresh(signal, read);
  return h(
    "main.page",
    h("header", h("h1.grow", "Tenants"), button("New tenant", add, { symbol: "plus", kind: "primary" })),
    staleness,
    list,
  );
}
