/** The forms for the two services that a tenant can have of its own: a model provider, and moderation. */

import { h } from "../lib/dom.js";
import { same } from "../lib/json.js";
import { field, input, select } from "../ui/forms.js";

const ON_ERROR = [
  ["refuse", "Refuse the text"],
  ["allow", "Let the text through"],
];

const TRACKING = [
  ["", "Not set"],
  ["auto", "As the model allows"],
  ["tools", "By its tool calls"],
  ["after", "By a second request"],
  ["both", "By both"],
];
const ONE_SYSTEM_MESSAGE = [
  ["", "As the service is set"],
  ["true", "Join them into one"],
  ["false", "Send them separately"],
];

export const providerSettings = {
  title: "Model provider",
  action: "Save provider",

  fields({ provider, models }) {
    const basics = h(
      "div.fields",
      endpointFields(provider, "Provider", "OpenAI-compatible. Empty for the service's own."),
      field("Default model", input("model", { value: provider?.model ?? "" })),
      field(
        "Allowed models",
        input("allowed", { value: models?.join(", ") ?? "" }),
        "Separated by commas. Empty allows any.",
      ),
    );
    return [basics, h("h3", "What this provider's models need"), modelFields(provider ?? {})];
  },

  change({ allowed, ...values }, { provider, models }) {
    const options = modelOptions(values);
    if (
      !values.url.trim() &&
      Object.entries(options).some(([name, value]) => ![undefined, provider?.[name]].includes(value))
    )
      throw new Error("Enter the URL of the provider that these settings are for.");
    const names = allowed.match(/[^,\s](?:[^,]*[^,\s])?/g);
    const isUntouched = allowed === (models?.join(", ") ?? "");
    return { provider: changedEndpoint(values, provider, options), models: isUntouched ? undefined : names };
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

function modelFields({ context_tokens: window = "", tracking = "", one_system_message: isJoined = "" }) {
  return h(
    "div.fields",
    field(
      "Context window",
      input("context_tokens", { inputmode: "numeric", value: String(window) }),
      "How many tokens a model can read at once. Older messages are left out to fit. Empty asks the provider.",
    ),
    field(
      "Tracking the state",
      select("tracking", TRACKING, { value: tracking }),
      "A second request reads each reply for what changed, which suits models that forget to call tools. " +
        "A character's or a request's own choice comes first.",
    ),
    field(
      "System messages",
      select("one_system_message", ONE_SYSTEM_MESSAGE, { value: String(isJoined) }),
      "Join them if the model ignores all but the first. One that refuses them gets them joined anyway.",
    ),
  );
}

/** Those that are not set are undefined. A window that is no number stays text, so that the service refuses it. */
function modelOptions({ context_tokens: typed, tracking, one_system_message: isJoined }) {
  const window = typed.trim();
  return {
    context_tokens: /^\d+(,\d{3})*$/.test(window) ? Number(window.replaceAll(",", "")) : window || undefined,
    tracking: tracking || undefined,
    one_system_message: isJoined ? isJoined === "true" : undefined,
  };
}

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
  const settings = Object.entries({ ...before, url, model, ...options });
  const endpoint = Object.fromEntries(settings.filter(([, value]) => value !== undefined));
  if (!key && !values.keyless && same(endpoint, before)) return undefined;
  if (hasKey && !key && !values.keyless) throw new Error("Enter the key again, or choose “Use no key”.");
  return { ...endpoint, key };
}
