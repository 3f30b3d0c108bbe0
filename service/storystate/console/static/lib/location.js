/** The console's place is in the URL's fragment, as in #/characters/innkeeper/playtest. */
export const link = (...segments) => `#/${segments.map(encodeURIComponent).join("/")}`;

export function go(...segments) {
  location.hash = link(...segments);
}

/** Changes the address without showing the page anew. */
export function relabel(...segments) {
  history.replaceState(null, "", link(...segments));
}

export function currentSegments() {
  return location.hash.slice(1).split("/").filter(Boolean).map(decodeURIComponent);
}

/** The key in a signed-in link, which then leaves the address bar. */
export function takeKey() {
  const [place, query] = location.hash.split("?");
  if (query !== undefined) history.replaceState(null, "", place);
  return new URLSearchParams(query).get("key");
}

export function showAgain() {
  dispatchEvent(new Event("hashchange"));
}
