// Restarts and OOM kills on the timeline, and below it each service's resident size on the same axis.

import { localTime } from "./clock.js";
import { byId, cssValue, freshContext, make, refill, showTip, swatch } from "./dom.js";
import { ask } from "./engine.js";
import { coloursBeside } from "./series.js";
import { LEFT, RIGHT, roundUp, TOP } from "./timeline.js";

/** @import { Span, VitalsChart } from "./engine.js" */

export class Vitals {
  #canvas = byId("sizes-chart", HTMLCanvasElement);
  #button = byId("show-sizes", HTMLButtonElement);
  /** @type {{ chart: VitalsChart, extent: Span, colours: string[] } | null} */
  #view = null;
  /** @type {boolean | null} Whether the reader has opened the sizes, or closed them. */
  #choice = null;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    this.#canvas.onpointermove = (event) => showTip(event, this.#tip(event.offsetX));
    this.#canvas.onpointerleave = (event) => showTip(event, []);
    this.#button.onclick = () => {
      this.#choice = this.#button.ariaPressed !== "true";
      this.#unfold();
    };
  }

  /**
   * @param {VitalsChart} chart
   * @param {Span} extent The timeline's.
   */
  show(chart, extent) {
    const colours = coloursBeside(chart.lines);
    this.#view = { chart, extent, colours };
    const marks = chart.marks.filter(({ time }) => extent[0] <= time && time <= extent[1]);
    byId("marks", HTMLElement).replaceChildren(
      ...marks.map(({ time, isOomKill, text }) => {
        const className = isOomKill ? "oom-kill" : "restart";
        const mark = make("span", { className, role: "img", ariaLabel: text });
        mark.style.left = `${100 * this.#share(time)}%`;
        mark.onpointermove = (event) =>
          showTip(event, [[make("strong", {}, localTime(time))], [text]]);
        mark.onpointerleave = (event) => showTip(event, []);
        return mark;
      }),
    );
    refill("sizes-legend", [
      make("strong", {}, "Resident size"),
      ...chart.lines.map(({ title }, at) => make("span", {}, swatch(colours[at]), title)),
      make("span", { className: "muted" }, chart.note),
    ]);
    this.#unfold();
  }

  #unfold() {
    const chart = this.#view?.chart;
    const isOpen = Boolean(chart?.lines.length && (this.#choice ?? chart.isOpen));
    this.#button.hidden = !chart?.lines.length;
    this.#button.ariaPressed = `${isOpen}`;
    byId("sizes", HTMLElement).hidden = !isOpen;
    requestAnimationFrame(() => this.#draw());
  }

  /** @param {number} time */
  #share(time) {
    const [start, end] = this.#view?.extent ?? [0, 1];
    return (time - start) / (end - start);
  }

  #draw() {
    const { chart, colours } = this.#view ?? {};
    if (!chart?.span || !colours || !this.#canvas.clientWidth) return;
    const context = freshContext(this.#canvas);
    const [width, floor] = [
      this.#canvas.clientWidth - LEFT - RIGHT,
      this.#canvas.clientHeight - TOP,
    ];
    const peak = Math.max(1, ...chart.lines.flatMap(({ bytes }) => bytes.map(Number)));
    const unit = 1024 ** Math.floor(Math.log2(peak) / 10);
    const highest = roundUp(peak / unit) * unit;
    const y = (/** @type {number} */ bytes) => floor - (bytes / highest) * (floor - TOP);

    context.font = "11px system-ui, sans-serif";
    context.textAlign = "right";
    for (const bytes of [0, highest / 2, highest].map(Math.round)) {
      context.fillStyle = cssValue("--line");
      context.fillRect(LEFT, Math.round(y(bytes)), width, 1);
      context.fillStyle = cssValue("--muted");
      context.fillText(ask("size", { bytes }), LEFT - 4, y(bytes) + 1, LEFT - 6);
    }
    context.rect(LEFT, 0, width, floor + TOP);
    context.clip();
    context.lineWidth = 1.5;
    const [from, to] = chart.span.map((time) => LEFT + this.#share(time) * width);
    chart.lines.forEach(({ bytes }, line) => {
      const step = (to - from) / bytes.length;
      context.beginPath();
      bytes.forEach((size, at) => {
        if (size === null) return;
        if (bytes[at - 1] === null) context.moveTo(from + at * step, y(size));
        context.lineTo(from + at * step, y(size));
        context.lineTo(from + (at + 1) * step, y(size));
      });
      context.strokeStyle = colours[line];
      context.stroke();
    });
  }

  /** @param {number} x */
  #tip(x) {
    if (!this.#view?.chart.span) return [];
    const { chart, extent, colours } = this.#view;
    const [start, end] = this.#view.chart.span;
    const share = (x - LEFT) / (this.#canvas.clientWidth - LEFT - RIGHT);
    const time = extent[0] + share * (extent[1] - extent[0]);
    /** @type {(Node | string)[][]} */
    const lines = chart.lines.flatMap(({ title, bytes }, line) => {
      const size = bytes[Math.floor(((time - start) / (end - start)) * bytes.length)];
      return size ? [[swatch(colours[line]), `${title}: ${ask("size", { bytes: size })}`]] : [];
    });
    return lines.length ? [[make("strong", {}, localTime(time))], ...lines] : [];
  }
}
