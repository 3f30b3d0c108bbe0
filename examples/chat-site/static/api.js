// Talking to StoryState with the visitor's token, and putting its refusals into a visitor's words.

const SET_A_PROVIDER =
  "This site has no model to write replies yet. If it is yours, start it again with STORYSTATE_MODEL_URL, " +
  "STORYSTATE_MODEL_KEY and STORYSTATE_MODEL set.";
const OUTAGE = "The story service cannot be reached just now. Try again in a moment.";

// The first that matches an error's status, code and text. A refusal for a limit always names the limit.
const WORDS = [
  [/provider_not_configured|model_missing/, SET_A_PROVIDER],
  [/content_filter/, "That goes against this site's content rules. Try putting it another way."],
  [/^429 .*model_tokens_per_day/, "Today's allowance of replies is used up. It starts afresh at midnight UTC."],
  [/insufficient_quota/, "This site cannot pay for more replies just now. Try again later."],
  [/^429/, "That was a little too fast. Wait a moment, then try again."],
  [/^413 .*(conversations|stored_bytes)/, "There is no room for more. Delete a chat that you no longer need."],
  [/^413|context_length_exceeded/, "That is too long. Try a shorter text."],
  [/provider_|empty_reply/, "The model gave no reply. Try again."],
  [/^401/, "You have been signed out. Reload the page to go on."],
  [/^404/, "That is no longer here. It may have been deleted."],
  [/^4/, "That did not work. Check what you typed, or reload the page."],
];

export class Failure extends Error {
  /** Chat routes answer `{error: {code, message}}`, and the others `{detail}`. */
  static from(status, { error, detail }) {
    const cause = `${status} ${error?.code ?? ""} ${error?.message ?? detail}`;
    return new Failure(WORDS.find(([sign]) => sign.test(cause))?.[1] ?? OUTAGE, { cause });
  }
}

export function wordsFor(error) {
  console.warn(error.cause ?? error);
  return error instanceof Failure ? error.message : OUTAGE;
}

async function checked(response) {
  if (response.ok) return response;
  throw Failure.from(response.status, await response.json().catch(() => ({})));
}

let session;

function signIn() {
  session = fetch("/token", { method: "POST" })
    .then(checked)
    .then((response) => response.json());
  session.catch(() => {
    session = undefined;
  });
  return session;
}

export async function request(method, path, { body, headers, signal } = {}) {
  const send = ({ url, token }) =>
    fetch(url + path, {
      method,
      signal,
      body: JSON.stringify(body),
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
    });
  const used = session ?? signIn();
  const response = await send(await used);
  // A screen with many pictures can outrun the user's requests a second.
  if (response.status === 429 && method === "GET") return checked(await pause(1000).then(async () => send(await used)));
  if (response.status !== 401) return checked(response);
  // The token has ended. Requests that find that out together share the next one.
  return checked(await send(await (session && session !== used ? session : signIn())));
}

export async function api(method, path, body) {
  const response = await request(method, path, { body });
  return response.status === 204 ? null : response.json();
}

/** Follows a list's pages until it has `most` items. */
export async function list(path, field, query = {}, most = Infinity) {
  const items = [];
  let cursor;
  do {
    const limit = Math.min(most - items.length, 1000);
    const page = await api("GET", `${path}?${new URLSearchParams({ ...query, limit, ...(cursor && { cursor }) })}`);
    items.push(...page[field]);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return { items, hasMore: Boolean(cursor) };
}

/** A response's server-sent events, as `{id, event, data}`. EventSource cannot send a token. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const fields = frame.split("\n").map((line) => line.split(/: (.*)/s));
      if (!frame.startsWith(":")) yield Object.fromEntries(fields);
    }
  }
}

export const chatPath = (id) => `/v1/conversations/${encodeURIComponent(id)}`;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
