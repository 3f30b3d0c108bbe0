// The globals that authors and libraries expect and QuickJS lacks.
(callHost) => {
  "use strict";

  // Some libraries define their global only if these tell them that they are in a web worker.
  globalThis.self = globalThis;
  globalThis.importScripts = () => {
    throw new Error("An agent cannot import; load a library with @lib.");
  };

  function show(value) {
    if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
    try {
      return JSON.stringify(value, (_, item) => (item instanceof Map || item instanceof Set ? [...item] : item));
    } catch {
      return Object.prototype.toString.call(value);
    }
  }
  const printed = (values) => values.map(show).join(" ").toWellFormed();
  const log = (...values) => void callHost("log", printed(values));
  globalThis.console = { log, debug: log, dir: log, error: log, info: log, table: log, trace: log, warn: log };

  function clone(value, copies) {
    if (typeof value === "function") throw new DOMException("a function cannot be cloned", "DataCloneError");
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (value instanceof Date || value instanceof RegExp) return new value.constructor(value);
    if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return value.slice();
    const copy = value instanceof Map ? new Map() : value instanceof Set ? new Set() : Array.isArray(value) ? [] : {};
    copies.set(value, copy);
    if (copy instanceof Map) {
      for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
    } else if (copy instanceof Set) {
      for (const item of value) copy.add(clone(item, copies));
    } else {
      for (const [key, item] of Object.entries(value)) {
        const property = { value: clone(item, copies), writable: true, enumerable: true, configurable: true };
        Object.defineProperty(copy, key, property);
      }
    }
    return copy;
  }
  globalThis.structuredClone = (value) => clone(value, new Map());

  // QuickJS seeded its own generator in the parent, so every child would draw the same numbers. This is sfc32.
  let a, b, c, counter;
  function nextWord() {
    const word = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + word) | 0;
    return word >>> 0;
  }
  Math.random = () => ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;

  globalThis.crypto = {
    getRandomValues(array) {
      new Uint8Array(array.buffer, array.byteOffset, array.byteLength).set(callHost("randomBytes", array.byteLength));
      return array;
    },
    randomUUID() {
      const bytes = callHost("randomBytes", 16);
      bytes[6] = (bytes[6] & 0x0f) | 0x40;
      bytes[8] = (bytes[8] & 0x3f) | 0x80;
      const hex = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
      return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    },
  };

  const timers = new Map();
  let lastTimer = 0;
  globalThis.setTimeout = (action, delay, ...values) => {
    timers.set(++lastTimer, { due: performance.now() + (Number(delay) || 0), action, values });
    return lastTimer;
  };
  globalThis.clearTimeout = (id) => void timers.delete(id);

  return {
    printed,

    seed(...words) {
      [a, b, c, counter] = words;
    },

    // Waits for the earliest timer and runs it. False if there is none.
    runTimer() {
      if (timers.size === 0) return false;
      const [id, timer] = [...timers].reduce((first, next) => (next[1].due < first[1].due ? next : first));
      timers.delete(id);
      const wait = Math.min(timer.due - performance.now(), 2 ** 31);
      if (wait > 0) callHost("sleep", wait / 1000);
      timer.action(...timer.values);
      return true;
    },
  };
};
