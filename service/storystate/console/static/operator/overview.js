import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, milliseconds, moment, number } from "../lib/format.js";
import { badge, notice, table } from "../ui/display.js";
import { keepFresh } from "../ui/freshness.js";
import { timeChart } from "../ui/time-chart.js";
import { limitWarnings, memoryTable, refusalsTable, tenantsTable } from "./tenant-load.js";

const REFRESH_MS = 3000;
const WORRYING_SECONDS = { queue: 5, snapshots: 300 };
const TRAFFIC = [
  { label: "Requests", color: "accent" },
  { label: "Server errors", color: "red" },
  { label: "Throttled", color: "amber", dash: [6, 4] },
];

const card = (title, ...content) => h("section.card.stack", { "aria-label": title }, h("h2", title), content);

export async function overview(signal) {
  const chart = await timeChart(signal, "Requests in each ten seconds", TRAFFIC, "seconds");
  const [above, below, updated] = [h("div.stack"), h("div.stack"), h("span")];

  async function read() {
    const summary = await get("/ops/summary", { limit: 1000 });
    const warnings = summary.redis_warnings.map((warning) => notice("warning", warning));
    fill(above, warnings, limitWarnings(summary.tenants), h("div.figures", figures(summary)));
    // The last step is still being counted, and would look like a fall.
    chart.show(summary.traffic.history.slice(0, -1).map(point));
    fill(
      below,
      card("Refusals", refusalsTable(summary)),
      card("Tenants", tenantsTable(summary)),
      card("Memory by tenant", memoryTable(summary)),
      card("Redis nodes", nodes(summary)),
      card("Processes", processes(summary)),
    );
    fill(updated, `As of ${new Date().toLocaleTimeString()}.`);
  }

  await read();
  const { staleness } = keepFresh(signal, read, { everyMs: REFRESH_MS });
  const scope = h("p.muted", "All replicas, over the last five minutes. ", updated);
  const caption = h("small", "Requests in each ten seconds. A gap is a time that no API process measured.");
  const traffic = card("Traffic", caption, chart.element);
  return h("main.page", h("header", h("div.grow", h("h1", "Operations"), scope)), staleness, above, traffic, below);
}

function point({ time, requests, errors, throttled, measured_seconds: measured }) {
  return [Date.parse(time) / 1000, ...[requests, errors, throttled].map((value) => (measured === 0 ? null : value))];
}

function figures({ traffic, queue, workers, redis, archive, sandbox_kills: kills, version, ...summary }) {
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
    archive &&
      figure(
        "In the archive",
        number(archive.conversations),
        `so far ${number(archive.archivings)} left Redis, ${number(archive.wakes)} woke, ${number(archive.failures)} failed`,
      ),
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

function nodes(summary) {
  const row = ({ address, partitions, state }) => {
    if (!state) return [address, number(partitions), badge("Not reporting", "warning"), "–", "–", "–"];
    const cap = state.max_memory_bytes ? ` of ${bytes(state.max_memory_bytes)}` : ", no cap";
    return [
      address,
      number(partitions),
      h("span", bytes(state.memory_bytes), h("small", cap)),
      number(state.replicas),
      state.durable ? "On" : badge("Off", "warning"),
      state.evicted_keys ? badge(number(state.evicted_keys), "error") : "0",
    ];
  };
  const headings = ["Address", "Partitions", "Memory", "Replicas", "Append-only file", "Evicted keys"];
  return table(headings, summary.redis_nodes.map(row));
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
