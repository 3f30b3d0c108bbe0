import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, milliseconds, moment, number } from "../lib/format.js";
import { link } from "../lib/location.js";
import { session } from "../lib/session.js";
import { chart } from "../ui/chart.js";
import { notice, table } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";

const REFRESH_MS = 3000;
const WORRYING_SECONDS = { queue: 5, snapshots: 300 };

export async function overview(signal) {
  const body = h("div.stack");
  const read = async () => fill(body, sections(await get("/ops/summary", { limit: 1000 })));
  await read();
  const { staleness } = keepFresh(signal, read, { everyMs: REFRESH_MS });
  const title = h("div.grow", h("h1", "Operations"), h("p.muted", "All replicas, over the last five minutes."));
  return h("main.page", h("header", title), staleness, body);
}

function sections(summary) {
  const requests = summary.traffic.history.map((step) => step.requests);
  return [
    ...summary.redis_warnings.map((warning) => notice("warning", warning)),
    h("div.figures", figures(summary)),
    h(
      "section.card.stack",
      h("h2", "Traffic"),
      chart(requests, "Requests in each ten seconds", { axis: true, stepped: true }),
      h("small", "Requests in each ten seconds"),
    ),
    h("section.card.stack", h("h2", "Tenants"), usage(summary)),
    h("section.card.stack", h("h2", "Processes"), processes(summary)),
    summary.redis_nodes.length > 1 && h("section.card.stack", h("h2", "Redis nodes"), nodes(summary)),
  ];
}

function figures({ traffic, queue, workers, redis, sandbox_kills: kills, version, ...summary }) {
  const { snapshot_lag_seconds: lag, snapshot_pending: pending, snapshot_failure: failure } = summary;
  const latency = traffic.latency_ms;
  const reasons = Object.entries(kills).map(([reason, times]) => `${number(times)} ${reason}`);
  const memoryCap = redis.max_memory_bytes ? `of ${bytes(redis.max_memory_bytes)}` : "no cap";
  return [
    figure("Requests a second", number(traffic.requests_per_second), `${number(traffic.requests)} in all`),
    figure(
      "Median latency",
      latency ? milliseconds(latency.p50) : "–",
      latency ? `p95 ${milliseconds(latency.p95)}, p99 ${milliseconds(latency.p99)}` : "no requests",
    ),
    figure("Server errors", number(traffic.errors), `${number(traffic.throttled)} throttled`, traffic.errors > 0),
    figure(
      "Queue",
      count(queue.jobs, "job"),
      `oldest ${number(queue.oldest_seconds)} s, room for ${number(queue.capacity)}`,
      queue.oldest_seconds > WORRYING_SECONDS.queue,
    ),
    figure("Workers", number(workers), workers ? `version ${version}` : "nothing can run", workers === 0),
    figure(
      "Snapshot lag",
      `${number(lag)} s`,
      failure ? `failing: ${failure}` : `${number(pending)} waiting`,
      Boolean(failure) || lag > WORRYING_SECONDS.snapshots,
    ),
    figure("Redis memory", bytes(redis.memory_bytes), `${memoryCap}, ${count(redis.replicas, "replica")}`),
    figure(
      "Sandboxes stopped",
      number(Object.values(kills).reduce((sum, times) => sum + times, 0)),
      reasons.join(", ") || "none passed a limit",
    ),
  ];
}

function figure(label, value, detail, isWorrying = false) {
  return h(
    "div.card.figure",
    { class: isWorrying && "warning", role: "group", "aria-label": label },
    h("h4", label),
    h("strong", value),
    h("small", detail),
  );
}

function usage({ tenants, next_cursor: more }) {
  if (tenants.length === 0) return h("p.muted", "There are no tenants yet.");
  const of = (used, limit, format) => [format(used), h("small", ` of ${format(limit)}`)];
  const row = (tenant) => [
    session.identity.role === "operator"
      ? h("a", { href: link("tenants", tenant.id), "data-focus": tenant.id }, tenant.id)
      : tenant.id,
    ...["characters", "conversations", "requests", "throttled", "queued_jobs"].map((name) => number(tenant[name])),
    of(tenant.stored_bytes, tenant.limits.stored_bytes, bytes),
    of(tenant.model_tokens_today, tenant.limits.model_tokens_per_day, number),
  ];
  const headings = [
    "Tenant",
    "Characters",
    "Conversations",
    "Requests",
    "Throttled",
    "Queued",
    "Stored",
    "Tokens today",
  ];
  const busiestFirst = tenants.toSorted((a, b) => b.requests - a.requests);
  return [
    table(headings, busiestFirst.map(row)),
    more && h("small", `Only the first ${number(tenants.length)} tenants are shown.`),
  ];
}

function nodes(summary) {
  const row = ({ address, partitions, state }) => [
    address,
    number(partitions),
    state ? bytes(state.memory_bytes) : "–",
    state?.max_memory_bytes ? bytes(state.max_memory_bytes) : "–",
    state ? number(state.replicas) : "–",
  ];
  return table(["Address", "Partitions", "Memory", "Cap", "Replicas"], summary.redis_nodes.map(row));
}

function processes(summary) {
  const row = ({ tier, host, pid, started, peak_memory_bytes: memory }) => [
    tier,
    host,
    pid,
    moment(started),
    bytes(memory),
  ];
  return table(["Tier", "Host", "Process", "Started", "Peak memory"], summary.processes.map(row));
}
