import { approximate } from "./json.js";

export const number = (value, digits = 1) => approximate(value).toLocaleString("en", { maximumFractionDigits: digits });

export const count = (amount, noun, plural = `${noun}s`) => `${number(amount)} ${amount === 1 ? noun : plural}`;

export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return `${number(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function milliseconds(amount) {
  if (amount < 1000) return `${number(amount)} ms`;
  return amount < 120_000 ? `${number(amount / 1000)} s` : `${number(amount / 60_000, 0)} min`;
}

/** "requests_per_second" as "Requests per second". */
export const words = (name) => name.replaceAll("_", " ").replace(/\b(cpu|json)\b|^./g, (part) => part.toUpperCase());

/** A name in any script as an id. */
export function slug(name, joiner = "-") {
  return (name.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).join(joiner);
}

/** crypto.randomUUID needs HTTPS, which a service on a private network may not have. */
export function randomId(prefix) {
  const digits = Array.from(crypto.getRandomValues(new Uint8Array(4)), (byte) => byte.toString(16).padStart(2, "0"));
  return `${prefix}-${digits.join("")}`;
}
