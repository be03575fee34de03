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
 * Replaces an element's children. The keyboard stays at the same place among them.
 * @param {string} id
 * @param {Element[]} children
 */
export function refill(id, children) {
  const parent = byId(id, HTMLElement);
  const stops = () => [...parent.querySelectorAll("button, [tabindex]")];
  const place = stops().findIndex((stop) => stop === document.activeElement);
  parent.replaceChildren(...children);
  /** @type {HTMLElement | undefined} */ (stops()[place])?.focus();
}

/**
 * A table's row that does something, for the mouse and the keyboard alike.
 * @param {() => void} onclick
 * @param {HTMLElement[]} cells
 */
export function activeRow(onclick, ...cells) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const other = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[
      event.key
    ];
    if (other instanceof HTMLElement) other.focus();
    else if (event.key === "Enter" || event.key === " ") onclick();
    else return;
    event.preventDefault();
  };
  const row = make("tr", { onclick, onkeydown, tabIndex: 0 }, ...cells);
  return row;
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
