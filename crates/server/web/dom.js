// Builds elements. A string child is always a text node, so no text can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("p.note", { title }, "text")`. The attributes may be left out. */
function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const node = fill(document.createElement(tag), attributes, rest);
  node.classList.add(...classes.filter(Boolean));
  return node;
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces only the children that changed, so that a selection or the focus survives an update. */
function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const fresh = present(children);
  fresh.forEach((node, at) => {
    const old = parent.children[at];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.children.length > fresh.length) parent.lastElementChild.remove();
  if (focused) find(focused, parent)?.focus({ preventScroll: true });
}

const find = (key, within = document) => within.querySelector(`[data-key="${key}"]`);
const button = (key, label, onclick, attributes = {}) =>
  h("button", { type: "button", "data-key": key, onclick, ...attributes }, label);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const dollars = (usd) => `$${usd.toFixed(usd < 1 ? 4 : 2)}`;
const when = (time) => new Date(time).toLocaleString([], { year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", timeZoneName: "short" });
const pill = (status) => h(`span.pill.${status}`, status);

function span(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
