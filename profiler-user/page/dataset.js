// What nsprof sends or embeds (`view/dataset.rs`), and sums over it.

import { labelOf, matcher } from "./filters.js";
import { ACTIVITIES } from "./format.js";

/** @import { Labels } from "./filters.js" */
/** @import { Activity, Kind, Measure } from "./format.js" */
/** @import { Span } from "./state.js" */

/**
 * @typedef {object} Slice
 * @property {number} start
 * @property {number} end
 * @property {boolean} isBase
 * @property {number[]} rows Three numbers for each: a stack, a set of labels, a value.
 * @property {number[]} places For each row, if the dataset has places.
 */

/**
 * @typedef {object} Place
 * @property {Activity} activity
 * @property {string} state
 * @property {string} manner
 * @property {string} callers
 * @property {number | null} own The frame of the program's nearest function.
 * @property {number} rank The lower comes first, whatever its value.
 */

/** @typedef {{ pid: number, name: string, readings: [number, number][] }} Resident */

/**
 * @typedef {object} Dataset
 * @property {Measure} measure
 * @property {string} event
 * @property {string[]} events
 * @property {string[]} names
 * @property {Record<number, string | undefined>} folded By frame, a long name without its arguments.
 * @property {Kind[]} kinds
 * @property {{ depths: number[], frames: number[], stacks: number[] }} tree Each node is before its
 *   descendants. `stacks` has the node at which each ends, in order.
 * @property {Labels[]} labelSets
 * @property {Place[]} places
 * @property {Resident[]} residents
 * @property {Slice[]} slices
 * @property {boolean} hasBase
 * @property {number | null} baseFactor Unless the base is scaled by time.
 * @property {[number, number]} covered
 * @property {Span[]} gaps Between the current side's profiles.
 * @property {[number, number]} sampleWeights
 * @property {Record<number, string | undefined>} listings By frame, its source lines.
 * @property {string[]} omittedLabels Of a long range. One that ends in a dot is a beginning.
 * @property {string[]} notes
 */

/**
 * One side of a comparison, or the only one.
 * @typedef {object} Side
 * @property {Float64Array} byStack Of the open activity.
 * @property {Float64Array} byPlace
 * @property {Resident[]} residents Each has a reading.
 * @property {Span | null} span
 * @property {number} covered Milliseconds.
 * @property {number | null} factor For a base that is not scaled by time.
 * @property {number} sampleWeight
 */

export const LOST = "[lost]";
export const SERIES_KEY = "service_name";
/** Fewer active threads than this, on average, are no cause of anything. */
const LEAST_THREADS = 0.05;

/**
 * @param {Slice[]} slices
 * @returns {Span | null}
 */
export function spanOf(slices) {
  if (slices.length === 0) return null;
  return [Math.min(...slices.map((it) => it.start)), Math.max(...slices.map((it) => it.end))];
}

/**
 * A label that the view goes by, and that the dataset lacks.
 * @param {Dataset} dataset
 * @param {{ where: string[], by: string }} view
 */
export function omittedLabel({ omittedLabels }, { where, by }) {
  const keys = [by, ...where.map((condition) => condition.split(/!?=/)[0].trim())];
  return omittedLabels.find((it) =>
    keys.some((key) => (it.endsWith(".") ? key.startsWith(it) : key === it)),
  );
}

/**
 * How much of a span the current side's profiles do not cover.
 * @param {Dataset} dataset
 * @param {Span} span
 */
export function uncovered({ gaps }, [start, end]) {
  return gaps.reduce(
    (sum, gap) => sum + Math.max(0, Math.min(end, gap[1]) - Math.max(start, gap[0])),
    0,
  );
}

/**
 * A slice counts whole if it overlaps the range, as a profile does in `nsprof report`.
 * @param {Slice} slice
 * @param {Span | null | undefined} range
 */
export function touches({ start, end }, range) {
  return !range || (end - 1 >= range[0] && start + 1 <= range[1]);
}

/** @typedef {{ range?: Span | null, where?: string[] }} Selection */

/**
 * @param {Dataset} dataset
 * @param {Selection & { isBase: boolean, activity: Activity, rival?: Selection }} selection What
 *   the rival selects too is left to it.
 * @returns {Side}
 */
