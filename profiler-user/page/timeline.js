// The total over time, stacked by service. Dragging picks a range.

import { localTime, secondsEast } from "./clock.js";
import { byId, cssValue, freshContext, make, say, showTip, swatch } from "./dom.js";
import { ask } from "./engine.js";
import { showLegend } from "./series.js";
import { changeState } from "./state.js";

/** @import { Overview, Span } from "./engine.js" */
/** @import { State } from "./state.js" */

export const [LEFT, RIGHT, TOP, BOTTOM] = [46, 10, 6, 20];
const SHORTEST_DRAG = 4;
/** In seconds. */
const TICKS = [
  1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400, 172_800,
];

/** Which side a drag picks. */
export function dragTarget() {
  return byId("drags-base", HTMLInputElement).checked ? "base" : "range";
}

export class Timeline {
  #canvas = byId("timeline", HTMLCanvasElement);
  /** @type {{ data: Overview, extent: Span, state: State } | null} */
  #view = null;
  /** @type {string[]} For each series. */
  #colours = [];
  /** @type {Float64Array[]} For each series, its rate in each column of pixels. */
  #rates = [];
  /** @type {[number, number] | null} From where to where, in pixels. */
  #drag = null;
  #columns = 1;

  constructor() {
    const canvas = this.#canvas;
    new ResizeObserver(() => this.#spread()).observe(canvas);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#drag = [event.offsetX, event.offsetX];
    };
    canvas.onpointermove = (event) => {
      showTip(event, this.#tip(event.offsetX));
      if (!this.#drag) return;
      this.#drag[1] = event.offsetX;
      this.#draw();
    };
    canvas.onpointerleave = (event) => showTip(event, []);
    canvas.onpointerup = () => {
      const span = this.#dragged();
      this.#drag = null;
      if (span || dragTarget() === "range") changeState({ [dragTarget()]: span });
    };
  }

  /**
   * @param {Overview} data
   * @param {Span | null} extent
   * @param {State} state
   */
  show(data, extent, state) {
    const whole = data.span ?? extent ?? [0, 1];
    // An agent that is younger than the view fills it all the same.
    const [start, end] = state.shown ?? [Math.max(whole[0], extent?.[0] ?? 0), whole[1]];
    this.#view = { data, extent: [start, Math.max(end, start + 1)], state };
    this.#colours = showLegend(data.series);
    say("timeline-title", data.title);
    // Measuring its room now would lay the page out before the other panels have changed, and again after.
    this.#rates = [];
    requestAnimationFrame(() => this.#spread());
  }

  /** @returns {Span} */
  get extent() {
    return this.#view?.extent ?? [0, 1];
  }

  /** @param {number} time */
  #column(time) {
    const [start, end] = this.extent;
    return ((time - start) / (end - start)) * this.#columns;
  }

  /** @param {number} x */
  #time(x) {
    const [start, end] = this.extent;
    return start + Math.min(1, Math.max(0, (x - LEFT) / this.#columns)) * (end - start);
  }

  /** @returns {Span | null} */
  #dragged() {
    if (!this.#drag || Math.abs(this.#drag[0] - this.#drag[1]) < SHORTEST_DRAG) return null;
    return [this.#time(Math.min(...this.#drag)), this.#time(Math.max(...this.#drag))];
  }

  /** The columns, from and to, in which nothing was recorded. */
  #gaps() {
    const [start, end] = this.#view?.data.span ?? [0, 0];
    const gaps = [[-Infinity, start], ...(this.#view?.data.gaps ?? []), [end, Infinity]];
    const within = (/** @type {number} */ time) =>
      Math.min(this.#columns, Math.max(0, this.#column(time)));
    return gaps.map((gap) => gap.map(within)).filter(([from, to]) => to > from);
  }

  /**
   * Hatched, so that an outage does not look like an idle machine.
   * @param {CanvasRenderingContext2D} context
   * @param {number} floor
   */
  #drawGaps(context, floor) {
    for (const [from, to] of this.#gaps()) {
      context.fillStyle = cssValue("--line");
      for (let x = Math.floor(from); x < to; x += 4)
        context.fillRect(LEFT + x, TOP, 2, floor - TOP);
      context.fillStyle = cssValue("--ink");
      if (to - from > 60) context.fillText("no data", LEFT + (from + to) / 2, floor / 2);
    }
  }

  /** Shares each slice out over its columns. Slices of several hosts overlap, and add up. */
  #spread() {
    const columns = (this.#columns = Math.max(1, this.#canvas.clientWidth - LEFT - RIGHT));
    this.#rates = this.#colours.map((_, series) => {
      const rates = new Float64Array(columns);
      for (const slice of this.#view?.data.slices ?? []) {
        const [from, to] = slice.span.map((time) => this.#column(time));
        for (let column = Math.max(0, Math.floor(from)); column < Math.min(to, columns); column++) {
          rates[column] +=
            slice.rates[series] * (Math.min(to, column + 1) - Math.max(from, column));
        }
      }
      for (const [from, to] of this.#gaps()) rates.fill(0, Math.round(from), Math.round(to));
      return rates;
    });
    this.#draw();
  }

  #draw() {
    if (!this.#view || !this.#canvas.clientWidth) return;
    const context = freshContext(this.#canvas);
    const [columns, floor] = [this.#columns, this.#canvas.clientHeight - BOTTOM];
    const heights = new Float64Array(columns);
    const layers = this.#rates.map((rates) => {
      rates.forEach((rate, column) => (heights[column] += Math.max(0, rate)));
      return heights.slice();
    });
    const peak = Math.max(...heights) || 1e9;
    const unit = this.#view.data.isInBytes ? 1024 ** Math.floor(Math.log2(peak) / 10) : 1;
    const highest = roundUp(peak / unit) * unit;
    const y = (/** @type {number} */ rate) => floor - (rate / highest) * (floor - TOP);

    context.font = "11px system-ui, sans-serif";
    context.textAlign = "right";
    for (const rate of [0, highest / 2, highest]) {
      context.fillStyle = cssValue("--line");
      context.fillRect(LEFT, Math.round(y(rate)), columns, 1);
      context.fillStyle = cssValue("--muted");
      context.fillText(ask("rate", { rate }), LEFT - 6, y(rate) + 1, LEFT - 8);
    }
    this.#drawTicks(context, floor);
    for (let layer = layers.length - 1; layer >= 0; layer--) {
      context.fillStyle = this.#colours[layer];
      const tops = layers[layer].map((rate) => Math.round(y(rate)));
      // One rectangle for each run of equal columns.
      for (let [start, column] = [0, 1]; column <= columns; column++) {
        if (tops[column] === tops[start]) continue;
        context.fillRect(LEFT + start, tops[start], column - start, floor - tops[start]);
        start = column;
      }
    }
    this.#drawGaps(context, floor);
    const [range, base] = /** @type {const} */ (["range", "base"]).map(
      (key) => (key === dragTarget() && this.#dragged()) || (this.#view?.state[key] ?? null),
    );
    this.#drawRanges(context, floor, range, base);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} floor
   */
  #drawTicks(context, floor) {
    const [start, end] = this.extent;
    const least = ((end - start) / this.#columns) * 110;
    const step =
      1000 *
      (TICKS.find((seconds) => seconds * 1000 >= least) ?? Math.ceil(least / 864e5) * 86_400);
    const offset = -1000 * secondsEast(start);
    context.textAlign = "center";
    for (let time = Math.ceil((start - offset) / step) * step + offset; time <= end; time += step) {
      const [x, text] = [LEFT + this.#column(time), localTime(time)];
      const label = text.endsWith("00:00:00")
        ? text.slice(0, 10)
        : text.slice(11, step < 60_000 ? 19 : 16);
      context.fillRect(Math.round(x), floor, 1, 4);
      if (x < this.#canvas.clientWidth - 28) context.fillText(label, x, floor + 12);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} floor
   * @param {Span | null} range
   * @param {Span | null} base
   */
  #drawRanges(context, floor, range, base) {
    const edges = (/** @type {Span} */ span) =>
      span.map((time) => LEFT + Math.min(this.#columns, Math.max(0, this.#column(time))));
    if (range) {
      context.fillStyle = cssValue("--card");
      context.globalAlpha = 0.6;
      const picked = [range, base].flatMap((span) => (span ? [edges(span)] : []));
      let reached = LEFT;
      for (const [from, to] of [
        ...picked.sort((one, other) => one[0] - other[0]),
        [LEFT + this.#columns],
      ]) {
        context.fillRect(reached, 0, Math.max(0, from - reached), floor);
        reached = Math.max(reached, to);
      }
      context.globalAlpha = 1;
    }
    for (const [span, colour] of /** @type {const} */ ([
      [base, "--base"],
      [range, "--accent"],
    ])) {
      if (!span) continue;
      const [from, to] = edges(span);
      context.strokeStyle = cssValue(colour);
      context.lineWidth = 2;
      context.strokeRect(from + 1, 1, to - from - 2, floor - 1);
    }
  }

  /** @param {number} x */
  #tip(x) {
    const column = Math.floor(x - LEFT);
    /** @type {(Node | string)[][]} */
    const lines = (this.#view?.data.series ?? []).flatMap(({ title }, series) => {
      const rate = this.#rates[series]?.[column];
      return rate > 0
        ? [[swatch(this.#colours[series]), `${title}: ${ask("rate", { rate })}`]]
        : [];
    });
    if (this.#gaps().some(([from, to]) => from <= column && column < to)) lines.push(["no data"]);
    return lines.length ? [[make("strong", {}, localTime(this.#time(x)))], ...lines.reverse()] : [];
  }
}

/**
 * To a figure whose half is round too.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8].find((step) => step * power >= value) ?? 10);
}
