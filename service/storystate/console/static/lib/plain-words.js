/** The service's validator speaks to programmers. This says the same to someone who filled in a form. */

import { number, words } from "./format.js";

const KINDS = {
  int: "a whole number",
  float: "a number",
  str: "text",
  bool: "true or false",
  array: "a list",
  object: "an object",
};
const BOUNDS = { ">=": "at least", ">": "more than", "<=": "at most", "<": "less than" };
const bound = (sign, limit) => `${BOUNDS[sign]} ${number(Number(limit), 6)}`;
const kinds = (union) => union.split(" | ").flatMap((kind) => KINDS[kind] ?? []);

const FAULTS = [
  [/^Expected `str` of length >= 1$/, () => "cannot be empty"],
  [/^Expected `str` of length ([<>]=?) (\d+)/, (sign, limit) => `must have ${bound(sign, limit)} characters`],
  [/^Expected `\w+` of length ([<>]=?) (\d+)/, (sign, limit) => `must have ${bound(sign, limit)} items`],
  [/^Expected `(?:int|float)` ([<>]=?) (\S+)/, (sign, limit) => `must be ${bound(sign, limit)}`],
  [/^Expected `str` matching regex '\^https/, () => "must begin with http:// or https://, and have no spaces"],
  [/^Expected `str` matching regex '\^\[!-~\]/, () => "can have only ASCII characters, and no spaces"],
  [/^Expected `str` matching regex/, () => "has a character or a form that is not allowed"],
  [/^Expected `([\w |]+)`, got/, (union) => `must be ${kinds(union).join(" or ") || "of another kind"}`],
  [/^Expected (an id, .*)/, (what) => `must be ${what.replaceAll("`", "")}`],
  [/^Object missing required field `(.*)`/, (name) => `needs “${name}”`],
  [/^Object contains unknown field `(.*)`/, (name) => `has no setting called “${name}”`],
  [/^Invalid enum value (.*?)(\. Use one of: .*)?$/, (value, choices = "") => `cannot be ${value}${choices}`],
  [/^(?:Number|Integer value) out of range/, () => "is too large"],
];
// The forms in which the service places a fault: before it, after it, or nowhere.
const PLACED = [
  /^(?:`(?<field>[^`]+)`|The body) is wrong: (?<fault>.*)\.$/s,
  /^(?:.*?: )?(?<fault>(?:Expected|Object|Invalid enum|Number|Integer) .*) - at `\$\.?(?<field>[^`]*)`/s,
  /^(?<fault>(?:Expected `|Object (?:missing|contains)).*?)\.?$/s,
];

/** The { field, complaint } in a validator's message, such as "url" and "cannot be empty". Null for any other. */
export function faultIn(message) {
  const { field, fault } = PLACED.map((form) => form.exec(message)).find(Boolean)?.groups ?? {};
  if (!fault) return null;
  const [pattern, say] = FAULTS.find(([pattern]) => pattern.test(fault)) ?? [];
  const complaint = pattern ? say(...pattern.exec(fault).slice(1)) : `is wrong: ${fault}`;
  return { field: field?.split(".").at(-1), complaint };
}

/** Any message of the service's. One that is plain already stays as it is. */
export function plainWords(message) {
  const fault = faultIn(message);
  return fault ? `${fault.field ? words(fault.field) : "This"} ${fault.complaint}.` : message;
}
