/** World Info has `scanDepth` in the entry, and a card `scan_depth` in its `extensions`. The form sees one format. */

import { asText, isObject } from "../../lib/json.js";
import { ADVANCED, IGNORED } from "./entry-fields.js";

// A card's names for the fields that it has outside its extensions.
const IN_CARD = {
  key: "keys",
  keysecondary: "secondary_keys",
  order: "insertion_order",
  caseSensitive: "case_sensitive",
  useRegex: "use_regex",
  ...Object.fromEntries(["comment", "content", "constant", "selective", "enabled"].map((name) => [name, name])),
};
const KEPT_IN_CAMEL_CASE = ["selectiveLogic", "useProbability"];
const POSITIONS = ["before_char", "after_char"];
const ROLES = ["system", "user", "assistant"];
// A pattern may hold commas.
const LISTED_KEY = /\s*\/(?:[^\\/]|\\.)+\/[a-z]*(?=\s*(?:,|$))|[^,]+/g;

const folded = (name) => name.replaceAll("_", "").toLowerCase();
const spellings = (name) => [name, IN_CARD[name] ?? name].map(folded);
const isInCard = (entry) => !("key" in entry);
const extensionsOf = (entry) => (isObject(entry.extensions) ? entry.extensions : {});
const numbered = (value, names) => (names.includes(value) ? names.indexOf(value) : value);

/** Programs also write truths as numbers and as text. */
const truth = (value) => (value == null ? undefined : !/^(false|0|)$/i.test(asText(value)));

function keysIn(written) {
  const keys = Array.isArray(written) ? written : (asText(written ?? "").match(LISTED_KEY) ?? []);
  return keys.flatMap((key) => asText(key ?? "").trim() || []);
}

/** SillyTavern sets `use_regex` on all that it exports, so it counts only in a card's entry that is not from there. */
export const heedsUseRegex = (entry) => isInCard(entry) && !("position" in extensionsOf(entry));

/** What a list of entries shows. */
export function basicsOf(entry) {
  return {
    comment: asText(entry.comment || entry.name || ""),
    key: keysIn(entry.key ?? entry.keys),
    content: asText(entry.content ?? ""),
    order: entry.order ?? entry.insertion_order,
    constant: truth(entry.constant),
    enabled: !truth(entry.disable) && truth(entry.enabled) !== false,
  };
}

export function fieldsOf(entry) {
  const layers = isInCard(entry) ? [entry, extensionsOf(entry)] : [extensionsOf(entry), entry];
  const written = layers.flatMap(Object.entries);
  const values = new Map(written.flatMap(([name, value]) => (value === null ? [] : [[folded(name), value]])));
  const read = (name) => spellings(name).reduce((found, spelling) => found ?? values.get(spelling), undefined);
  const advanced = Object.values(ADVANCED).flatMap(Object.entries);
  const typed = (value, { type }) => (type === "boolean" ? truth(value) : value);
  const fields = Object.fromEntries(advanced.map(([name, schema]) => [name, typed(read(name), schema)]));
  const keysecondary = keysIn(fields.keysecondary);
  const isSelective = truth(read("selective")) ?? !isInCard(entry);
  return {
    ...fields,
    ...basicsOf(entry),
    keysecondary,
    selectiveLogic: isSelective || keysecondary.length === 0 ? fields.selectiveLogic : IGNORED,
    probability: truth(read("useProbability")) === false ? undefined : fields.probability,
    position: numbered(fields.position, POSITIONS),
    role: numbered(fields.role, ROLES),
    delayUntilRecursion: numbered(fields.delayUntilRecursion, [false, true]),
  };
}

/** `entry` with `edits` to its `fields`, each under every name that it has there. */
export function edited(entry, fields, edits) {
  const isCard = isInCard(entry);
  const { enabled, position, selectiveLogic, ...plain } = edits;
  const result = { ...entry, ...(isObject(entry.extensions) && { extensions: { ...entry.extensions } }) };
  const put = (name, value) => write(result, name, value, isCard);
  for (const [name, value] of Object.entries(plain)) put(name, value);
  if ("comment" in edits && "name" in entry) result.name = edits.comment;
  if ("probability" in edits) put("useProbability", true);
  if ("selectiveLogic" in edits && selectiveLogic !== IGNORED) put("selectiveLogic", selectiveLogic);
  if ("selectiveLogic" in edits || "keysecondary" in edits)
    put("selective", (selectiveLogic ?? fields.selectiveLogic) !== IGNORED);
  if ("enabled" in edits && (isCard || "enabled" in entry)) put("enabled", enabled);
  if ("enabled" in edits && (!isCard || "disable" in entry)) put("disable", !enabled);
  if ("position" in edits) {
    // A card's own field has two places. The others go among its extensions, unless that would undo `use_regex`.
    const keepsPatterns = heedsUseRegex(entry) && (edits.useRegex ?? fields.useRegex);
    const isExtended = "position" in extensionsOf(entry) || (isCard && position > 1 && !keepsPatterns);
    if (isExtended) result.extensions = { ...extensionsOf(result), position };
    result.position = isCard ? (POSITIONS[position] ?? (isExtended ? POSITIONS[1] : position)) : position;
  }
  return result;
}

function write(entry, name, value, isCard) {
  const places = [entry, extensionsOf(entry)].flatMap((holder) =>
    Object.keys(holder).flatMap((key) => (spellings(name).includes(folded(key)) ? [[holder, key]] : [])),
  );
  for (const [holder, key] of places) holder[key] = value;
  if (places.length > 0) return;
  if (!isCard || name in IN_CARD) entry[isCard ? IN_CARD[name] : name] = value;
  else entry.extensions = { ...extensionsOf(entry), [inExtensions(name)]: value };
}

const inExtensions = (name) => (KEPT_IN_CAMEL_CASE.includes(name) ? name : name.replace(/[A-Z]/g, "_$&").toLowerCase());
