/** Everything that someone has typed and not saved. `confirmUnsaved` in ui/dialogs.js asks before it is lost. */

const guarded = new Set();

/**
 * Guards work until `signal` aborts. `names()` lists what is unsaved now, such as ["config.json"]. `owner` is whatever
 * an action may ask about alone, such as a character's id. Work that `outlivesPage` is lost only with the tab.
 */
export function guardUnsaved(names, { signal, owner, outlivesPage = false } = {}) {
  if (signal?.aborted) return;
  const work = { names, owner, outlivesPage };
  guarded.add(work);
  signal?.addEventListener("abort", () => guarded.delete(work));
}

/** The names of all unsaved work, or of one owner's, or with `onPage` of what leaving the page would lose. */
export function unsavedWork({ owner, onPage = false } = {}) {
  const fits = (work) => (owner === undefined || work.owner === owner) && !(onPage && work.outlivesPage);
  return [...guarded].filter(fits).flatMap((work) => work.names());
}

/** For when its loss has been agreed to, so that the browser does not ask again. */
export const abandonUnsaved = () => guarded.clear();

addEventListener("beforeunload", (event) => {
  if (unsavedWork().length > 0) event.preventDefault();
});
