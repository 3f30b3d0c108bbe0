/** The forms for the two services that a tenant can have of its own: a model provider, and moderation. */

import { h } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { field, input, select } from "../ui/forms.js";

const ON_ERROR = [
  ["refuse", "Refuse the text"],
  ["allow", "Let the text through"],
];

export const providerSettings = {
  title: "Model provider",
  action: "Save provider",

  fields({ provider, models }) {
    return h(
      "div.fields",
      endpointFields(provider, "Provider", "OpenAI-compatible. Empty for the service's own."),
      field("Default model", input("model", { value: provider?.model ?? "" })),
      field(
        "Allowed models",
        input("allowed", { value: models?.join(", ") ?? "" }),
        "Separated by commas. Empty allows any.",
      ),
    );
  },

  change({ allowed, ...values }, { provider, models }) {
    const names = allowed.match(/[^,\s](?:[^,]*[^,\s])?/g);
    const isUntouched = allowed === (models?.join(", ") ?? "");
    return { provider: changedEndpoint(values, provider), models: isUntouched ? undefined : names };
  },
};

export const moderationSettings = {
  title: "Moderation",
  action: "Save moderation",

  fields({ moderation }) {
    return [
      h("p.muted", "Users' messages and the model's replies are checked, and flagged ones are refused."),
      h(
        "div.fields",
        endpointFields(moderation, "Moderation", "An OpenAI-compatible API. Empty turns moderation off."),
        field("Moderation model", input("model", { value: moderation?.model ?? "" })),
        field("If the check fails", select("on_error", ON_ERROR, { value: moderation?.on_error ?? "refuse" })),
      ),
    ];
  },

  change: ({ on_error, ...values }, { moderation }) => ({
    moderation: changedEndpoint(values, moderation, { on_error }),
  }),
};

function endpointFields(saved, name, hint) {
  const key = field(
    `${name} key`,
    input("key", { type: "password", autocomplete: "new-password" }),
    saved?.has_key && "A key is saved. Enter it again to change anything that goes with it.",
  );
  if (saved?.has_key) key.append(h("label.check", input("keyless", { type: "checkbox" }), "Use no key"));
  return [field(`${name} URL`, input("url", { inputmode: "url", value: saved?.url ?? "" }), hint), key];
}

/** The endpoint to save, null to remove it, or undefined if it is as it was. The API takes it only whole. */
function changedEndpoint(values, saved, options = {}) {
  const [url, key, model] = [values.url, values.key, values.model].map((text) => text.trim() || null);
  const { has_key: hasKey, ...before } = saved ?? {};
  if (!url) {
    if (key || (model && model !== before.model)) throw new Error("Enter the URL that the key and the model are for.");
    if (hasKey && !values.keyless)
      throw new Error("Without a URL the saved key goes too. Choose “Use no key” to agree.");
    return saved ? null : undefined;
  }
  const endpoint = { ...before, url, model, ...options };
  if (!key && !values.keyless && same(endpoint, before)) return undefined;
  if (hasKey && !key && !values.keyless) throw new Error("Enter the key again, or choose “Use no key”.");
  return { ...endpoint, key };
}
