// The prelude for custom agents: builds `studio` and calls one of the agent's hooks.
(json, installGlobals, host) => {
  "use strict";

  const FILE_CALLS = ["write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists"];

  class StudioError extends Error {
    name = "StudioError";
  }

  function callHost(name, ...values) {
    const encoded = values.map((value, index) => json.encode(value, `argument ${index + 1}`));
    const reply = JSON.parse(host(name, `[${encoded.join()}]`));
    if (reply.error !== undefined) throw new StudioError(reply.error);
    return reply.value;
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
    files: Object.fromEntries(FILE_CALLS.map((name) => [name, awaited(`files.${name}`)])),
  };

  async function invoke(loading, request, storeJson, ordinaryNumbers) {
    const module = await loading;
    if (request.hook === null) {
      const functions = Object.keys(module).filter((name) => typeof module[name] === "function");
      return `${JSON.stringify({ functions })}\n`;
    }
    const store = json.decode(storeJson, ordinaryNumbers);
    const value = await module[request.hook](...request.arguments, store, studio, request.context);
    for (const error of unawaited.values()) throw error;
    const result = json.encode(typeof value === "string" ? value.toWellFormed() : value, "the result");
    return `{"value":${result}}\n${json.encode(store, "store")}`;
  }

  let answer = null;

  function fail(error) {
    // QuickJS throws null when it has no memory even for an error.
    const outOfMemory = error === null || (error instanceof InternalError && error.message === "out of memory");
    const fault = { message: printed([error]), stack: printed([error?.stack ?? ""]), outOfMemory };
    answer ??= `${JSON.stringify({ fault })}\n`;
  }

  const operations = {
    seed,

    start(request, storeJson, ordinaryNumbers, rehearsal) {
      answer = null;
      // The binding gives every module this name, and the agent's is the only one.
      const loading = rehearsal ?? import("<input>");
      invoke(loading, json.decode(request), storeJson, ordinaryNumbers).then((text) => (answer ??= text), fail);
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
