// The heat map: seconds across, and the parts of a second down. Dragging picks a range.

import { localTime } from "./clock.js";
import { byId, cssValue, freshContext, make, say, showTip } from "./dom.js";
import { changeState } from "./state.js";
import { dragTarget } from "./timeline.js";

/** @import { Heat, Span } from "./engine.js" */
/** @import { State } from "./state.js" */

const MARGINS = { left: 46, right: 10, top: 6, bottom: 20 };
/** In milliseconds. */
const [LONGEST_HEAT, SHORTEST_PICK] = [300_000, 100];
/** In seconds. */
const HEAT_TICKS = [1, 2, 5, 10, 20, 30, 60, 120, 300];

/**
 * The end of the timeline, or else the round minutes around the range. So a pick does not move it.
 * @param {Span} timeline
 * @param {Span | null} range
 * @returns {Span}
 */
export function heatExtent([first, last], range) {
  const newest = Math.max(first, last - LONGEST_HEAT);
  if (!range || range[0] >= newest - 1000) return [newest, last];
  const start = range[0] - (range[0] % LONGEST_HEAT);
  return [Math.max(first, start), Math.max(first + 1, Math.min(last, start + LONGEST_HEAT))];
}

export class HeatMap {
  #canvas = byId("heat", HTMLCanvasElement);
  /** @type {{ data: Heat, state: State } | null} */
  #view = null;
  /** @type {[number, number] | null} From which cell to which. */
  #drag = null;

  constructor() {
    const canvas = this.#canvas;
    new ResizeObserver(() => this.#draw()).observe(canvas);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#drag = [this.#cellAt(event), this.#cellAt(event)];
    };
    canvas.onpointermove = (event) => {
      const cell = this.#cellAt(event);
      showTip(event, this.#tip(cell));
      if (!this.#drag) return;
      this.#drag[1] = cell;
      this.#draw();
    };
    canvas.onpointerleave = (event) => showTip(event, []);
    canvas.onpointerup = () => {
      const span = this.#dragged();
      this.#drag = null;
      if (span) changeState({ [dragTarget()]: span });
    };
  }

  /**
   * @param {Heat} data
   * @param {State} state
   */
  show(data, state) {
    // A drag goes by cells, which the next map has at other times.
    if (this.#drag && this.#view?.data.start !== data.start) return;
    this.#view = { data, state };
    say("heat-note", data.note);
    this.#draw();
  }

  /** The seconds and their parts, and a cell's size in pixels and in milliseconds. */
  #grid() {
    const { start, parts, cells } = this.#view?.data ?? { start: 0, parts: 1, cells: [0] };
    const seconds = cells.length / parts;
    const width = (this.#canvas.clientWidth - MARGINS.left - MARGINS.right) / seconds;
    const height = (this.#canvas.clientHeight - MARGINS.top - MARGINS.bottom) / parts;
    return { start, parts, seconds, width, height, length: 1000 / parts };
  }

  /** @param {PointerEvent} event */
  #cellAt({ offsetX, offsetY }) {
    const { parts, seconds, width, height } = this.#grid();
    const among = (/** @type {number} */ at, /** @type {number} */ count) =>
      Math.min(count - 1, Math.max(0, Math.floor(at)));
    const second = among((offsetX - MARGINS.left) / width, seconds);
    return second * parts + among((offsetY - MARGINS.top) / height, parts);
  }

  /** @returns {Span | null} */
  #dragged() {
    if (!this.#drag || !this.#view) return null;
    const { start, length } = this.#grid();
    const from = start + Math.min(...this.#drag) * length;
    const to = start + (Math.max(...this.#drag) + 1) * length;
    const margin = Math.max(0, SHORTEST_PICK - (to - from)) / 2;
    return [from - margin, to + margin];
  }

  /** @param {number} cell */
  #tip(cell) {
    const { start, length } = this.#grid();
    const time = start + cell * length;
    const text = `${localTime(time)}.${String(time % 1000).padStart(3, "0")}`;
    const picked = this.#dragged();
    const lines = [
      [make("strong", {}, text)],
      ...(picked ? [[`${picked[1] - picked[0]} ms`]] : []),
    ];
    return this.#view?.data.cells[cell] === -1 ? [...lines, ["no data"]] : lines;
  }

  #draw() {
    if (!this.#view || !this.#canvas.clientWidth) return;
    const [context, { data, state }] = [freshContext(this.#canvas), this.#view];
    const { start, parts, seconds, width, height, length } = this.#grid();
    const x = (/** @type {number} */ second) => Math.round(MARGINS.left + second * width);
    const y = (/** @type {number} */ part) => Math.round(MARGINS.top + part * height);
    /** @type {(second: number, from: number, to: number) => [number, number, number, number]} */
    const box = (second, from, to) => [
      x(second),
      y(from),
      x(second + 1) - x(second),
      y(to) - y(from),
    ];

    const [hot, unknown] = ["--bad", "--line"].map(cssValue);
    data.cells.forEach((tone, cell) => {
      if (tone === 0) return;
      [context.fillStyle, context.globalAlpha] = tone < 0 ? [unknown, 0.6] : [hot, tone / 255];
      context.fillRect(...box(Math.floor(cell / parts), cell % parts, (cell % parts) + 1));
    });

    context.globalAlpha = 0.35;
    for (const [key, colour] of /** @type {const} */ ([
      ["base", "--base"],
      ["range", "--accent"],
    ])) {
      const span = (key === dragTarget() && this.#dragged()) || state[key];
      const [from, to] = span?.map((time) => (time - start) / length) ?? [0, 0];
      context.fillStyle = cssValue(colour);
      for (let second = 0; second < seconds; second++) {
        const [top, bottom] = [
          Math.max(0, from - second * parts),
          Math.min(parts, to - second * parts),
        ];
        if (top < bottom) context.fillRect(...box(second, top, bottom));
      }
    }

    Object.assign(context, { globalAlpha: 1, fillStyle: cssValue("--muted") });
    Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "right" });
    for (const share of [0, 0.5, 1]) context.fillText(`${share} s`, x(0) - 6, y(share * parts));
    context.textAlign = "center";
    const step = HEAT_TICKS.find((it) => it * width >= 80) ?? seconds;
    for (let second = 0; second < seconds; second++) {
      if ((start / 1000 + second) % step !== 0) continue;
      context.fillRect(x(second), y(parts), 1, 4);
      if (x(second) < this.#canvas.clientWidth - 28)
        context.fillText(localTime(start + 1000 * second).slice(11), x(second), y(parts) + 12);
    }
  }
}
