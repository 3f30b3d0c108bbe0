import { get, patch, path, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, moment, words } from "../lib/format.js";
import { asText, parseNumber } from "../lib/json.js";
import { go } from "../lib/location.js";
import { button, submitButton } from "../ui/buttons.js";
import { ask } from "../ui/dialogs.js";
import { field, form, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { keysCard } from "./keys.js";

export async function tenantPage(_signal, id) {
  const route = path`/tenants/${id}`;
  const [tenant, keys] = await Promise.all([get(route), keysCard(id)]);
  const card = (title, content) => {
    const save = async (change) => {
      show(await patch(route, change));
      toast("Saved.");
    };
    const element = h("section.card.stack");
    const show = (current) => fill(element, h("h2", title), content(current, save));
    return show(tenant);
  };
  const title = h("div.grow", h("h1", id), h("p.muted", `A tenant since ${moment(tenant.created)}`));
  const header = h(
    "header",
    title,
    button("Delete tenant", () => deleteTenant(id, route), { symbol: "trash" }),
  );
  return h("main.page", header, keys, card("Model provider", providerForm), card("Limits", limitsForm));
}

function providerForm({ provider, models }, save) {
  const keyHint = provider?.has_key && "A key is saved. Enter it again to change the URL or the default model.";
  const fields = h(
    "div.fields",
    field(
      "Base URL",
      input("url", { type: "url", value: provider?.url ?? "" }),
      "OpenAI-compatible. Empty for the service's own.",
    ),
    field("Provider key", input("key", { type: "password", autocomplete: "new-password" }), keyHint),
    field("Default model", input("model", { value: provider?.model ?? "" })),
    field("Allowed models", input("allowed", { value: models?.join(", ") ?? "" }), "Separated by commas."),
  );
  const submit = ({ url, key, model, allowed }) => {
    const names = allowed
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean);
    const change = { models: names.length ? names : null };
    if (key || url !== (provider?.url ?? "") || model !== (provider?.model ?? "")) {
      if (url && url === provider?.url && provider.has_key && !key) throw new Error("Enter the provider key again.");
      const { has_key: _, ...options } = provider ?? {};
      change.provider = url ? { ...options, url, key: key || null, model: model || null } : null;
    }
    return save(change);
  };
  return form(submit, fields, submitButton("Save provider"));
}

function limitsForm({ limits }, save) {
  const fields = Object.entries(limits).map(([name, value]) =>
    field(
      words(name),
      input(name, { value: asText(value), inputmode: "decimal" }),
      name.endsWith("_bytes") && bytes(value),
    ),
  );
  const submit = (values) => {
    const changed = Object.entries(values).filter(([name, text]) => text !== asText(limits[name]));
    return save({
      limits: Object.fromEntries(changed.map(([name, text]) => [name, text ? parseNumber(text, words(name)) : null])),
    });
  };
  return form(submit, h("div.fields", fields), [
    h("small.grow", "Empty a field to put its default back."),
    submitButton("Save limits"),
  ]);
}

function deleteTenant(id, route) {
  const fields = [
    h("p", "Its keys, characters and conversations are deleted for good."),
    field("Type its id to confirm", input("typed")),
  ];
  const submit = async ({ typed }) => {
    if (typed !== id) throw new Error(`That is not ${id}.`);
    await remove(route);
    go("tenants");
  };
  return ask(`Delete ${id}?`, fields, "Delete", submit, { danger: true });
}
