// Self and total by function. In a comparison, the changes in them.

import { activeRow, byId, make, refill, swatch } from "./dom.js";
import { amount, kindColour, percent, readable, signed } from "./format.js";
import { changeState } from "./state.js";

/** @import { Graph } from "./graph.js" */

const MOST_ROWS = 50;

/**
 * @param {Graph} graph
 * @param {string} sort `self`, `total` or `name`.
 * @param {boolean[] | null} isMatch By frame.
 */
export function showTable(graph, sort, isMatch) {
  const { current, base, dataset } = graph;
  const [own, total] = /** @type {const} */ (["ownOf", "totalOf"]).map((sum) =>
    base ? current[sum].map((value, frame) => value - base[sum][frame]) : current[sum],
  );
  const isPresent = (/** @type {number} */ frame) =>
    current.totalOf[frame] !== 0 || Boolean(base?.totalOf[frame]);
  const frames = [...dataset.names.keys()].filter(
    (frame) => isPresent(frame) && (!isMatch || isMatch[frame]),
  );
  const [first, second] = sort === "total" ? [total, own] : [own, total];
  const sum = sort === "total" ? "totalOf" : "ownOf";
  // What grew comes first, then what shrank, then what is within noise.
  const verdicts = first.map((change, frame) =>
    base && graph.isBeyondNoise(current[sum][frame], base[sum][frame]) ? Number(change < 0) : 2,
  );
  /** @type {(one: number, other: number) => number} */
  const order =
    sort === "name"
      ? (one, other) => (dataset.names[one] < dataset.names[other] ? -1 : 1)
      : (one, other) =>
          verdicts[one] - verdicts[other] ||
          Math.abs(first[other]) - Math.abs(first[one]) ||
          Math.abs(second[other]) - Math.abs(second[one]);

  const heading = (/** @type {string} */ key, /** @type {string} */ title) => {
    const onclick = () => changeState({ sort: key }, false);
    const isSorted = key === sort;
    const direction = key === "name" ? "ascending" : "descending";
    return make(
      "th",
      { ariaSort: isSorted ? direction : null },
      make("button", { onclick }, isSorted ? `${title} ▾` : title),
    );
  };
  const mark = base ? "Δ " : "";
  refill("columns", [
    heading("name", "Function"),
    heading("self", `${mark}Self`),
    heading("total", `${mark}Total`),
  ]);

  const row = (/** @type {number} */ frame) => {
    const sums = /** @type {const} */ (["ownOf", "totalOf"]);
    return functionRow(
      graph,
      frame,
      ...sums.map((it) => [current[it][frame], base?.[it][frame] ?? 0]),
    );
  };
  refill("rows", leading(frames, order).map(row));
  const more = frames.length - MOST_ROWS;
  byId("more", HTMLElement).textContent =
    more > 0 ? `${more.toLocaleString("en")} more: search finds them` : "";
}

/**
 * A row that chooses its function.
 * @param {Graph} graph
 * @param {number} frame
 * @param {number[][]} figures For each cell, the current side's value and the base's.
 */
export function functionRow(graph, frame, ...figures) {
  const { current, base, dataset } = graph;
  const cell = (/** @type {number[]} */ [now, before]) => {
    const value = now - before;
    const share = make("small", {}, percent(Math.abs(value), current.total(0)));
    if (!base) return make("td", {}, amount(value, dataset.measure.unit), " ", share);
    const isReal = graph.isBeyondNoise(now, before);
    const [className, title] = isReal
      ? [value > 0 ? "bad" : "good", ""]
      : ["muted", "Within sampling noise"];
    return make("td", { className, title }, signed(value, dataset.measure.unit), " ", share);
  };
  const name = readable(dataset.names[frame]);
  const title = make(
    "td",
    { title: name },
    swatch(kindColour(dataset.kinds[frame])),
    readable(dataset.folded[frame] ?? dataset.names[frame]),
  );
  return activeRow(() => changeState({ chosen: graph.choice(frame) }), title, ...figures.map(cell));
}

/**
 * The first rows in order, without sorting all of them at each keystroke.
 * @param {number[]} frames
 * @param {(one: number, other: number) => number} order
 */
function leading(frames, order) {
  /** @type {number[]} */
  let best = [];
  let worst = -1;
  for (const frame of frames) {
    if (worst < 0 || order(frame, worst) < 0) best.push(frame);
    if (best.length < 4 * MOST_ROWS) continue;
    best = best.sort(order).slice(0, MOST_ROWS);
    worst = best[MOST_ROWS - 1];
  }
  return best.sort(order).slice(0, MOST_ROWS);
}
