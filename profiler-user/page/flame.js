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
  /** The node that the keyboard is at. */
  #cursor = 0;

  constructor() {
    new ResizeObserver(() => this.#layOut()).observe(this.#scroller);
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onpointermove = (event) => showTip(event, this.#tip(this.#nodeAt(event)));
    this.#canvas.onpointerleave = (event) => showTip(event, []);
    this.#canvas.onclick = (event) => {
      const node = this.#nodeAt(event);
      if (node !== undefined) this.#act(node, event.shiftKey);
    };
    this.#canvas.onkeydown = (event) => this.#press(event);
    this.#canvas.onfocus = () => this.#draw();
    this.#canvas.onblur = () => (showTip({ clientX: 0, clientY: 0 }, []), this.#draw());
  }

  /**
   * @param {number} node
   * @param {boolean} chooses Its function, where it would else zoom.
   */
  #act(node, chooses) {
    const graph = this.#graph;
    if (!graph) return;
    this.#cursor = node;
    changeState(
      chooses
        ? { chosen: node ? graph.choice(graph.frames[node]) : "" }
        : { zoom: graph.address(node) },
    );
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const graph = this.#graph;
    if (!graph || !this.#rows.length) return;
    const depth = graph.depths[this.#cursor];
    const place = this.#rows[depth].findIndex((box) => box.node === this.#cursor);
    const inside = (/** @type {Box} */ box) => graph.parents[box.node] === this.#cursor;
    /** @type {Record<string, Box | undefined>} */
    const moves = {
      ArrowLeft: this.#rows[depth][place - 1],
      ArrowRight: this.#rows[depth][place + 1],
      ArrowUp: this.#rows[depth - 1]?.find((box) => box.node === graph.parents[this.#cursor]),
      ArrowDown: this.#rows[depth + 1]
        ?.filter(inside)
        .sort((one, other) => other.width - one.width)[0],
    };
    if (event.key === "Enter" || event.key === " ") this.#act(this.#cursor, event.key === " ");
    else if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    const box = moves[event.key];
    if (!box) return;
    this.#cursor = box.node;
    this.#scrollTo(graph.depths[box.node]);
    const { left, top } = this.#canvas.getBoundingClientRect();
    const clientY = top + (graph.depths[box.node] + 0.5) * ROW - this.#scroller.scrollTop;
    showTip({ clientX: left + box.x, clientY }, this.#tip(box.node));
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
    const graph = this.#graph;
    if (!graph) return;
    const weight = (/** @type {Box} */ { node, width }) =>
      this.#isMatch
        ? node && this.#isMatch[graph.frames[node]]
          ? width
          : 0
        : graph.current.own(node);
    let [depth, most] = [0, 0];
    for (const box of this.#rows.slice(graph.depths[this.#zoom]).flat()) {
      if (weight(box) > most) [depth, most] = [graph.depths[box.node], weight(box)];
    }
    if (most) this.#scrollTo(depth);
  }

  /**
   * @param {Graph} graph
   * @param {string} zoom
   * @param {boolean[] | null} isMatch
   * @param {string} whyEmpty
   */
  show(graph, zoom, isMatch, whyEmpty) {
    Object.assign(byId("empty", HTMLElement), {
      textContent: whyEmpty,
      hidden: graph.width(0) > 0,
    });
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
    const next = Array.from({ length: rows.length + 1 }, () => 0);
    for (let node = this.#zoom + 1; node < graph.ends[this.#zoom];) {
      const depth = graph.depths[node];
      const boxWidth = graph.width(node) * scale;
      if (boxWidth >= NARROWEST) {
        (rows[depth] ??= []).push({ node, x: next[depth], width: boxWidth });
        next[depth + 1] = next[depth];
      }
      next[depth] += boxWidth;
      node = boxWidth >= NARROWEST ? node + 1 : graph.ends[node];
    }
    this.#rows = graph.width(0) > 0 ? rows : [];
    if (!rows.some((row) => row.some((box) => box.node === this.#cursor)))
      this.#cursor = this.#zoom;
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
        if (node === this.#cursor && this.#canvas.matches(":focus-visible")) {
          [context.globalAlpha, context.strokeStyle, context.lineWidth] = [1, ink, 2];
          context.strokeRect(left + 1, y + 1, width - 2, ROW - 3);
        }
        const room = Math.floor((width - 8) / letter);
        if (room < 3) continue;
        const name = readable(graph.label(node, room).slice(0, room + 1));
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
    const change = (graph.current.total(node) - graph.base.total(node)) / graph.width(node);
    const isReal = graph.isBeyondNoise(graph.current.total(node), graph.base.total(node));
    return tint(change > 0 ? GREW : SHRANK, isReal ? 85 * Math.min(1, 2 * Math.abs(change)) : 0);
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
    /** @type {(title: string, sum: "total" | "own") => string[]} */
    const line = (title, sum) => {
      const [value, before] = [current[sum](node), base?.[sum](node) ?? 0];
      const change = base
        ? `, ${signed(value - before, unit)} on the base's ${amount(before, unit)}`
        : "";
      return [`${title} ${amount(value, unit)} (${percent(value, current.total(0))})${change}`];
    };
    const kind =
      node === 0 ? [] : [[swatch(kindColour(graph.kind(node))), KINDS[graph.kind(node)].title]];
    return [
      [make("code", {}, readable(graph.name(node).slice(0, 1000)))],
      line("total", "total"),
      line("self", "own"),
      ...kind,
    ];
  }
}
