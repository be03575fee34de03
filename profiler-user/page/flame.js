// The flame graph, root at the top. Only what is on the screen and has a width is drawn.

import { byId, cssValue, freshContext, make, showTip, swatch } from "./dom.js";
import { KINDS, amount, kindColour, percent, readable, signed, tint } from "./format.js";
import { changeState } from "./state.js";

/** @import { Graph } from "./graph.js" */

/** @typedef {{ node: number, x: number, width: number }} Box */

const ROW = 20;
const NARROWEST = 0.6;
const [GREW, SHRANK] = [4, 212];

export class Flame {
  #canvas = byId("flame", HTMLCanvasElement);
  #scroller = byId("flame-scroller", HTMLElement);
  /** @type {Graph | null} */
  #graph = null;
  #zoom = 0;
  /** @type {boolean[] | null} By frame. */
  #isMatch = null;
  /** @type {Box[][]} By depth, from the left. */
  #rows = [];

  constructor() {
    new ResizeObserver(() => this.#layOut()).observe(this.#scroller);
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onpointermove = (event) => showTip(event, this.#tip(this.#nodeAt(event)));
    this.#canvas.onpointerleave = (event) => showTip(event, []);
    this.#canvas.onclick = (event) => {
      const node = this.#nodeAt(event);
      if (node !== undefined) changeState({ zoom: this.#graph?.address(node) });
    };
  }

  /**
   * @param {Graph} graph
   * @param {string} zoom
   * @param {boolean[] | null} isMatch
   */
  show(graph, zoom, isMatch) {
    [this.#graph, this.#zoom, this.#isMatch] = [graph, graph.find(zoom), isMatch];
    byId("unzoom", HTMLElement).hidden = this.#zoom === 0;
    const present = new Set(graph.dataset.kinds);
    const kinds = /** @type {(keyof typeof KINDS)[]} */ (Object.keys(KINDS)).filter((kind) =>
      present.has(kind),
    );
    const entries = graph.base
      ? [
          ["grew", tint(GREW, 85)],
          ["the same", tint(GREW, 0)],
          ["shrank", tint(SHRANK, 85)],
        ]
      : kinds.map((kind) => [KINDS[kind].title, kindColour(kind)]);
    byId("key", HTMLElement).replaceChildren(
      ...entries.map(([title, colour]) => make("span", {}, swatch(colour), title)),
    );
    this.#layOut();
  }

  #layOut() {
    const graph = this.#graph;
    if (!graph) return;
    const width = this.#scroller.clientWidth;
    const scale = width / graph.width(this.#zoom);
    const rows = graph.path(this.#zoom).map((node) => [{ node, x: 0, width }]);
    // Where the next box goes at each depth.
    const next = [];
    next[rows.length] = 0;
    for (let node = this.#zoom + 1; node < graph.ends[this.#zoom];) {
      const depth = graph.depths[node];
      /** @type {Box} */
      const box = { node, x: next[depth], width: graph.width(node) * scale };
      next[depth + 1] = box.x;
      next[depth] += box.width;
      if (box.width >= NARROWEST) (rows[depth] ??= []).push(box);
      node = box.width >= NARROWEST ? node + 1 : graph.ends[node];
    }
    this.#rows = graph.width(0) > 0 ? rows : [];
    const visible = this.#scroller.clientHeight;
    this.#canvas.style.height = `${visible}px`;
    byId("flame-extent", HTMLElement).style.height = `${Math.max(visible, rows.length * ROW)}px`;
    this.#draw();
  }

  #draw() {
    const graph = this.#graph;
    if (!graph) return;
    const context = freshContext(this.#canvas);
    const [top, ink] = [this.#scroller.scrollTop, cssValue("--ink")];
    context.font = `12px ${cssValue("--mono")}`;
    const letter = context.measureText("m").width;
    if (this.#rows.length === 0) {
      context.fillStyle = cssValue("--muted");
      context.textAlign = "center";
      context.fillText(
        "No samples in this range, with these filters.",
        this.#canvas.clientWidth / 2,
        60,
      );
    }
    const last = Math.min(this.#rows.length, (top + this.#canvas.clientHeight) / ROW);
    for (let depth = Math.floor(top / ROW); depth < last; depth++) {
      const y = depth * ROW - top;
      for (const { node, x, width } of this.#rows[depth]) {
        const isFaint = this.#isMatch
          ? node === 0 || !this.#isMatch[graph.frames[node]]
          : depth < graph.depths[this.#zoom];
        context.globalAlpha = isFaint ? 0.3 : 1;
        context.fillStyle = this.#colour(graph, node);
        // Whole pixels, which need no blending.
        const left = Math.round(x);
        context.fillRect(
          left,
          y,
          Math.max(1, Math.round(x + width) - left - Number(width > 3)),
          ROW - 1,
        );
        const room = Math.floor((width - 8) / letter);
        if (room < 3) continue;
        const name = readable(graph.name(node).slice(0, room + 1));
        context.globalAlpha = isFaint ? 0.6 : 1;
        context.fillStyle = ink;
        context.fillText(
          name.length > room ? `${name.slice(0, room - 1)}…` : name,
          x + 4,
          y + ROW / 2,
          width - 8,
        );
      }
    }
  }

  /**
   * @param {Graph} graph
   * @param {number} node
   */
  #colour(graph, node) {
    if (!graph.base)
      return kindColour(graph.kind(node), node && (graph.prints[graph.frames[node]] % 9) / 4 - 1);
    const change = (graph.current.total[node] - graph.base.total[node]) / graph.width(node);
    return tint(change > 0 ? GREW : SHRANK, 85 * Math.min(1, 2 * Math.abs(change)));
  }

  /** @param {MouseEvent} event */
  #nodeAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.node;
  }

  /** @param {number | undefined} node */
  #tip(node) {
    const graph = this.#graph;
    if (!graph || node === undefined) return [];
    const { current, base, dataset } = graph;
    const { unit } = dataset.measure;
    /** @type {(title: string, of: (total: Float64Array) => number) => string[]} */
    const line = (title, of) => {
      const [value, before] = [of(current.total), base ? of(base.total) : 0];
      const change = base
        ? `, ${signed(value - before, unit)} on the base's ${amount(before, unit)}`
        : "";
      return [`${title} ${amount(value, unit)} (${percent(value, current.total[0])})${change}`];
    };
    const kind =
      node === 0 ? [] : [[swatch(kindColour(graph.kind(node))), KINDS[graph.kind(node)].title]];
    return [
      [make("code", {}, readable(graph.name(node).slice(0, 1000)))],
      line("total", (total) => total[node]),
      line("self", (total) => graph.own(total, node)),
      ...kind,
    ];
  }
}
