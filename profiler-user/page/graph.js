// The call tree with its sums. Flat arrays and loops, because it can have millions of nodes.

import { fingerprint } from "./format.js";

/** @import { Dataset, Side } from "./dataset.js" */

export class Graph {
  /**
   * @param {Dataset} dataset
   * @param {Side} current
   * @param {Side | null} base
   */
  constructor(dataset, current, base) {
    this.dataset = dataset;
    this.depths = dataset.tree.depths;
    this.frames = dataset.tree.frames;
    const count = this.depths.length;
    this.parents = new Int32Array(count);
    /** The first node after each one's descendants. */
    this.ends = new Int32Array(count);
    const path = [0];
    for (let node = 1; node < count; node++) {
      this.parents[node] = path[this.depths[node] - 1];
      path[this.depths[node]] = node;
    }
    for (let node = count - 1; node >= 0; node--) {
      this.ends[node] ||= node + 1;
      this.ends[this.parents[node]] ||= this.ends[node];
    }
    this.current = this.#sums(current, 1);
    // Sides of different lengths are compared by their rates.
    this.factor = base?.covered && current.covered ? current.covered / base.covered : 1;
    this.base = base && this.#sums(base, this.factor);
  }

  /**
   * By node, and by function.
   * @param {Side} side
   * @param {number} factor
   */
  #sums(side, factor) {
    const { frames, parents, ends } = this;
    const own = side.own.map((value) => value * factor);
    const total = own.slice();
    for (let node = own.length - 1; node > 0; node--) total[parents[node]] += total[node];
    const functions = this.dataset.names.length;
    const [ownOf, totalOf] = [new Float64Array(functions), new Float64Array(functions)];
    // A recursive function counts once: not again before its outermost call has ended.
    const countedTo = new Int32Array(functions);
    for (let node = 1; node < own.length; node++) {
      const frame = frames[node];
      ownOf[frame] += own[node];
      if (node < countedTo[frame]) continue;
      totalOf[frame] += total[node];
      countedTo[frame] = ends[node];
    }
    return { side, own, total, ownOf, totalOf };
  }

  /**
   * In a comparison it is of both sides, so that what has vanished is seen too.
   * @param {number} node
   */
  width(node) {
    return Math.max(0, this.current.total[node]) + Math.max(0, this.base?.total[node] ?? 0);
  }

  /** @param {number} node */
  name(node) {
    return node === 0 ? "all" : this.dataset.names[this.frames[node]];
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

  /** @type {number[]} */
  #prints = [];

  /**
   * Of a node's name and kind.
   * @param {number} node
   */
  print(node) {
    return (this.#prints[this.frames[node]] ??= fingerprint(this.kind(node) + this.name(node)));
  }

  /**
   * @param {number} node
   * @param {number} before
   */
  #step(node, before) {
    return fingerprint("", Math.imul(before, 31) + this.print(node));
  }

  /**
   * The functions whose names have this text, and the current side's value under them.
   * @param {string} search
   */
  match(search) {
    const wanted = search.toLowerCase();
    const isMatch = this.dataset.names.map((name) => name.toLowerCase().includes(wanted));
    let value = 0;
    for (let node = 1; node < this.frames.length;) {
      const isHit = isMatch[this.frames[node]];
      if (isHit) value += this.current.total[node];
      node = isHit ? this.ends[node] : node + 1;
    }
    return { isMatch, value };
  }
}
