/** A branch as the steps of a scenario. */

import { asText, isObject, parse } from "../lib/json.js";
import { partsOf } from "./transcript.js";

const STATS = "studio.character-stats";

/** `messages` are all of the branch's. Gives the steps, and what to expect of the stats at their end. */
export async function stepsOf(conversation, messages) {
  const exchanges = messages.flatMap(({ role, content }, index) => {
    const reply = messages[index + 1];
    return role === "user" && reply?.role === "assistant" ? [{ user: content, reply }] : [];
  });
  const byTurn = Map.groupBy(exchanges, ({ reply }) => reply.turn);
  // A scenario has a new user, so their stores would not begin as they did here.
  const [agent, snapshot] =
    conversation.activeStores.find(([{ implementation }, { scope }]) => implementation === STATS && scope !== "user") ??
    [];
  const steps = [];
  for (const turn of conversation.branch) {
    const own = byTurn.get(turn) ?? [];
    steps.push(...own.map(({ user, reply }) => ({ user, model: roundsOf(reply) })));
    const changes = agent ? (await conversation.changesOf(turn)).changes.filter((each) => each.agent === agent.id) : [];
    steps.push(...commandsFor(changes, own));
  }
  return { steps, state: agent && expected(agent.id, snapshot.store.stats) };
}

/** A round is a text and the calls that follow it. The last has no calls, which ends the reply. */
function roundsOf(reply) {
  const rounds = [{ text: "", calls: [] }];
  // A call that was refused for repeating the last round's would be made, were both in one round.
  const isRepeat = ({ ok, name, arguments: given }) =>
    !ok && reply.calls.some((other) => other.ok && other.name === name && other.arguments === given);
  for (const part of partsOf(reply)) {
    const round = rounds.at(-1);
    if (typeof part !== "string") {
      if (!isRepeat(part)) round.calls.push({ name: part.name, arguments: argumentsOf(part) });
    } else if (part.trim() && round.calls.length > 0) rounds.push({ text: part.trim(), calls: [] });
    else round.text += part.trim();
  }
  if (rounds.at(-1).calls.length > 0) rounds.push({ text: "", calls: [] });
  return rounds.map(({ text, calls }) => (calls.length ? { text: text || undefined, calls } : text));
}

/** A model may have sent broken JSON, and the service keeps only the beginning of long arguments. */
function argumentsOf(call) {
  try {
    const parsed = parse(call.arguments);
    return isObject(parsed) ? parsed : {};
  } catch {
    return {};
  }
}

/** Sets the stats that something changed which the turn's `exchanges` will not do again, such as an edit or a pass. */
function commandsFor(changes, exchanges) {
  const called = exchanges.flatMap(({ reply }) => reply.calls ?? []).map(({ name }) => name);
  const isPlayed = ({ kind, name }) =>
    kind === "hook" ? exchanges.length > 0 : kind === "tool" && called.includes(name);
  const toStats = changes.filter(({ path }) => path[0] === "stats");
  const lines = [...Map.groupBy(toStats, ({ path }) => path[1])]
    .filter(([, own]) => own.at(-1).after && own.some(({ causes }) => causes.length === 0 || !causes.every(isPlayed)))
    .map(([name, own]) => `stats set ${/["”]/.test(name) ? name : `"${name}"`} ${asText(own.at(-1).after.value)}`);
  return lines.map((command) => ({ command }));
}

function expected(agent, stats) {
  const values = Object.entries(stats).map(([name, { value }]) => [`stats.${JSON.stringify(name)}.value`, value]);
  return values.length > 0 && { [agent]: Object.fromEntries(values) };
}
