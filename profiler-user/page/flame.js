// The flame graph, root at the top. Only what is on the screen is drawn.

import { KINDS, changeColour, kindColour } from "./colours.js";
import {
  byId,
  cssValue,
  freshContext,
  letterWidth,
  make,
  refill,
  say,
  showTip,
  swatch,
} from "./dom.js";
import { ask } from "./engine.js";
import { changeState } from "./state.js";

/** @import { Drawing, Kind } from "./engine.js" */

const ROW = 20;
const KIND_NAMES = /** @type {Kind[]} */ (Object.keys(KINDS));

export class Flame {
  #canvas = byId("flame", HTMLCanvasElement);
  #scroller = byId("flame-scroller", HTMLElement);
  /** @type {Drawing | null} */
  #drawing = null;
  #zoom = "";
  /** @type {number[]} For each depth and one more, its first box. */
  #firsts = [];
  /** The box that the keyboard is at. */
  #cursor = 0;
  /** The width and the height that the drawing is for. */
  #size = "";

  constructor() {
    new ResizeObserver(() => {
      const { clientWidth, clientHeight } = this.#scroller;
      if (this.#drawing && this.#size !== `${clientWidth} ${clientHeight}`) this.#layOut();
    }).observe(this.#scroller);
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onpointermove = (event) => showTip(event, this.#tip(this.#boxAt(event)));
    this.#canvas.onpointerleave = (event) => showTip(event, []);
    this.#canvas.onclick = (event) => this.#act(this.#boxAt(event), event.shiftKey);
    this.#canvas.onkeydown = (event) => this.#press(event);
    this.#canvas.onfocus = () => this.#draw();
    this.#canvas.onblur = () => (showTip({ clientX: 0, clientY: 0 }, []), this.#draw());
  }

  /**
   * @param {number | undefined} position
   * @param {boolean} chooses Its function, where it would else zoom.
   */
  #act(position, chooses) {
    const box = position === undefined ? null : ask("box", { position });
    if (!box) return;
    this.#cursor = position ?? 0;
    changeState(chooses ? { chosen: box.choice } : { zoom: box.zoom });
  }

  /** @param {number} depth */
  #row(depth) {
    const [first = 0, end = 0] = depth < 0 ? [] : this.#firsts.slice(depth);
    return Array.from({ length: Math.max(0, end - first) }, (_, at) => first + at);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (!this.#drawing?.depths.length) return;
    const [{ depths, parents, lefts, rights }, cursor] = [this.#drawing, this.#cursor];
    const width = (/** @type {number} */ box) => rights[box] - lefts[box];
    const beside = (/** @type {number} */ box) =>
      depths[box] === depths[cursor] ? box : undefined;
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowLeft: beside(cursor - 1),
      ArrowRight: beside(cursor + 1),
      ArrowUp: parents[cursor],
      ArrowDown: this.#row(depths[cursor] + 1)
        .filter((box) => parents[box] === cursor)
        .sort((one, other) => width(other) - width(one))[0],
    };
    if (event.key === "Enter" || event.key === " ") this.#act(cursor, event.key === " ");
    else if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    const box = moves[event.key];
    if (box === undefined) return;
    this.#cursor = box;
    this.#scrollTo(depths[box]);
    const { left, top } = this.#canvas.getBoundingClientRect();
    const clientY = top + (depths[box] + 0.5) * ROW - this.#scroller.scrollTop;
    showTip({ clientX: left + lefts[box], clientY }, this.#tip(box));
    this.#draw();
  }

  /** @param {number} depth It stays put if that row is in view. */
  #scrollTo(depth) {
    const { scrollTop, clientHeight } = this.#scroller;
    if (depth * ROW < scrollTop || (depth + 1) * ROW > scrollTop + clientHeight)
      this.#scroller.scrollTop = depth * ROW - 0.7 * clientHeight;
  }

  /** Brings into view the widest match, or else the code with the most time of its own. */
  scrollToHottest() {
    if (this.#drawing?.hottest) this.#scrollTo(this.#drawing.depths[this.#drawing.hottest]);
  }

  /**
   * @param {string} zoom
   * @param {Kind[]} kinds Those that the key is to have, outside a comparison.
   * @param {boolean} isComparison
   */
  show(zoom, kinds, isComparison) {
    /** @type {[string, number][]} */
    const changes = [
      ["grew", 1],
      ["the same", 0],
      ["shrank", -1],
    ];
    const entries = isComparison
      ? changes.map(([title, heat]) => [title, changeColour(heat)])
      : kinds.map((kind) => [KINDS[kind].title, kindColour(kind)]);
    refill(
      "key",
      entries.map(([title, colour]) => make("span", {}, swatch(colour), title)),
    );
    const isZoomed = zoom !== this.#zoom;
    this.#zoom = zoom;
    this.#layOut();
    if (isZoomed) this.#cursor = this.#drawing?.zoom ?? 0;
  }

  #layOut() {
    const { clientWidth, clientHeight } = this.#scroller;
    this.#size = `${clientWidth} ${clientHeight}`;
    const room = { pixels: clientWidth, columns: clientWidth / (letterWidth() || 1) };
    const drawing = (this.#drawing = ask("flame", { zoom: this.#zoom, ...room }));
    this.#firsts = [];
    drawing.depths.forEach((depth, box) => (this.#firsts[depth] ??= box));
    const rows = this.#firsts.push(drawing.depths.length) - 1;
    if (this.#cursor >= drawing.depths.length) this.#cursor = drawing.zoom;
    this.#canvas.style.height = `${clientHeight}px`;
    byId("flame-extent", HTMLElement).style.height = `${Math.max(clientHeight, rows * ROW)}px`;
    this.#draw();
    byId("unzoom", HTMLElement).hidden = drawing.zoom === 0;
    say("matched", drawing.matched);
  }

  #draw() {
    if (!this.#drawing) return;
    const { depths, lefts, rights, kinds, tones, faint, labels, isComparison } = this.#drawing;
    const context = freshContext(this.#canvas);
    const top = this.#scroller.scrollTop;
    const [first, end] = [
      Math.floor(top / ROW),
      Math.ceil((top + this.#canvas.clientHeight) / ROW),
    ].map((depth) => this.#firsts[depth] ?? depths.length);
    /** @type {Map<number, Path2D>} By look: a canvas is slow to change its colour. */
    const shapes = new Map();
    for (let box = first; box < end; box++) {
      const look = 1024 * (tones[box] + 100) + 2 * (isComparison ? 0 : kinds[box]) + faint[box];
      const [shape, width] = [shapes.get(look) ?? new Path2D(), rights[box] - lefts[box]];
      shape.rect(
        lefts[box],
        depths[box] * ROW - top,
        Math.max(1, width - Number(width > 3)),
        ROW - 1,
      );
      shapes.set(look, shape);
    }
    for (const [look, shape] of shapes) {
      const [tone, kind] = [((look >> 10) - 100) / 100, KIND_NAMES[(look % 1024) >> 1]];
      context.globalAlpha = look % 2 ? 0.3 : 1;
      context.fillStyle = isComparison ? changeColour(tone) : kindColour(kind, tone);
      context.fill(shape);
    }
    context.font = getComputedStyle(byId("ruler", HTMLElement)).font;
    context.fillStyle = context.strokeStyle = cssValue("--ink");
    for (const [box, label] of labels.filter(([box]) => first <= box && box < end)) {
      context.globalAlpha = faint[box] ? 0.6 : 1;
      context.fillText(
        label,
        lefts[box] + 3,
        (depths[box] + 0.5) * ROW - top,
        rights[box] - lefts[box] - 6,
      );
    }
    if (!this.#canvas.matches(":focus-visible")) return;
    const box = this.#cursor;
    [context.globalAlpha, context.lineWidth] = [1, 2];
    context.strokeRect(
      lefts[box] + 1,
      depths[box] * ROW - top + 1,
      rights[box] - lefts[box] - 2,
      ROW - 3,
    );
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const { lefts = [], rights = [] } = this.#drawing ?? {};
    const row = this.#row(Math.floor((offsetY + this.#scroller.scrollTop) / ROW));
    return row.find(
      (box) => lefts[box] <= offsetX && offsetX < Math.max(rights[box], lefts[box] + 1),
    );
  }

  /** @param {number | undefined} position */
  #tip(position) {
    const box = position === undefined ? null : ask("box", { position });
    if (!box) return [];
    const kind = box.kind ? [[swatch(kindColour(box.kind)), KINDS[box.kind].title]] : [];
    return [[make("code", {}, box.name)], ...box.lines.map((line) => [line]), ...kind];
  }
}
