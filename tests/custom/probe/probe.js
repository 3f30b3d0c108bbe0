let calls = 0;

const recurse = () => 1 + recurse();

const actions = {
  nothing() {},
  echo: (args) => args.value,
  put({ key, value }, store) {
    store[key] = value;
  },
  shift(args, store) {
    store.list.shift();
  },
  context: (args, store, studio, context) => context,
  random: () => Math.random(),
  leave(args) {
    const found = [++calls, globalThis.left ?? "nothing", Math.left ?? "nothing"];
    globalThis.left = Math.left = args.value;
    return found;
  },
  speak(args, store, studio) {
    console.log("printed", 1);
    studio.log("logged");
    studio.toast("toasted");
  },
  async read({ path }, store, studio) {
    try {
      return await studio.context.readFile(path);
    } catch (error) {
      return `caught ${error.message}`;
    }
  },
  forget(args, store, studio) {
    studio.context.readFile(".missing"); // forgets
  },
  ask: ({ prompt, messages, tokens }, store, studio) => studio.callModel(prompt, messages, tokens),
  throw() {
    throw new Error("the well is dry"); // throws
  },
  unsaveable(args, store) {
    store.bag = { items: [{ use() {} }] };
  },
  cycle(args, store) {
    store.bag = { owner: store };
  },
  nan(args, store) {
    store.bag = { weight: NaN };
  },
  spin() {
    for (;;);
  },
  grow() {
    for (const kept = []; ; ) kept.push(new Array(100000).fill(0));
  },
  recurse,
  huge: ({ size }) => "x".repeat(size),
  hoard({ size }, store) {
    store.hoard = "x".repeat(size);
  },
  flood(args, store, studio) {
    for (;;) studio.log("again");
  },
  pester(args, store, studio) {
    for (;;) studio.toast("again");
  },
  async reach({ path, variable, port }) {
    const attempts = [
      async () => (await import("std")).loadFile(path),
      async () => (await import("std")).getenv(variable),
      () => import(path),
      () => std.loadFile(path),
      () => require("fs").readFileSync(path, "utf8"),
      () => process.env[variable],
      () => fetch(`http://127.0.0.1:${port}/`),
    ];
    const results = await Promise.allSettled(attempts.map(async (attempt) => attempt()));
    return results.map(({ value }) => value ?? "nothing");
  },
};

export function onToolCall(toolName, args, store, studio, context) {
  if (args.dirty) store.dirty = true;
  return actions[args.action](args, store, studio, context);
}

export async function note(text, store, studio) {
  store.note = text;
  studio.toast(`noted ${text}`);
  if (text === "") return "Usage: note TEXT";
}
