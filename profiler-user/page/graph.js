// The call tree with its sums. Flat arrays and loops, because it can have millions of nodes.

import { fingerprint } from "./format.js";

/** @import { Dataset, Side } from "./dataset.js" */

const DEVIATIONS = 3.5;

/**
 * Text that is no regular expression, such as `operator<<(`, stands for itself.
 * @param {string} search
 */
function searchTest(search) {
  const wanted = search.toLowerCase();
  const isIn = (/** @type {string} */ name) => name.toLowerCase().includes(wanted);
  try {
    const pattern = new RegExp(search, "i");
    return (/** @type {string} */ name) => pattern.test(name) || isIn(name);
  } catch {
    return isIn;
  }
}

/** @type {WeakMap<Dataset, ReturnType<typeof shapeOf>>} */
const shapes = new WeakMap();

/**
 * What is the same for every range of a dataset.
 * @param {Dataset} dataset
 */
function shapeOf({ tree, names, kinds }) {
  const [depths, frames] = [new Int32Array(tree.depths), new Int32Array(tree.frames)];
  const [parents, ends] = [new Int32Array(depths.length), new Int32Array(depths.length)];
  const path = [0];
  for (let node = 1; node < depths.length; node++) {
    parents[node] = path[depths[node] - 1];
    path[depths[node]] = node;
  }
  for (let node = depths.length - 1; node >= 0; node--) {
    ends[node] ||= node + 1;
    ends[parents[node]] ||= ends[node];
  }
  // The stacks are in the nodes' order, so those under a node are the ones from `firsts` to `lasts`.
  const firsts = new Int32Array(depths.length + 1);
  for (const node of tree.stacks) firsts[node + 1] = 1;
  for (let node = 0; node < depths.length; node++) firsts[node + 1] += firsts[node];
  const lasts = ends.map((end) => firsts[end]);
  // A recursive function counts once: not again before its outermost call has ended.
  const [isOutermost, countedTo] = [new Uint8Array(depths.length), new Int32Array(names.length)];
  for (let node = 1; node < depths.length; node++) {
    if (node < countedTo[frames[node]]) continue;
    isOutermost[node] = 1;
    countedTo[frames[node]] = ends[node];
  }
  const prints = names.map((name, frame) => fingerprint(kinds[frame] + name));
  const leaves = Int32Array.from(tree.stacks, (node) => (node ? frames[node] : -1));
  return { depths, frames, parents, ends, prints, firsts, lasts, isOutermost, leaves };
}

/**
 * By node, and by function.
 * @param {ReturnType<typeof shapeOf>} shape
 * @param {Side} side
 * @param {number} factor
 */
function sums(shape, { byStack, ...side }, factor) {
  const { prints, firsts, lasts, leaves } = shape;
  const ownOf = new Float64Array(prints.length);
  // For each stack, the sum of those before it.
  const below = new Float64Array(byStack.length + 1);
  for (let stack = 0; stack < byStack.length; stack++) {
    below[stack + 1] = below[stack] + byStack[stack];
    if (leaves[stack] >= 0) ownOf[leaves[stack]] += byStack[stack] * factor;
  }
  /** @param {number} node */
  const total = (node) => (below[lasts[node]] - below[firsts[node]]) * factor;
  /** @param {number} node */
  const own = (node) => (below[firsts[node + 1]] - below[firsts[node]]) * factor;
  const totalOf = totalsOf(shape, below).map((value) => value * factor);
  return { ...side, total, own, ownOf, totalOf };
}

/**
 * By function. The one loop over every node stands alone, so that browsers keep it compiled.
 * @param {ReturnType<typeof shapeOf>} shape
 * @param {Float64Array} below
 */
function totalsOf({ frames, prints, firsts, lasts, isOutermost }, below) {
  const totals = new Float64Array(prints.length);
  for (let node = 1; node < frames.length; node++)
    totals[frames[node]] += isOutermost[node] * (below[lasts[node]] - below[firsts[node]]);
  return totals;
}

export class Graph {
  /**
   * @param {Dataset} dataset
   * @param {Side} current
   * @param {Side | null} base
   * @param {string} scale As `report --scale` has it, or empty for what suits the two sides.
   */
  constructor(dataset, current, base, scale) {
    const shape = shapes.get(dataset) ?? shapeOf(dataset);
    shapes.set(dataset, shape);
    this.dataset = dataset;
    this.depths = shape.depths;
    this.frames = shape.frames;
    this.parents = shape.parents;
    /** The first node after each one's descendants. */
    this.ends = shape.ends;
    /** By frame, of its name and kind. */
    this.prints = shape.prints;
    this.current = sums(shape, current, 1);
    const ratio = (/** @type {number} */ ours, theirs = 0) => (ours && theirs ? ours / theirs : 1);
    const byTime = ratio(current.covered, base?.covered);
    if (scale === "total")
      this.factor = ratio(
        this.current.total(0),
        base?.byStack.reduce((sum, it) => sum + it, 0),
      );
    else if (scale === "none") this.factor = 1;
    else this.factor = scale === "time" ? byTime : (base?.factor ?? byTime);
    this.base = base && sums(shape, base, this.factor);
  }

