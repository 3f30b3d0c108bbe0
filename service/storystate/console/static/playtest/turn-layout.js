/**
 * The tree as rows, each { turn, lane, branches, hasChildren }. The child with the most descendants continues its
 * parent's lane, and comes after the others, which branch one lane to the right. So there are few lanes, and every
 * lane to the left of a row passes through it.
 */
export function layOut(turns) {
  const children = Map.groupBy(turns, ({ parent }) => parent);
  const sizes = new Map(turns.map(({ id }) => [id, 1]));
  for (const { id, parent } of turns.toReversed()) sizes.set(parent, sizes.get(parent) + sizes.get(id));

  const rows = [];
  const stack = [{ turn: children.get(null)[0], lane: 0, branches: false }];
  while (stack.length) {
    const row = stack.pop();
    const own = children.get(row.turn.id) ?? [];
    rows.push({ ...row, hasChildren: own.length > 0 });
    if (own.length === 0) continue;
    const trunk = own.reduce((best, child) => (sizes.get(child.id) >= sizes.get(best.id) ? child : best));
    stack.push({ turn: trunk, lane: row.lane, branches: false });
    for (const turn of own.toReversed()) if (turn !== trunk) stack.push({ turn, lane: row.lane + 1, branches: true });
  }
  return rows;
}
