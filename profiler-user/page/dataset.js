// What nsprof sends or embeds (`view/dataset.rs`), and sums over it.

import { labelOf, matcher } from "./filters.js";

/** @import { Labels } from "./filters.js" */
/** @import { Kind, Measure } from "./format.js" */
/** @import { Span } from "./state.js" */

/**
 * @typedef {object} Slice
 * @property {number} start
 * @property {number} end
 * @property {boolean} isBase
 * @property {number[]} rows Three numbers for each: a node, a set of labels, a value.
 */

/**
 * @typedef {object} Dataset
 * @property {Measure} measure
 * @property {string[]} names
 * @property {Kind[]} kinds
 * @property {{ depths: number[], frames: number[] }} tree Each node is before its descendants.
 * @property {Labels[]} labelSets
 * @property {Slice[]} slices
 * @property {boolean} hasBase
 * @property {[number, number]} covered
 * @property {number} stride
 * @property {string[]} notes
 */

/**
 * One side of a comparison, or the only one.
 * @typedef {object} Side
 * @property {Float64Array} own By node.
 * @property {Span | null} span
 * @property {number} covered Milliseconds.
 */

export const LOST = "[lost]";
export const SERIES_KEY = "service_name";

/**
 * @param {Slice[]} slices
 * @returns {Span | null}
 */
export function spanOf(slices) {
  if (slices.length === 0) return null;
  return [Math.min(...slices.map((it) => it.start)), Math.max(...slices.map((it) => it.end))];
}

/**
 * A slice counts whole if it overlaps the range, as a profile does in `nsprof report`.
 * @param {Dataset} dataset
 * @param {{ isBase: boolean, range?: Span | null, where?: string[] }} selection
 * @param {Float64Array} own Is overwritten.
 * @returns {Side}
 */
export function sideOf(
  dataset,
  { isBase, range, where = [] },
  own = new Float64Array(dataset.tree.depths.length),
) {
  const all = dataset.slices.filter((slice) => slice.isBase === isBase);
  const slices = all.filter((it) => !range || (it.end - 1 >= range[0] && it.start + 1 <= range[1]));
  const isKept = dataset.labelSets.map(matcher(where));
  own.fill(0);
  let [covered, reached] = [0, 0];
  for (const { start, end, rows } of slices) {
    for (let at = 0; at < rows.length; at += 3)
      if (isKept[rows[at + 1]]) own[rows[at]] += rows[at + 2];
    covered += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  if (slices.length === all.length) covered = dataset.covered[Number(isBase)];
  return { own, span: spanOf(slices), covered };
}

/**
 * The current side's slices, each with its values by service, and the values of each set of labels.
 * @param {Dataset} dataset
 * @param {string[]} where
 */
export function overview(dataset, where) {
  const { names, kinds, tree, labelSets } = dataset;
  const isKept = labelSets.map(matcher(where));
  const services = labelSets.map((labels) => labelOf(labels, SERIES_KEY));
  const bySet = new Float64Array(labelSets.length);
  const current = dataset.slices.filter((slice) => !slice.isBase);
  const slices = current.map(({ start, end, rows }) => {
    /** @type {Map<string | null, number>} Lost time is under null. */
    const values = new Map();
    for (let at = 0; at < rows.length; at += 3) {
      const [node, set, value] = [rows[at], rows[at + 1], rows[at + 2]];
      if (!isKept[set]) continue;
      const frame = tree.frames[node];
      const isLost = node > 0 && kinds[frame] === "missing" && names[frame] === LOST;
      const series = isLost ? null : services[set];
      values.set(series, (values.get(series) ?? 0) + value);
      bySet[set] += value;
    }
    return { start, end, values };
  });
  return { slices, bySet, span: spanOf(current) };
}

/**
 * A label's values, the busiest first.
 * @param {Dataset} dataset
 * @param {Float64Array} bySet
 * @param {string} key
 */
export function valuesOf(dataset, bySet, key) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  dataset.labelSets.forEach((labels, set) => {
    const value = labelOf(labels, key);
    if (value && bySet[set]) sums.set(value, (sums.get(value) ?? 0) + bySet[set]);
  });
  return [...sums].sort((one, other) => other[1] - one[1]);
}