  /**
   * In a comparison it is of both sides, so that what has vanished is seen too.
   * @param {number} node
   */
  width(node) {
    return Math.max(0, this.current.total(node)) + Math.max(0, this.base?.total(node) ?? 0);
  }

  /** @param {number} node */
  name(node) {
    return node === 0 ? "all" : this.dataset.names[this.frames[node]];
  }

  /**
   * Folded, if its function's own name would else be out of sight.
   * @param {number} node
   * @param {number} room In letters.
   */
  label(node, room) {
    const name = this.name(node);
    return name.length > room && node ? (this.dataset.folded[this.frames[node]] ?? name) : name;
  }

  /** @param {number} node */
  kind(node) {
    return node === 0 ? "unnamed" : this.dataset.kinds[this.frames[node]];
  }

  /**
   * From the root.
   * @param {number} node
   */
  path(node) {
    const path = [node];
    while (node !== 0) path.push((node = this.parents[node]));
    return path.reverse();
  }

  /**
   * What stands for a node in a URL, whichever range is loaded.
   * @param {number} node
   */
  address(node) {
    if (node === 0) return "";
    const hash = this.path(node)
      .slice(1)
      .reduce((before, it) => this.#step(it, before), 0);
    return `${this.depths[node]}.${hash.toString(36)}`;
  }

  /**
   * The root, if no node with any width has this address.
   * @param {string} address
   */
  find(address) {
    const [depth, hash] = address.split(".").map((part, place) => parseInt(part, place ? 36 : 10));
    const hashes = [0];
    for (let node = 1; depth > 0 && node < this.depths.length;) {
      const level = this.depths[node];
      hashes[level] = this.#step(node, hashes[level - 1]);
      if (level === depth && hashes[level] === hash && this.width(node) > 0) return node;
      node = level < depth && this.width(node) > 0 ? node + 1 : this.ends[node];
    }
    return 0;
  }

  /**
   * @param {number} node
   * @param {number} before
   */
  #step(node, before) {
    return fingerprint("", Math.imul(before, 31) + this.prints[this.frames[node]]);
  }

  /**
   * Whether a difference is more than sampling explains, as `report` judges it.
   * @param {number} now
   * @param {number} before Scaled.
   */
  isBeyondNoise(now, before) {
    const variance =
      now * this.current.sampleWeight + before * this.factor * (this.base?.sampleWeight ?? 0);
    return Math.abs(now - before) > Math.max(1, DEVIATIONS * Math.sqrt(Math.abs(variance)));
  }

  /**
   * What stands for a function in a URL.
   * @param {number} frame
   */
  choice(frame) {
    return `${this.dataset.kinds[frame]}:${this.dataset.names[frame]}`;
  }

  /**
   * A function's callers, and its callees: each one's frame, with the current side's value and the base's.
   * @param {number} frame
   */
  neighbours(frame) {
    const { frames, parents, ends } = this;
    /** @type {Map<number, { values: number[], countedTo: number }>[]} */
    const both = [new Map(), new Map()];
    for (let node = 1; node < frames.length; node++) {
      const [caller, callee] = [parents[node] ? frames[parents[node]] : -1, frames[node]];
      if ((caller !== frame && callee !== frame) || caller === callee || caller < 0) continue;
      const [sums, other] = callee === frame ? [both[0], caller] : [both[1], callee];
      const sum = sums.get(other) ?? { values: [0, 0], countedTo: 0 };
      // A call counts once for a sample, however often its stack has it.
      if (node < sum.countedTo || this.width(node) === 0) continue;
      const values = [this.current, this.base].map(
        (side, at) => sum.values[at] + (side?.total(node) ?? 0),
      );
      sums.set(other, { values, countedTo: ends[node] });
    }
    return both.map((sums) => [...sums].map(([other, { values }]) => ({ frame: other, values })));
  }

  /**
   * The functions that a search finds, or else the chosen one, and the current side's value under them.
   * @param {{ search: string, chosen: string }} state
   */
  match({ search, chosen }) {
    if (!search && !chosen) return null;
    const { names } = this.dataset;
    const isMatch = search
      ? names.map(searchTest(search))
      : names.map((_, frame) => this.choice(frame) === chosen);
    let value = 0;
    for (let node = 1; node < this.frames.length;) {
      const isHit = isMatch[this.frames[node]];
      if (isHit) value += this.current.total(node);
      node = isHit ? this.ends[node] : node + 1;
    }
    return { isMatch, value };
  }
}
