import { randomId } from "./format.js";
import { parse } from "./json.js";
import { pause } from "./pacing.js";
import { faultIn, plainWords } from "./plain-words.js";
import { session } from "./session.js";

const RETRY_MS = [500, 1000, 2000];
// Longer than a job's usual deadline, so that the service's own account of a delay comes first.
const READ_PATIENCE_MS = 35_000;
// A reply is left out: each attempt at one is a turn with an id of its own.
const TAKES_A_KEY = /^\/conversations(?!.*\/chat\/completions$)/;

/** By URL, the last write that may or may not have happened: { content, key }. */
const unanswered = new Map();
const newIdempotencyKey = () => randomId(`console-${Date.now()}`);

/** `message` is for people, and `detail` is the service's own text. The status is 0 if no answer came. */
class ApiError extends Error {
  constructor(status, detail, code, outcome) {
    const isInvalid = status === 422;
    super(isInvalid ? plainWords(detail) : detail.replace(/ with the same Idempotency-Key/, ""));
    Object.assign(this, { status, code, detail, outcome, fault: isInvalid ? faultIn(detail) : null });
  }

  /** Whether the same request may succeed later. */
  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** A file's path, whose slashes stay. */
export const filePath = (name) => name.split("/").map(encodeURIComponent).join("/");

/**
 * The response, if it is a success. `json` or `body` is what to send. A 503 is retried for a few seconds where that
 * is safe. A write to a conversation carries an Idempotency-Key, which stays the same if the user sends it again.
 */
export async function send(method, route, { query = {}, json, body, headers, signal, key = session.key } = {}) {
  const search = new URLSearchParams(
    Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value])),
  );
  const url = `/v1${route}${search.size ? `?${search}` : ""}`;
  const content = json === undefined ? body : JSON.stringify(json);
  const sent = new Headers({
    Authorization: `Bearer ${key}`,
    "Content-Type": json === undefined ? "application/octet-stream" : "application/json",
    ...headers,
  });
  if (method !== "GET" && TAKES_A_KEY.test(route) && !sent.has("Idempotency-Key")) {
    const earlier = unanswered.get(url);
    sent.set("Idempotency-Key", earlier && earlier.content === content ? earlier.key : newIdempotencyKey());
  }
  unanswered.delete(url);
  try {
    if (key === session.key && session.interruption) throw new ApiError(401, session.interruption);
    return await persist(url, { method, signal, body: content, headers: sent, cache: "no-store" });
  } catch (error) {
    // A PUT or a DELETE does no harm twice, and under an old key would be ignored when it is meant anew.
    if (error.mayPass && ["POST", "PATCH"].includes(method) && sent.has("Idempotency-Key"))
      unanswered.set(url, { content, key: sent.get("Idempotency-Key") });
    if (error.status === 401 && key === session.key && session.identity && !session.interruption)
      session.interrupt("Your key has expired or was revoked.");
    throw error;
  }
}

async function persist(url, options) {
  const isRead = options.method === "GET";
  for (const delay of RETRY_MS) {
    try {
      return await attempt(url, options);
    } catch (error) {
      const isHarmless = isRead || options.headers.has("Idempotency-Key") || error.outcome === "not_applied";
      if (!(error.status === 503 ? isHarmless : error.status === 429 && isRead)) throw error;
      await pause(delay);
    }
  }
  return attempt(url, options);
}

async function attempt(url, { signal, ...options }) {
  // Only the wait for a read's headers is bounded: a stream goes on, and a write may be a large upload or a reply.
  const patience = new AbortController();
  const timer = options.method === "GET" && setTimeout(() => patience.abort(), READ_PATIENCE_MS);
  let response;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.any([patience.signal, signal ?? []].flat()) });
  } catch (error) {
    if (signal?.aborted) throw error;
    const trouble = patience.signal.aborted ? "is not answering" : "cannot be reached";
    throw new ApiError(0, `StoryState ${trouble}. Check that it is running, then retry.`);
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  // The chat routes give errors in OpenAI's form.
  const detail = problem.detail ?? problem.error?.message ?? `The server answered ${response.status}.`;
  throw new ApiError(response.status, detail, problem.error?.code, problem.outcome);
}

/** The answer's JSON. With `exact`, for a tenant's own data, numbers keep every digit. */
export async function request(method, route, { exact = false, ...options } = {}) {
  const text = await (await send(method, route, options)).text();
  return text ? (exact ? parse : JSON.parse)(text) : null;
}

export const get = (route, query) => request("GET", route, { query });
export const getExact = (route, query) => request("GET", route, { query, exact: true });
export const post = (route, json) => request("POST", route, { json });
export const put = (route, json) => request("PUT", route, { json });
export const patch = (route, json) => request("PATCH", route, { json });
export const remove = (route) => request("DELETE", route);

/** The last page of a list, with the items of every page in `field`. */
export async function getAll(route, field, query) {
  let page = { [field]: [] };
  do {
    const next = await get(route, { ...query, limit: 1000, cursor: page.next_cursor });
    page = { ...next, [field]: page[field].concat(next[field]) };
  } while (page.next_cursor);
  return page;
}

/** For `catch`: turns a 404 into null. */
export function nullIfMissing(error) {
  if (error.status === 404) return null;
  throw error;
}

/** Makes a write a 412 if what it names exists. */
export const CREATE_ONLY = { "If-None-Match": "*" };

/** For `catch`: says what a 412 means here. */
export const ifTaken = (message) => (error) => {
  throw error.status === 412 ? new ApiError(412, message) : error;
};

/** The events of a stream, as { id, event, data }. EventSource cannot send a key or a body. */
export async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (pending + chunk.value).split("\n\n");
    pending = frames.pop();
    for (const frame of frames) {
      const fields = frame.split("\n").map((line) => /^([^:]*):? ?(.*)$/s.exec(line).slice(1));
      yield Object.fromEntries(fields);
    }
  }
}
