/** Wraps a refresh so that two never overlap. Calls made during one share a single further run. */
export function coalesced(refresh) {
  let last = Promise.resolve();
  let waiting = null;
  return () => {
    const begin = () => {
      waiting = null;
      return refresh();
    };
    waiting ??= last = last.then(begin, begin);
    return waiting;
  };
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
