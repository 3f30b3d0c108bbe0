import { path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask } from "../ui/dialogs.js";
import { field, input } from "../ui/forms.js";
import { toast } from "../ui/toasts.js";
import { changedLimits, limitFields, USER_LIMITS } from "./limits.js";

/** Without a user, it asks which. Only the operator names a tenant. */
export async function editUserLimits(tenant, user) {
  const id = user ?? (await askWhom());
  if (!id) return;
  const change = (limits) => request("PATCH", path`/users/${id}`, { json: { limits }, query: { tenant } });
  // An empty change reads the limits alone. A GET would export all that is held about the user.
  const { limits } = await change({});
  const fields = [
    h("p.muted", "These hold with any key. Where one is empty, a token has the tenant's default, and a key has none."),
    limitFields(USER_LIMITS, limits, { placeholder: "Not set" }),
  ];
  const save = (values) => change(changedLimits(values, limits));
  if (await ask(`Limits of ${id}`, fields, "Save", save, { kind: "wide" })) toast("Saved.");
}

async function askWhom() {
  let id;
  const control = field("User", input("user", { required: true }), "The id that your site gives them.");
  await ask("A user's limits", control, "Open", ({ user }) => {
    id = user.trim();
    if (/^\.{0,2}$/.test(id)) throw new Error("Enter the user's id.");
  });
  return id;
}
