// JSON that keeps numbers exact, and names the place of anything that is not JSON.
(() => {
  "use strict";

  const MAX_DEPTH = 200;
  const { parse, stringify, rawJSON } = JSON;
  const { keys, getPrototypeOf } = Object;
  const { isArray } = Array;

  // container -> key -> the text of a number, such as 1.10, that JavaScript would write differently
  const spellings = new WeakMap();

  // So that an agent's own JSON.stringify(store) does not throw on a large integer.
  Object.defineProperty(BigInt.prototype, "toJSON", {
    value() {
      return rawJSON(this.toString());
    },
    configurable: true,
    writable: true,
  });

  function keepExact(key, value, { source }) {
    if (typeof value !== "number") return value;
    if (!Number.isSafeInteger(value) && /^-?\d+$/.test(source)) return BigInt(source);
    if (source !== String(value)) {
      if (!spellings.has(this)) spellings.set(this, { __proto__: null });
      spellings.get(this)[key] = source;
    }
    return value;
  }

  // A reviver is slow, so a caller that knows every number to be ordinary says so.
  const decode = (text, ordinary = false) => (ordinary ? parse(text) : parse(text, keepExact));

  class NotJson {
    path = "";
    constructor(problem) {
      this.problem = problem;
    }
  }

  function quote(text) {
    if (!text.isWellFormed()) throw new NotJson("is not valid Unicode text: it holds half of a character");
    return stringify(text);
  }

  function write(value, parents) {
    switch (typeof value) {
      case "string":
        return quote(value);
      case "number":
        if (!Number.isFinite(value)) throw new NotJson(`is ${value}, which JSON cannot hold`);
        return `${value}`;
      case "boolean":
      case "bigint":
        return `${value}`;
      case "undefined":
        return "null";
      case "object":
        if (value === null) return "null";
        if (typeof value.toJSON === "function") return write(value.toJSON(), parents);
        return writeContainer(value, parents);
      default:
        throw new NotJson(`is a ${typeof value}, which JSON cannot hold`);
    }
  }

  function writeContainer(container, parents) {
    const isList = isArray(container);
    if (!isList && container.constructor !== Object) {
      // A class of the agent's own is data. A Map, a Set or a Promise would silently become {}.
      const kind = Object.prototype.toString.call(container).slice(8, -1);
      if (kind !== "Object") throw new NotJson(`is of type ${kind}, which JSON cannot hold`);
    }
    if (parents.includes(container)) throw new NotJson("contains itself");
    if (parents.push(container) > MAX_DEPTH) throw new NotJson(`is nested more than ${MAX_DEPTH} levels deep`);

    const names = isList ? container : keys(container);
    const spelled = spellings.get(container);
    const parts = [];
    let key;
    try {
      for (let index = 0; index < names.length; index++) {
        key = isList ? index : names[index];
        const item = container[key];
        if (item === undefined && !isList) continue;
        const spelling = spelled?.[key];
        const text = spelling !== undefined && Number(spelling) === item ? spelling : write(item, parents);
        parts.push(isList ? text : `${quote(key)}:${text}`);
      }
    } catch (error) {
      if (error instanceof NotJson) error.path = (isList ? `[${key}]` : `.${key}`) + error.path;
      throw error;
    }
    parents.pop();
    return isList ? `[${parts.join()}]` : `{${parts.join()}}`;
  }

  // Whether the native encoder, which is far quicker, would lose nothing.
  function isPlain(container, depth) {
    if (depth > MAX_DEPTH || spellings.has(container)) return false;
    const isList = isArray(container);
    if (isList ? container.toJSON : getPrototypeOf(container) !== Object.prototype) return false;
    const items = isList ? container : Object.values(container);
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      const kind = typeof item;
      if (kind === "string" || kind === "boolean" || item === null) continue;
      if (!(kind === "object" ? isPlain(item, depth + 1) : Number.isFinite(item))) return false;
    }
    return true;
  }

  function encode(value, name) {
    if (typeof value === "object" && value !== null && isPlain(value, 1)) {
      const text = stringify(value);
      // This is how it writes half of a character.
      if (!text.includes("\\ud")) return text;
    }
    try {
      return write(value, []);
    } catch (error) {
      throw error instanceof NotJson ? `${name}${error.path} ${error.problem}` : error;
    }
  }

  function spelledLike(original, copy) {
    if (spellings.has(original)) spellings.set(copy, spellings.get(original));
    return copy;
  }

  return { decode, encode, spelledLike };
})();
