/** What each limit means, in the groups of the tenant's form. */

import { h } from "../lib/dom.js";
import { bytes, number, words } from "../lib/format.js";
import { asText, parseNumber } from "../lib/json.js";
import { field, input } from "../ui/forms.js";

export const USER_LIMITS = {
  requests_per_second: "Requests that one user may send in a second.",
  replies_per_minute: "Replies that one user may ask for in any 60 seconds.",
  model_tokens_per_day: "Model tokens that one user may use from midnight UTC.",
  conversations: "One user's conversations, with forks.",
  stored_bytes: "One user's conversations with their history, and shared stores.",
};

export const TENANT_LIMITS = {
  "Rates and work": {
    requests_per_second: "Requests with any of the tenant's keys. More are told to retry.",
    model_tokens_per_day: "Prompt and completion tokens from midnight UTC. Then chat stops for the day.",
    queued_jobs: "Requests that wait for a worker or are running. More are told to retry.",
    concurrent_jobs: "Requests that workers run at once. More wait.",
    concurrent_sandboxes: "Custom agents, runs and patterns that execute at once. More wait.",
  },
  Storage: {
    stored_bytes: "Characters, conversations and stores with their history. Past it, nothing can be added.",
    overhead_bytes: "What Redis needs beside that content. By default twice the stored bytes, and 32 MiB or more.",
    kept_bytes:
      "Answers that are kept for a day, so that retries are safe. By default the stored bytes, and 32 MiB or more.",
    queued_bytes: "The memory of waiting requests. By default a quarter of the stored bytes, and 32 MiB or more.",
    kept_reply_bytes_per_day: "How much may be added to the kept answers in a day.",
    conversation_bytes: "One conversation with its history, or one user's shared stores.",
  },
  "Each user with a token": Object.fromEntries(
    Object.entries(USER_LIMITS).map(([name, meaning]) => [`user_${name}`, meaning]),
  ),
  Requests: {
    request_bytes: "The body of an ordinary request.",
    large_request_bytes: "The body of a chat, messages or store request.",
    json_depth: "How deeply JSON may be nested.",
    batch_calls: "Tool calls in one request.",
    batch_messages: "Messages in one request.",
    script_lines: "Commands in one request.",
  },
  Characters: {
    file_bytes: "One file of a character.",
    character_bytes: "All the files of a character, unpacked.",
    character_files: "How many files a character may have.",
    character_versions: "How many versions of a character may be published.",
  },
  Agents: {
    store_items: "Items in a built-in agent's store, such as memories.",
    custom_store_bytes: "A custom agent's store.",
    agent_files_bytes: "The files that one agent writes.",
    tool_result_chars: "Characters in a built-in tool's result. A longer one is cut.",
    preload_budget: "Characters of state put before the model, unless a request names a budget.",
  },
  "Custom code": {
    cpu_seconds: "CPU time for one call to a custom agent. Then it is stopped.",
    memory_bytes: "The memory of one such call.",
    call_seconds: "The time that a call may last, with its waits for a model.",
    run_cpu_seconds: "A Lua run's CPU time between two waits.",
    run_wait_seconds: "How long a run waits for input before it expires.",
    lua_log_events: "The most log events that a run may ask for.",
  },
};

const UNITS = { TiB: 2 ** 40, GiB: 2 ** 30, MiB: 2 ** 20, KiB: 2 ** 10 };

export const isSize = (name) => name.includes("_bytes");

export const limitAmount = (name, value) => (isSize(name) ? bytes(value) : number(value, 3));

/** A size has the largest unit that loses nothing. */
function shown(name, value) {
  if (value == null) return "";
  const unit = isSize(name) && Object.keys(UNITS).find((each) => value % UNITS[each] === 0);
  return unit ? `${value / UNITS[unit]} ${unit}` : asText(value);
}

/** A field for each limit in `meanings`, holding its value in `limits`. `below(name)` goes under it. */
export function limitFields(meanings, limits, { placeholder, below } = {}) {
  const limitField = ([name, meaning]) => {
    const control = input(name, {
      value: shown(name, limits[name]),
      inputmode: isSize(name) ? null : "decimal",
      placeholder,
    });
    return h("div", field(words(name), control, meaning), below?.(name));
  };
  return h("div.fields.limits", Object.entries(meanings).map(limitField));
}

/** Only what was edited, so that a stale form undoes nobody's change. An emptied field gives null. */
export function changedLimits(values, limits) {
  const edited = Object.entries(values).filter(([name, text]) => text !== shown(name, limits[name]));
  return Object.fromEntries(edited.map(([name, text]) => [name, text.trim() ? parseLimit(name, text) : null]));
}

function parseLimit(name, text) {
  const [, amount, prefix] = (isSize(name) && /^\s*(\d+(?:\.\d+)?)\s*([kmgt])ib\s*$/i.exec(text)) || [];
  if (prefix) return Math.round(amount * UNITS[`${prefix.toUpperCase()}iB`]);
  if (isSize(name) && /[a-z]\s*$/i.test(text))
    throw new Error(`${words(name)} must be bytes, or a size such as 64 MiB.`);
  return parseNumber(text, words(name));
}
