const STORED_KEY = "storystate.key";
// In the tab's storage in place of a key, so that the tab does not fall back to a remembered one.
const SIGNED_OUT = "";

const otherTabs = new BroadcastChannel("storystate.sign-out");

/** The key in use. It lasts as long as the tab, unless its owner asks to stay signed in. */
class Session extends EventTarget {
  key = sessionStorage.getItem(STORED_KEY) ?? localStorage.getItem(STORED_KEY);
  /** What /v1/whoami says of the key. */
  identity = null;
  /** Why the key can no longer be used, if the page that it opened is still shown. "change" follows it. */
  interruption = null;

  begin(key, { remember = false } = {}) {
    Object.assign(this, { key, identity: null });
    sessionStorage.setItem(STORED_KEY, key);
    if (remember) localStorage.setItem(STORED_KEY, key);
    this.#setInterruption(null);
  }

  /** Forgets the key here, and in every other tab that uses it. */
  end() {
    otherTabs.postMessage(this.key);
    this.interrupt(null);
    Object.assign(this, { key: null, identity: null });
  }

  /** Gives up the key but not the page, which may hold unsaved work. */
  interrupt(reason) {
    if (localStorage.getItem(STORED_KEY) === this.key) localStorage.removeItem(STORED_KEY);
    sessionStorage.clear();
    if (localStorage.getItem(STORED_KEY)) sessionStorage.setItem(STORED_KEY, SIGNED_OUT);
    this.#setInterruption(reason);
  }

  #setInterruption(reason) {
    this.interruption = reason;
    this.dispatchEvent(new Event("change"));
  }
}

export const session = new Session();

otherTabs.addEventListener("message", ({ data: key }) => {
  if (!key || key !== session.key) return;
  session.interrupt("You signed out in another tab.");
  session.dispatchEvent(new Event("signedout"));
});
