// The prelude for custom agents: builds `studio` and calls one of the agent's hooks.
(json, installGlobals, host) => {
  "use strict";

  const FILE_CALLS = ["write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists"];
  const PIECE_LENGTH = 256 * 1024;

  class StudioError extends Error {
    name = "StudioError";
  }

  // QuickJS keeps a long concatenation as a rope, which the binding cannot convert. Joining makes a plain string.
  const flat = (...parts) => parts.join("");

  function send(name, ...values) {
    const encoded = values.map((value, index) => json.encode(value, `argument ${index + 1}`));
    const answer = JSON.parse(host(name, flat("[", encoded.join(), "]")));
    if (answer.error !== undefined) throw new StudioError(answer.error);
    return answer.value;
  }

  // Whether the worker may hold pieces of a call that was never made.
  let piecesAreLeft = false;

  // Sends all but the end of a long text ahead of its call, cut between characters, and gives that end.
  function sendAhead(value, index) {
    if (typeof value !== "string" || value.length <= PIECE_LENGTH || !value.isWellFormed()) return value;
    let from = 0;
    while (value.length - from > PIECE_LENGTH) {
      const to = from + PIECE_LENGTH - (value.codePointAt(from + PIECE_LENGTH - 1) > 0xffff ? 1 : 0);
      piecesAreLeft = true;
      send("piece", index + 1, value.slice(from, to));
      from = to;
    }
    return value.slice(from);
  }

  function callHost(name, ...values) {
    if (piecesAreLeft) send("dropPieces");
    const value = send(name, ...values.map(sendAhead));
    piecesAreLeft = false;
    return value;
  }

  const { printed, seed, runTimer } = installGlobals(callHost);

  // Failed bridge calls that nothing has awaited. They fail the hook, so that a lost write is never silent.
  const unawaited = new Map();
  class Failure extends Promise {
    static [Symbol.species] = Promise;
    then(...handlers) {
      unawaited.delete(this);
      return super.then(...handlers);
    }
  }

  const awaited =
    (name) =>
    (...values) => {
      try {
        return Promise.resolve(callHost(name, ...values));
      } catch (error) {
        const failure = Failure.reject(error);
        unawaited.set(failure, error);
        return failure;
      }
    };

  const studio = {
    log: console.log,
    toast: (...values) => void callHost("toast", printed(values)),
    callModel: awaited("callModel"),
    context: { readFile: awaited("context.readFile") },
    messages: { recent: awaited("messages.recent") },
    tools: { call: awaited("tools.call") },
    files: Object.fromEntries(FILE_CALLS.map((name) => [name, awaited(`files.${name}`)])),
  };

  let store;
  // getter -> stand-in, for the members that were set aside
  const standIns = new Map();

  function fetchOnUse(key, standIn) {
    function set(value) {
      Object.defineProperty(this, key, { value, writable: true, enumerable: true, configurable: true });
    }
    function get() {
      const answer = host("storeMember", JSON.stringify([standIn]));
      const { value } = json.decode(answer, answer.startsWith(" "));
      // This may be in the middle of a call whose pieces have gone ahead, which `callHost` would drop.
      send("codeBegins");
      set.call(store, value);
      return value;
    }
    Object.defineProperty(store, key, { get, set });
    standIns.set(get, standIn);
  }

  // A copy, so that code which runs while it is written still finds the members themselves.
  function withStandIns() {
    if (standIns.size === 0 || "toJSON" in store) return store;
    const properties = Object.getOwnPropertyDescriptors(store);
    for (const [key, { get }] of Object.entries(properties)) {
      if (standIns.has(get)) properties[key] = { value: standIns.get(get), enumerable: true };
    }
    return json.spelledLike(store, Object.defineProperties({}, properties));
  }

  async function invoke(loading, request) {
    const module = await loading;
    if (request.hook === null) {
      const functions = Object.keys(module).filter((name) => typeof module[name] === "function");
      return flat(JSON.stringify({ functions }), "\n");
    }
    const value = await module[request.hook](...request.arguments, store, studio, request.context);
    for (const error of unawaited.values()) throw error;
    const result = json.encode(typeof value === "string" ? value.toWellFormed() : value, "the result");
    callHost("codeEnds");
    return flat('{"value":', result, "}\n", json.encode(withStandIns(), "store"));
  }

  let answer = null;

  function fail(error) {
    const fault = { message: printed([error]), stack: printed([error?.stack ?? ""]) };
    answer ??= flat(JSON.stringify({ fault }), "\n");
  }

  const operations = {
    seed,

    readStore(storeJson, ordinaryNumbers, setAside) {
      store = json.decode(storeJson, ordinaryNumbers);
      for (const [key, standIn] of JSON.parse(setAside)) fetchOnUse(key, standIn);
      callHost("codeBegins");
    },

    start(request, rehearsal) {
      answer = null;
      // The binding gives every module this name, and the agent's is the only one.
      const loading = rehearsal ?? import("<input>");
      invoke(loading, json.decode(request)).then((text) => (answer ??= text), fail);
    },

    // Called whenever no job is pending. Gives the answer, or null once a timer has made more jobs possible.
    settle() {
      try {
        if (answer === null && !runTimer()) fail("the agent awaits something that can never happen");
      } catch (error) {
        fail(error);
      }
      return answer;
    },
  };
  return (operation, ...values) => operations[operation](...values);
};
