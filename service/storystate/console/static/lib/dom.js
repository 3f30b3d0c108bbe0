const SVG = "http://www.w3.org/2000/svg";

/**
 * An element, as in h("a.button", { href }, "Open"). Strings become text nodes and never markup.
 * Children that are null, undefined or false are left out.
 */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

/**
 * Replaces the children. One that stays and holds the focus is never detached, so that typing goes on undisturbed.
 * Otherwise the focus goes to the new element with the same `data-focus`.
 */
export function fill(element, ...children) {
  const wanted = present(children);
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const kept = [...element.children].find((child) => child.contains(focused) && wanted.includes(child));
  if (kept) {
    for (const child of [...element.childNodes]) if (child !== kept) child.remove();
    kept.before(...wanted.slice(0, wanted.indexOf(kept)));
    kept.after(...wanted.slice(wanted.indexOf(kept) + 1));
    return element;
  }
  element.replaceChildren(...wanted);
  if (focused?.isConnected) focused.focus({ preventScroll: true });
  else if (focused?.dataset.focus) focusOn(element, focused.dataset.focus);
  return element;
}

/** A disabled button, such as Next on the last page, hands the focus to its neighbour. */
export function focusOn(root, name) {
  const found = root.querySelector(`[data-focus="${CSS.escape(name)}"]`);
  (found?.disabled ? found.parentElement.querySelector(":enabled") : found)?.focus();
  return found;
}

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("use", { href: `#icon-${name}` }));
}

/** Whether the event is Ctrl, or a Mac's Command, with this key. */
export function isShortcut(event, key) {
  return (event.ctrlKey || event.metaKey) && !event.altKey && event.key?.toLowerCase() === key.toLowerCase();
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const { value, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, setting] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), setting);
    else if (name.startsWith("aria-") && setting != null) element.setAttribute(name, setting);
    else if (setting != null && setting !== false) element.setAttribute(name, setting === true ? "" : setting);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(rest));
  // A select takes a value only once it has its options.
  if (value !== undefined) element.value = value;
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}
