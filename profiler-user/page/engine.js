// nsprof's engine, as WebAssembly. It decides all that is shown; the types mirror `engine/src/page`.

/** @typedef {[number, number]} Span Milliseconds since 1970. */
/** @typedef {"native" | "kernel" | "jit" | "interpreted" | "unnamed" | "missing"} Kind */
/** @typedef {"grew" | "shrank" | "noise" | "same"} Verdict */

/**
 * @typedef {object} Overview
 * @property {string} title
 * @property {string} event
 * @property {string[]} events
 * @property {boolean} isInBytes
 * @property {boolean} isComparison Whether it was saved as one.
 * @property {Span | null} span
 * @property {Span[]} gaps
 * @property {{ title: string, filter: string[] }[]} series
 * @property {{ span: Span, rates: number[] }[]} slices
 * @property {string[]} keys
 * @property {string[]} nodes
 * @property {string | null} lacking
 * @property {string | null} note
 */

/**
 * @typedef {object} VitalsChart
 * @property {{ time: number, isOomKill: boolean, text: string }[]} marks
 * @property {Span | null} span
 * @property {{ title: string, isRest: boolean, bytes: (number | null)[] }[]} lines
 * @property {boolean} isOpen
 * @property {string} note
 */

/**
 * @typedef {object} Summary
 * @property {{ figures: string, span: Span | null, times: string[], zone: string }[]} sides
 * @property {{ verdict: Verdict, total: string, scaling: string } | null} comparison
 * @property {string[]} notes
 * @property {string | null} whyEmpty
 * @property {{ activity: string, text: string, explanation: string, isOpen: boolean, isEmpty: boolean }[]} activities
 * @property {string[]} headlines
 * @property {boolean} hasWakers
 * @property {string[]} open
 * @property {{ title: string, figures: string, readings: [number, number][] }[] | null} residents
 * @property {Kind[]} kinds
 */

/** @typedef {{ start: number, parts: number, cells: number[], note: string }} Heat */

/** @typedef {{ text: string, small: string, verdict: Verdict | null }} Cell */
/** @typedef {{ name: string, detail: string, kind: Kind | null, state: string, notes: string[][], choice: string, activity: string, cells: Cell[] }} Row */
/** @typedef {{ id: string, title: string, rows: Row[], more: number, isFolded: boolean }} Section */
/** @typedef {{ columns: { title: string, sort: string, isSorted: boolean }[], sections: Section[] }} Table */
/** @typedef {{ name: string, calls: Section[], lines: string | null }} Chosen */

/**
 * A list for each property of the boxes, which come row by row.
 * @typedef {Record<"depths" | "parents" | "lefts" | "rights" | "kinds" | "tones" | "faint", number[]> &
 *   { labels: [number, string][], isComparison: boolean, zoom: number, hottest: number, matched: string }} Drawing
 */

/**
 * @typedef {object} Answers
 * @property {null} zone
 * @property {number} time
 * @property {string} condition
 * @property {Overview} timeline
 * @property {[string, string][]} values
 * @property {string} rate
 * @property {Heat} heatMap
 * @property {VitalsChart} vitals
 * @property {string} size
 * @property {Summary} select
 * @property {boolean} search
 * @property {{ names: string[], matched: string }} matches
 * @property {{ functions: Table, places: Table | null, chosen: Chosen | null }} tables
 * @property {Drawing} flame
 * @property {{ name: string, lines: string[], kind: Kind | null, zoom: string, choice: string } | null} box
 */

/**
 * @typedef {Record<"reserve" | "buffer_start" | "buffer_length" | "load" | "ask", (argument?: number) => number> &
 *   { memory: WebAssembly.Memory }} Exports
 */

/** In milliseconds, how long a search may keep the page from answering. */
const LONGEST_STEP = 30;

/** @type {Exports} */
let engine;

/** @param {Blob} packed */
export function unpacked(packed) {
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

/** @param {string} id Of an element that holds base64. */
export function embedded(id) {
  const text = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes]);
}

/** @param {Blob} module Packed. */
export async function startEngine(module) {
  const { instance } = await WebAssembly.instantiate(await unpacked(module));
  engine = /** @type {Exports} */ (instance.exports);
}

/** It holds until the engine is next called. */
function buffer() {
  const [start, length] = [engine.buffer_start() >>> 0, engine.buffer_length() >>> 0];
  return new Uint8Array(engine.memory.buffer, start, length);
}

/**
 * @param {Uint8Array} input
 * @param {() => number} work
 */
function call(input, work) {
  engine.reserve(input.length);
  buffer().set(input);
  if (!work()) throw new Error(new TextDecoder().decode(buffer()));
  return buffer();
}

/**
 * @param {ArrayBuffer} archive
 * @param {boolean} isTimeline
 */
export function loadArchive(archive, isTimeline) {
  call(new Uint8Array(archive), () => engine.load(Number(isTimeline)));
}

/** @param {object} question */
export function askForBytes(question) {
  return call(new TextEncoder().encode(JSON.stringify(question)), engine.ask);
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @returns {Answers[Name]}
 */
export function ask(name, details = {}) {
  return JSON.parse(new TextDecoder().decode(askForBytes({ ask: name, ...details })));
}

/**
 * @param {string} text
 * @param {() => boolean} isWanted
 */
export async function runSearch(text, isWanted) {
  for (let began = performance.now(); isWanted() && !ask("search", { text });) {
    if (performance.now() - began < LONGEST_STEP) continue;
    await new Promise((resume) => setTimeout(resume));
    began = performance.now();
  }
}
