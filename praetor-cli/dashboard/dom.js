// The one way in which the page makes elements. A string only ever becomes text.

/** Control codes, and the characters that are invisible or reorder what is around them. */
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff]/g;

/** Writes hidden characters as escapes, as the terminal does. @param {string} text */
function visible(text) {
  return text.replace(HIDDEN, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of that name.
 * @param {Child[]} children
 */
function fill(element, attributes, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === false || value == null) element.removeAttribute(name);
    else element.setAttribute(name, visible(String(value)));
  }
  for (const child of children) {
    if (Array.isArray(child)) child.forEach((inner) => fill(element, {}, inner));
    else if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes A string is the class.
 * @param {Child[]} children
 */
function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), typeof attributes === "string" ? { class: attributes } : attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Draws an element's contents anew only if `inputs` have changed, so that news elsewhere takes away
 * neither a selection nor the focus. Returns whether it drew.
 * @param {Element} element
 * @param {unknown} inputs
 * @param {() => Child} contents
 */
function draw(element, inputs, contents) {
  const key = JSON.stringify([inputs]);
  if (drawnFrom.get(element) === key) return false;
  drawnFrom.set(element, key);
  element.replaceChildren();
  fill(element, {}, contents());
  return true;
}

/** A list of rows that reuses each element while its key stays in the list. */
class Rows {
  /** @type {Map<string, HTMLElement>} */
  known = new Map();

  /** @param {Element} parent */
  constructor(parent) {
    this.parent = parent;
  }

  /** @param {{key: string, make(): HTMLElement, update(row: HTMLElement): void}[]} wanted */
  show(wanted) {
    const keys = new Set(wanted.map(({ key }) => key));
    for (const [key, row] of this.known) if (!keys.has(key) && this.known.delete(key)) row.remove();
    let next = this.parent.firstChild;
    for (const { key, make, update } of wanted) {
      const row = this.known.get(key) ?? make();
      this.known.set(key, row);
      update(row);
      if (row === next) next = row.nextSibling;
      else this.parent.insertBefore(row, next);
    }
  }
}

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";

/** Each status has a shape as well as a colour. */
const ICONS = {
  pending: RING,
  ready: `${RING}M6.8 5.8v4.4L10.2 8z`,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  failed: `${RING}M5.8 5.8l4.4 4.4m0-4.4-4.4 4.4`,
  blocked: `${RING}M5 8h6`,
  cancelled: `${RING}M3.7 12.3l8.6-8.6`,
  asking: `${RING}M6.3 6.4a1.7 1.7 0 1 1 2.4 1.6c-.5.2-.7.5-.7 1m0 2.2v.1`,
  merge: "M4.5 5.25v9m0-9a1.75 1.75 0 1 0 0-3.5 1.75 1.75 0 0 0 0 3.5m0 0c0 2.5 2.5 4 5.75 4m0 0a1.75 1.75 0 1 0 3.5 0 1.75 1.75 0 0 0-3.5 0",
  held: "M8 2 1.75 13.25h12.5zm0 4.5v3m0 1.7v.1",
  proposed: `${RING}M8 5.2v5.6M5.2 8h5.6`,
  note: `${RING}M8 7.5V11m0-6v.1`,
  close: "M4 4l8 8m0-8-8 8",
  logo: "M3 3.5h10M3 12.5h10M5 6v4m3-4v4m3-4v4",
};

/** @param {keyof typeof ICONS} name */
function icon(name) {
  return svg("svg", { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

/**
 * @param {Child} label
 * @param {() => void} click
 * @param {Attributes} attributes
 */
function button(label, click, attributes = {}) {
  return el("button", { type: "button", class: "button", click, ...attributes }, label);
}

/**
 * One choice among a few.
 * @param {string} label
 * @param {[value: string, words: string][]} choices
 * @param {string} chosen
 * @param {(value: string) => void} change
 */
function picker(label, choices, chosen, change) {
  const select = el("select", { "aria-label": label }, choices.map(([value, words]) => el("option", { value, selected: value === chosen }, words)));
  let isByPointer = false;
  return fill(select, {
    pointerdown: () => (isByPointer = true),
    keydown: () => (isByPointer = false),
    // With the focus, it would take the page's keys.
    change: () => (isByPointer && select.blur(), change(select.value)),
  });
}

/**
 * What a view shows when it has nothing to show.
 * @param {keyof typeof ICONS} shape
 * @param {string} title
 * @param {string} advice
 */
function emptyState(shape, title, advice) {
  return el("div", "blank", icon(shape), el("h2", {}, title), el("p", {}, withCodeSpans(advice)));
}

/** praetor's own messages put commands in backticks. @param {string} text */
function withCodeSpans(text) {
  return text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? el("code", {}, part) : part));
}

/**
 * @param {string} tone
 * @param {keyof typeof ICONS} shape
 * @param {Child[]} children
 */
function callout(tone, shape, ...children) {
  return el("div", { class: "callout", "data-tone": tone }, icon(shape), el("div", {}, children));
}

/** @param {Fault} fault */
function faultNote({ error, hint, place }) {
  return callout("failed", "failed", el("strong", {}, withCodeSpans(error)), place && el("p", {}, el("code", {}, place)), hint && el("p", {}, withCodeSpans(hint)));
}
