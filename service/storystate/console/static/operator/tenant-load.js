/** The parts of Operations that are about tenants: what each uses, which are at a limit, and what was refused. */

import { h } from "../lib/dom.js";
import { number, words } from "../lib/format.js";
import { link } from "../lib/location.js";
import { session } from "../lib/session.js";
import { badge, meter, notice, table } from "../ui/display.js";
import { isSize, limitAmount } from "./limits.js";

// A write that would pass a limit is refused, so a tenant that is stuck stands just under it.
const NEARLY = 0.9;
const MOST_WARNED = 5;
// By limit, the figure in a tenant's usage that counts towards it.
const USED = {
  stored_bytes: "stored_bytes",
  overhead_bytes: "overhead_bytes",
  kept_bytes: "kept_bytes",
  queued_bytes: "queued_bytes",
  queued_jobs: "queued_jobs",
  model_tokens_per_day: "model_tokens_today",
};
const CAUSES = { provider: "The model provider's own limit", other: "The service was busy, or another bound" };

const share = (tenant, limit) => tenant[USED[limit]] / tenant.limits[limit];

function nameOf({ id }, place) {
  const mayOpen = session.identity.role === "operator";
  return mayOpen ? h("a", { href: link("tenants", id), "data-focus": `${place} ${id}` }, id) : id;
}

function useOf(tenant, limit) {
  const [used, most] = [tenant[USED[limit]], tenant.limits[limit]].map((value) => limitAmount(limit, value));
  return h("span", used, h("small", ` of ${most}`));
}

const meterOf = (tenant, limit) => meter(tenant[USED[limit]], tenant.limits[limit], useOf(tenant, limit));

/** What a tenant's usage tells of one limit. Only totals have a level: the others bound one request or one item. */
export function useOfLimit(tenant, limit) {
  const refused = tenant.refusals[limit];
  return [
    Object.hasOwn(USED, limit) && meterOf(tenant, limit),
    limit === "requests_per_second" && h("div.meter", `${number(tenant.requests)} in the last five minutes`),
    refused && badge(`${number(refused)} refused in five minutes`, "warning"),
  ];
}

export function memoryTable({ tenants }) {
  if (tenants.length === 0) return h("p.muted", "There are no tenants yet.");
  const limits = Object.keys(USED).filter(isSize);
  const total = (tenant) => limits.reduce((sum, limit) => sum + tenant[limit], 0);
  const row = (tenant) => [nameOf(tenant, "memory"), ...limits.map((limit) => meterOf(tenant, limit))];
  return table(["Tenant", ...limits.map(words)], tenants.toSorted((a, b) => total(b) - total(a)).map(row));
}

export function limitWarnings(tenants) {
  const fullest = tenants
    .flatMap((tenant) => Object.keys(USED).map((limit) => ({ tenant, limit, used: share(tenant, limit) })))
    .filter(({ used }) => used >= NEARLY)
    .sort((a, b) => b.used - a.used);
  const warning = ({ tenant, limit, used }) => {
    const text = ` ${used >= 1 ? "has reached" : "is near"} its limit “${words(limit)}”: `;
    return notice("warning", [nameOf(tenant, limit), text, useOf(tenant, limit)]);
  };
  const more = fullest.length - MOST_WARNED;
  return [
    fullest.slice(0, MOST_WARNED).map(warning),
    more > 0 && notice("warning", `And ${number(more)} more, at ${NEARLY * 100}% of a limit or above.`),
  ];
}

export function tenantsTable({ tenants, next_cursor: more }) {
  if (tenants.length === 0) return h("p.muted", "There are no tenants yet.");
  const counts = ["characters", "conversations", "requests", "errors", "throttled", "queued_jobs"];
  const row = (tenant) => [
    nameOf(tenant, "use"),
    ...counts.map((name) => number(tenant[name])),
    useOf(tenant, "model_tokens_per_day"),
  ];
  const busiestFirst = tenants.toSorted((a, b) => b.requests - a.requests);
  return [
    table(["Tenant", ...counts.map(words), "Tokens today"], busiestFirst.map(row)),
    more && h("small", `Only the first ${number(tenants.length)} tenants are shown.`),
  ];
}

export function refusalsTable({ tenants, traffic }) {
  const rows = Object.entries(traffic.refusals ?? {}).flatMap(([limit, total]) => {
    const cause = CAUSES[limit] ?? words(limit);
    const refused = tenants.filter(({ refusals }) => refusals[limit]);
    const rest = refused.reduce((left, { refusals }) => left - refusals[limit], total);
    const own = refused.map((tenant) => [cause, nameOf(tenant, `refused ${limit}`), tenant.refusals[limit]]);
    return rest > 0 ? [...own, [cause, "None that is listed", rest]] : own;
  });
  if (rows.length === 0) return h("p.muted", "No request was refused for a limit.");
  const mostFirst = rows.sort((a, b) => b[2] - a[2]).map(([cause, who, times]) => [cause, who, number(times)]);
  return table(["Limit", "Tenant", "Refused"], mostFirst);
}
