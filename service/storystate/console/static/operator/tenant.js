import { get, path, remove, request, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, words } from "../lib/format.js";
import { same } from "../lib/json.js";
import { go, link } from "../lib/location.js";
import { button, submitButton } from "../ui/buttons.js";
import { ask, confirmLoss } from "../ui/dialogs.js";
import { field, form, input } from "../ui/forms.js";
import { keepFresh } from "../ui/freshness.js";
import { toast } from "../ui/toasts.js";
import { moderationSettings, providerSettings } from "./endpoints.js";
import { keysCard } from "./keys.js";
import { changedLimits, limitFields, TENANT_LIMITS } from "./limits.js";
import { useOfLimit } from "./tenant-load.js";
import { usagePage } from "./usage.js";

const REFRESH_MS = 5000;

/** The form of limits, with what the tenant uses of each kept current. */
function limitSettings(signal, id) {
  const places = new Map();
  const below = (name) => places.get(name) ?? places.set(name, h("div.use")).get(name);
  const showUse = async () => {
    const [usage] = (await get("/ops/summary", { tenant: id })).tenants;
    for (const [name, place] of places) fill(place, useOfLimit(usage, name));
  };
  const { refresh, staleness } = keepFresh(signal, showUse, { everyMs: REFRESH_MS });
  return {
    title: "Limits",
    action: "Save limits",
    fields({ limits }) {
      refresh();
      const group = ([title, meanings]) => [h("h3", title), limitFields(meanings, limits, { below })];
      const hint = h("p.muted", "Empty a field to put its default back. A size may be given as 64 MiB or 2 GiB.");
      return [hint, staleness, Object.entries(TENANT_LIMITS).map(group)];
    },
    change: (values, { limits }) => ({ limits: changedLimits(values, limits) }),
  };
}

export async function tenantPage(signal, id, part) {
  if (part === "usage") return usagePage(signal, id);
  const route = path`/tenants/${id}`;
  const [tenant, keys] = await Promise.all([get(route), keysCard(signal, id)]);
  const deleted = new AbortController();
  const editing = AbortSignal.any([signal, deleted.signal]);
  const title = h("div.grow", h("h1", id), h("p.muted", `A tenant since ${moment(tenant.created)}`));
  const header = h(
    "header",
    title,
    h("a.button", { href: link("tenants", id, "usage") }, "Usage and users' limits"),
    button("Delete tenant", () => deleteTenant(id, route, deleted), { symbol: "trash" }),
  );
  const cards = [providerSettings, moderationSettings, limitSettings(editing, id)].map((settings) =>
    settingsCard(editing, route, tenant, settings),
  );
  return h("main.page", header, keys, cards);
}

/** A form for part of a tenant. `change` turns its values, and the tenant that it showed, into a PATCH. */
function settingsCard(signal, route, tenant, { title, action, fields, change }) {
  const card = h("section.card.stack", { "aria-label": title });

  function show(seen) {
    const save = async (values) => {
      show(await saveOver(seen, route, change(values, seen)));
      toast("Saved.");
    };
    const submit = submitButton(action);
    submit.dataset.focus = action;
    return fill(card, h("h2", title), form(save, fields(seen), submit, { guard: { name: `“${title}”`, signal } }));
  }

  return show(tenant);
}

/** The service refuses the write if the tenant changes between the check and the write, and it is then checked again. */
async function saveOver(seen, route, wanted) {
  const response = await send("GET", route);
  const now = await response.json();
  if (!(await mayOverwrite(wanted, seen, now))) throw new Error("Nothing was saved.");
  return request("PATCH", route, { json: wanted, headers: { "If-Match": response.headers.get("ETag") } }).catch(
    (error) => (error.status === 412 ? saveOver(now, route, wanted) : Promise.reject(error)),
  );
}

/** Asks first if someone else has changed one of the same settings since the form was shown. */
function mayOverwrite({ limits = {}, ...wanted }, seen, now) {
  const clashes = [
    ...Object.keys(wanted).filter((name) => wanted[name] !== undefined && !same(seen[name], now[name])),
    ...Object.keys(limits).filter((name) => seen.limits[name] !== now.limits[name]),
  ];
  const consequence = `Since you opened this page, someone changed: ${clashes.map(words).join(", ")}. Reload to see it.`;
  return clashes.length === 0 || confirmLoss("Changed elsewhere", consequence, "Overwrite");
}

function deleteTenant(id, route, deleted) {
  const fields = [
    h("p", "Its keys, characters and conversations are deleted for good."),
    field("Type its id to confirm", input("typed")),
  ];
  const submit = async ({ typed }) => {
    if (typed !== id) throw new Error(`That is not ${id}.`);
    await remove(route);
    deleted.abort();
    go("tenants");
  };
  return ask(`Delete ${id}?`, fields, "Delete", submit, { danger: true });
}
