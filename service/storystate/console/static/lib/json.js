const STRING_OR_KEY = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;

/** JSON whose numbers keep every digit and whose objects keep their order. */
export function parse(text) {
  const parsed = JSON.parse(text, exactNumber);
  if (!/"\d+"\s*:/.test(text)) return parsed;
  // JavaScript moves keys that look like indexes to the front, so each key is read behind a prefix.
  const prefixed = text.replace(STRING_OR_KEY, (token, colon) => (colon ? `"_${token.slice(1)}` : token));
  return JSON.parse(prefixed, (key, value, context) =>
    isObject(value) ? inWrittenOrder(value) : exactNumber(key, value, context),
  );
}

/** A number that a double would change stays as JSON.rawJSON. */
function exactNumber(_key, value, context) {
  const wouldChange = typeof value === "number" && context && String(value) !== context.source;
  return wouldChange ? JSON.rawJSON(context.source) : value;
}

function inWrittenOrder(prefixed) {
  const entries = Object.entries(prefixed).map(([key, value]) => [key.slice(1), value]);
  return new Proxy(Object.fromEntries(entries), { ownKeys: () => entries.map(([key]) => key) });
}

export const pretty = (value) => JSON.stringify(value, null, 2);

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A string as it is, and anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** Like `asText`, but an object has a line for each of its fields. */
export function spelledOut(value) {
  if (!isObject(value)) return asText(value);
  return Object.entries(value)
    .map(([key, inner]) => `${key}: ${asText(inner)}`)
    .join("\n");
}

export const approximate = (number) => Number(asText(number));

export const isContainer = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

export const isObject = (value) => isContainer(value) && !Array.isArray(value);

/** What someone typed into a field as an exact JSON number. */
export function parseNumber(text, label) {
  const [, sign, whole, rest] = /^(?:\+|(-))?0*(\d*)((?:\.\d+)?(?:e[+-]?\d+)?)$/i.exec(text.trim()) ?? [];
  if (whole === undefined || !/^[+-]?\.?\d/.test(text.trim()))
    throw new Error(`${label} must be a number, such as 12.5.`);
  return parse(`${sign ?? ""}${whole || 0}${rest}`);
}

export function parseField(text, label) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${label} is not valid JSON. ${error.message}`);
  }
}

export const pointer = (path) => path.map((key) => `/${`${key}`.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");

export function valueAt(document, path) {
  return path.reduce(
    (value, key) => (isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined),
    document,
  );
}
