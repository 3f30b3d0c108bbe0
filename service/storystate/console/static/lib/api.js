import { parse } from "./json.js";
import { session } from "./session.js";

class ApiError extends Error {
  constructor(status, detail, code) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** A file's path, whose slashes stay. */
export const filePath = (name) => name.split("/").map(encodeURIComponent).join("/");

/** The response, if it is a success. `json` or `body` is what to send. */
export async function send(method, route, { query = {}, json, body, headers, signal, key = session.key } = {}) {
  const search = new URLSearchParams(
    Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value])),
  );
  let response;
  try {
    response = await fetch(`/v1${route}${search.size ? `?${search}` : ""}`, {
      method,
      signal,
      cache: "no-store",
      body: json === undefined ? body : JSON.stringify(json),
      headers: {
        Authorization: `Bearer ${key}`,
        "Content-Type": json === undefined ? "application/octet-stream" : "application/json",
        ...headers,
      },
    });
  } catch (error) {
    throw signal?.aborted
      ? error
      : new ApiError(0, "StoryState cannot be reached. Check that it is running, then retry.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  // The chat routes give errors in OpenAI's form.
  const detail = problem.detail ?? problem.error?.message ?? `The server answered ${response.status}.`;
  throw new ApiError(response.status, detail, problem.error?.code);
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
