const STORED_KEY = "storystate.key";

/** The key in use. It lasts as long as the tab, unless its owner asks to stay signed in. */
export const session = {
  key: sessionStorage.getItem(STORED_KEY) ?? localStorage.getItem(STORED_KEY),
  /** What /v1/whoami says of the key. */
  identity: null,

  begin(key, { remember = false } = {}) {
    Object.assign(this, { key, identity: null });
    sessionStorage.setItem(STORED_KEY, key);
    if (remember) localStorage.setItem(STORED_KEY, key);
  },

  end() {
    if (localStorage.getItem(STORED_KEY) === this.key) localStorage.removeItem(STORED_KEY);
    sessionStorage.clear();
    Object.assign(this, { key: null, identity: null });
  },
};
