// The page's elements. Text goes in as text nodes, and never as markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Makes an element's children like these. What is alike stays, and with it the focus, a selection
 * and an open menu.
 * @param {Element | string} parent Or its id.
 * @param {Node[]} children
 */
export function refill(parent, children) {
  const element = typeof parent === "string" ? byId(parent, HTMLElement) : parent;
  children.forEach((child, at) => {
    const old = element.childNodes[at];
    if (!old) element.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old instanceof HTMLElement && child instanceof HTMLElement) imitate(old, child);
    else if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
  });
  while (element.childNodes.length > children.length) element.lastChild?.remove();
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} model
 */
function imitate(old, model) {
  for (const { name } of [...old.attributes])
    if (!model.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  [old.onclick, old.onkeydown] = [model.onclick, model.onkeydown];
  refill(old, [...model.childNodes]);
}

/**
 * With no text, the element is hidden.
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  byId(id, HTMLElement).hidden = !text;
  refill(id, [new Text(text)]);
}

/**
 * A table's row that does something, for the mouse and the keyboard alike.
 * @param {() => void} onclick
 * @param {HTMLElement[]} cells
 */
export function activeRow(onclick, ...cells) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const row = /** @type {HTMLElement} */ (event.currentTarget);
    const rows = [...(row.closest("table")?.querySelectorAll("tr") ?? [])].filter(
      (it) => it.tabIndex === 0,
    );
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) rows[rows.findIndex((it) => it === row) + step]?.focus();
    else if (event.key === "Enter" || event.key === " ") onclick();
    else return;
    event.preventDefault();
  };
  return make("tr", { onclick, onkeydown, tabIndex: 0 }, ...cells);
}

/**
 * Spells out the characters that would hide or reorder the rest of a text from the URL.
 * @param {string} text
 */
export function readable(text) {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`,
  );
}

/** The width of a letter of a name, in pixels. */
export function letterWidth() {
  return byId("ruler", HTMLElement).getBoundingClientRect().width / 10;
}

/** @param {unknown} error */
export function messageOf(error) {
  return (error instanceof Error ? error.message : String(error)).trim();
}

/** @param {string} colour */
export function swatch(colour) {
  const square = make("span", { className: "swatch" });
  square.style.background = colour;
  return square;
}

/** @param {string} name */
export function cssValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/**
 * Clears a canvas, and gives it a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas
 */
export function freshContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  // Setting the size allocates the pixels again, even if it is the same.
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}

/**
 * @param {{ clientX: number, clientY: number }} pointer
 * @param {(Node | string)[][]} lines None hides it.
 */
export function showTip(pointer, lines) {
  const tip = byId("tip", HTMLElement);
  tip.hidden = lines.length === 0;
  tip.replaceChildren(...lines.map((parts) => make("div", {}, ...parts)));
  tip.style.left = "0";
  const below = pointer.clientY + 18;
  const fits = below + tip.offsetHeight < innerHeight;
  tip.style.top = `${fits ? below : Math.max(0, pointer.clientY - tip.offsetHeight - 10)}px`;
  tip.style.left = `${Math.min(pointer.clientX + 12, innerWidth - tip.offsetWidth - 8)}px`;
}
