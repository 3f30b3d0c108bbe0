import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";

const CONTEXT_LINES = 3;
// Past this many pairs of lines, all that lies between the first and the last change is shown as replaced.
const MOST_PAIRS = 4_000_000;

/** Two texts as one, with the lines that only the first has as deleted and those of the second as inserted. */
export function difference(before, after) {
  const lines = aligned(...[before, after].map((text) => (text ? text.split("\n") : [])));
  const isNearChange = (index) =>
    lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(([tag]) => tag !== "span");
  const element = h("pre.block.difference", { tabindex: 0 });
  let skipped = 0;
  const fold = () => {
    if (skipped > 0) element.append(h("small", `${count(skipped, "line")} the same`));
    skipped = 0;
  };
  for (const [index, [tag, text]] of lines.entries()) {
    if (isNearChange(index)) {
      fold();
      element.append(h(tag, text));
    } else skipped++;
  }
  fold();
  return element;
}

/** Each line as [tag, text]. */
function aligned(old, fresh) {
  const shorter = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === fresh[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const middles = [old, fresh].map((lines) => lines.slice(head, lines.length - tail));
  const [start, end] = [old.slice(0, head), old.slice(old.length - tail)];
  return [...tagged("span", start), ...byCommonLines(...middles), ...tagged("span", end)];
}

function byCommonLines(old, fresh) {
  const lines = [];
  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MOST_PAIRS) {
    const common = commonLengths(old, fresh);
    while (i < old.length && j < fresh.length) {
      if (old[i] === fresh[j]) {
        lines.push(["span", old[i++]]);
        j++;
      } else lines.push(common[i + 1][j] >= common[i][j + 1] ? ["del", old[i++]] : ["ins", fresh[j++]]);
    }
  }
  return [...lines, ...tagged("del", old.slice(i)), ...tagged("ins", fresh.slice(j))];
}

/** At [i][j], the length of the longest common subsequence of the lines from there on. */
function commonLengths(old, fresh) {
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--)
      common[i][j] = old[i] === fresh[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  return common;
}

const tagged = (tag, lines) => lines.map((text) => [tag, text]);