export function sideOf(dataset, { isBase, activity, range, where = [], rival }) {
  const all = dataset.slices.filter((slice) => slice.isBase === isBase);
  const isShared = (/** @type {Slice} */ slice) => rival && touches(slice, rival.range);
  const yieldsAll = rival?.where?.every((condition) => where.includes(condition));
  const slices = all.filter((it) => touches(it, range) && !(yieldsAll && isShared(it)));
  const isKept = dataset.labelSets.map(matcher(where));
  const isOursAlone = dataset.labelSets
    .map(matcher(rival?.where ?? []))
    .map((it, set) => !it && isKept[set]);
  const byStack = new Float64Array(dataset.tree.stacks.length);
  const byPlace = new Float64Array(dataset.places.length);
  const isOpen = dataset.places.map((place) => place.activity === activity);
  let [covered, reached] = [0, 0];
  for (const slice of slices) {
    const { start, end } = slice;
    addRows(slice, isShared(slice) ? isOursAlone : isKept, isOpen, byStack, byPlace);
    const from = Math.min(end, Math.max(start, reached));
    covered += end - from - (isBase ? 0 : uncovered(dataset, [from, end]));
    reached = Math.max(reached, end);
  }
  if (slices.length === all.length) covered = dataset.covered[Number(isBase)];
  const span = spanOf(slices);
  const kept = dataset.residents.length ? dataset.labelSets.filter((_, set) => isKept[set]) : [];
  const pids = new Set(kept.map((labels) => labelOf(labels, "pid")));
  const isWithin = (/** @type {number[]} */ [time]) =>
    !range || (span && span[0] - 1 <= time && time <= span[1] + 1);
  const residents = dataset.residents
    .map((resident) => ({ ...resident, readings: resident.readings.filter(isWithin) }))
    .filter(({ pid, readings }) => readings.length && (!where.length || pids.has(String(pid))));
  const [factor, sampleWeight] = [
    isBase ? dataset.baseFactor : null,
    dataset.sampleWeights[Number(isBase)],
  ];
  return { byStack, byPlace, residents, span, covered, factor, sampleWeight };
}

/**
 * @param {Slice} slice
 * @param {boolean[]} counts By set of labels.
 * @param {boolean[]} isOpen By place.
 * @param {Float64Array} byStack
 * @param {Float64Array} byPlace
 */
function addRows({ rows, places }, counts, isOpen, byStack, byPlace) {
  for (let at = 0; at < rows.length; at += 3) {
    if (!counts[rows[at + 1]]) continue;
    if (places.length) byPlace[places[at / 3]] += rows[at + 2];
    if (!places.length || isOpen[places[at / 3]]) byStack[rows[at]] += rows[at + 2];
  }
}

/**
 * The threads to show: those that were opened, or else the first that there are enough of.
 * @param {Dataset} dataset
 * @param {string[]} where
 * @param {string} opened
 * @returns {Activity}
 */
export function openActivity(dataset, where, opened) {
  if (dataset.places.every((place) => place.activity === "active")) return "active";
  const activities = /** @type {Activity[]} */ (Object.keys(ACTIVITIES));
  const { byPlace, covered } = sideOf(dataset, { isBase: false, activity: "active", where });
  const exceeding = (/** @type {number} */ least) =>
    activities.find((activity) => {
      const values = byPlace.filter((_, place) => dataset.places[place].activity === activity);
      return values.reduce((sum, value) => sum + value, 0) > least;
    });
  const chosen = activities.find((activity) => activity === opened);
  return chosen ?? exceeding(LEAST_THREADS * covered * 1e6) ?? exceeding(0) ?? "active";
}

/**
 * The label's value. Without a key it is the service's name, and then after a NUL its app, if the
 * name is only the interpreter's.
 * @param {Labels} labels
 * @param {string} by
 */
function seriesOf(labels, by) {
  if (by) return labelOf(labels, by);
  const [service, app] = [labelOf(labels, SERIES_KEY), labelOf(labels, "app")];
  return app && labelOf(labels, "exe").endsWith(`/${service}`) ? `${service}\0${app}` : service;
}

/**
 * The current side's slices, each with its values by service, and the values of each set of labels.
 * @param {Dataset} dataset
 * @param {{ where: string[], by: string }} view
 * @param {Activity} activity
 */
export function overview(dataset, { where, by }, activity) {
  const { names, kinds, tree, labelSets } = dataset;
  const isKept = labelSets.map(matcher(where));
  const services = labelSets.map((labels) => seriesOf(labels, by));
  const bySet = new Float64Array(labelSets.length);
  const current = dataset.slices.filter((slice) => !slice.isBase);
  const slices = current.map((slice) => {
    const { start, end, rows, places } = slice;
    /** @type {Map<string | null, number>} Lost time is under null. */
    const values = new Map();
    for (let at = 0; at < rows.length; at += 3) {
      const [node, set, value] = [tree.stacks[rows[at]], rows[at + 1], rows[at + 2]];
      if (!isKept[set]) continue;
      bySet[set] += value;
      if (places.length && dataset.places[places[at / 3]].activity !== activity) continue;
      const frame = tree.frames[node];
      const isLost = node > 0 && kinds[frame] === "missing" && names[frame] === LOST;
      const series = isLost ? null : services[set];
      values.set(series, (values.get(series) ?? 0) + value);
    }
    return { ...slice, values, covered: end - start - uncovered(dataset, [start, end]) };
  });
  return { slices, bySet, span: spanOf(current), gaps: dataset.gaps };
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
