/** JSON whose numbers keep every digit. One that a double would change stays as JSON.rawJSON. */
export function parse(text) {
  return JSON.parse(text, (_key, value, context) =>
    typeof value === "number" && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

export const pretty = (value) => JSON.stringify(value, null, 2);

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A string as it is, and anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const approximate = (number) => Number(asText(number));

export const isContainer = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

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
