// Self and total by function. In a comparison, the changes in them.

import { byId, make, swatch } from "./dom.js";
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
  /** @type {(one: number, other: number) => number} */
  const order =
    sort === "name"
      ? (one, other) => (dataset.names[one] < dataset.names[other] ? -1 : 1)
      : (one, other) =>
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
  byId("columns", HTMLElement).replaceChildren(
    heading("name", "Function"),
    heading("self", `${mark}Self`),
    heading("total", `${mark}Total`),
  );

  const cell = (/** @type {number} */ value) => {
    const className = !base || Math.abs(value) < 1 ? "" : value > 0 ? "bad" : "good";
    const share = make("small", {}, percent(Math.abs(value), current.total[0]));
    return make("td", { className }, (base ? signed : amount)(value, dataset.measure.unit), share);
  };
  const row = (/** @type {number} */ frame) => {
    const name = readable(dataset.names[frame]);
    const onclick = () => changeState({ search: dataset.names[frame] });
    const title = make(
      "td",
      { title: name },
      swatch(kindColour(dataset.kinds[frame])),
      name.slice(0, 200),
    );
    return make("tr", { onclick }, title, cell(own[frame]), cell(total[frame]));
  };
  byId("rows", HTMLElement).replaceChildren(...leading(frames, order).map(row));
  const more = frames.length - MOST_ROWS;
  byId("more", HTMLElement).textContent =
    more > 0 ? `${more.toLocaleString("en")} more: search finds them` : "";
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
