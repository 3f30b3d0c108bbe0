import { toastError } from "../../ui/toasts.js";

/** Has the store's view show the dates as they will be without the records that are struck through. */
export function previewDeletedRecords(store) {
  let latest = null;

  async function update() {
    const paths = [...store.deletions.values()].map(({ path }) => path).filter(([list]) => list === "log");
    const struck = paths.map(([, index]) => index).sort((a, b) => a - b);
    const question = `${store.snapshot.etag} ${struck}`;
    if (question === latest) return;
    latest = question;
    store.foreseen = null;
    if (struck.length === 0) return;
    const view = await store.preview(struck.toReversed().map((index) => ({ op: "remove", path: ["log", index] })));
    if (!view || question !== latest) return;
    // The rows keep their places, and one that is struck through has no date.
    for (const index of struck) view.log.splice(index, 0, { date: null });
    store.foresee(view);
  }

  store.addEventListener("change", () => update().catch(toastError));
}
