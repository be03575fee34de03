// Figures, names and kinds as people read them.

import { isDark } from "./dom.js";

/** @typedef {{ kind: string, unit: string }} Measure */
/** @typedef {keyof typeof KINDS} Kind */
/** @typedef {keyof typeof ACTIVITIES} Activity */

/** Of waiting threads. One is shown, and the others are folded. */
export const ACTIVITIES = {
  active: "at work, or held up in it",
  background: "seemingly timers, or waiting for work",
  idle: "never woke: unused, or stuck",
};

/** By `KIND/UNIT`: what an event is called, what its rate counts, and a timeline's title. */
const EVENTS = new Map([
  ["cpu/nanoseconds", { name: "CPU", rate: "cores", title: "CPU cores" }],
  ["wait/nanoseconds", { name: "waiting", rate: "threads", title: "Waiting threads" }],
  ["cpu+wait/nanoseconds", { name: "wall time", rate: "threads", title: "Threads" }],
  ["growth/bytes", { name: "memory growth", rate: "", title: "First touched per second" }],
]);

/** @param {Measure} measure */
export function wordsFor({ kind, unit }) {
  const name = readable(kind);
  return EVENTS.get(`${kind}/${unit}`) ?? { name, rate: "", title: `${name} per second` };
}

/** @param {Measure} measure */
export function hasWaits(measure) {
  return wordsFor(measure).rate === "threads";
}

/** @param {Measure} measure */
export function isOfMemory({ kind, unit }) {
  return kind === "growth" && unit === "bytes";
}

/**
 * On average.
 * @param {number} nanoseconds
 * @param {number} covered Milliseconds.
 */
export function threads(nanoseconds, covered) {
  return (covered ? nanoseconds / covered / 1e6 : 0).toFixed(2);
}

/** A title, a hue and a saturation for each kind of frame. */
export const KINDS = {
  native: { title: "native", hue: 36, saturation: 80 },
  kernel: { title: "kernel", hue: 172, saturation: 42 },
  jit: { title: "JIT", hue: 262, saturation: 62 },
  interpreted: { title: "interpreted", hue: 208, saturation: 75 },
  unnamed: { title: "unnamed", hue: 220, saturation: 5 },
  missing: { title: "lost or truncated", hue: 0, saturation: 75 },
};

/**
 * @param {number} hue
 * @param {number} saturation
 * @param {number} shade From -1 to 1, to tell neighbours apart.
 */
export function tint(hue, saturation, shade = 0) {
  const [strength, lightness] = isDark() ? [0.72, 33] : [1, 74];
  return `hsl(${hue + 4 * shade} ${saturation * strength}% ${lightness + 4 * shade}%)`;
}

/** @param {Kind} kind */
export function kindColour(kind, shade = 0) {
  return tint(KINDS[kind].hue, KINDS[kind].saturation, shade);
}

/**
 * Spells out the characters that would hide or reorder the rest of a name.
 * @param {string} text
 */
export function readable(text) {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`,
  );
}

/** @type {Record<string, [number, string][] | undefined>} */
const SCALES = {
  nanoseconds: [
    [36e11, "h"],
    [6e10, "min"],
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
  ],
  bytes: [
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ],
};

/**
 * @param {number} value
 * @param {string} unit
 */
export function amount(value, unit) {
  const scales = Object.hasOwn(SCALES, unit) ? SCALES[unit] : [];
  const scale = scales?.find(([size]) => Math.abs(value) >= size * 0.9995);
  if (!scale) return Math.round(value).toLocaleString("en");
  const scaled = value / scale[0];
  return `${Math.abs(scaled) >= 100 ? Math.round(scaled) : scaled.toPrecision(3)} ${scale[1]}`;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function signed(value, unit) {
  return (value >= 1 ? "+" : "") + amount(value, unit).replace("-", "−");
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/**
 * `2026-12-25 14:00:00` in the browser's zone, which `--since` takes too.
 * @param {number} time
 */
export function localTime(time) {
  const offset = new Date(time).getTimezoneOffset() * 60_000;
  return new Date(time - offset).toISOString().slice(0, 19).replace("T", " ");
}

/**
 * As `localTime`, with all that it takes to be read back as the same moment.
 * @param {number} time
 */
export function exactTime(time) {
  const whole = Math.floor(time);
  const text = localTime(whole) + (whole % 1000 ? `.${String(whole % 1000).padStart(3, "0")}` : "");
  const east = (/** @type {number} */ at) => -new Date(at).getTimezoneOffset();
  // When the clocks go back, an hour comes twice.
  if (east(whole - 36e5) <= east(whole + 36e5)) return text;
  const offset = new Date(Math.abs(east(whole)) * 60_000).toISOString().slice(11, 16);
  return `${text}${east(whole) < 0 ? "-" : "+"}${offset}`;
}

/** @param {number} time */
export function zoneAt(time) {
  const parts = new Intl.DateTimeFormat("en", { timeZoneName: "short" }).formatToParts(time);
  return parts.find((part) => part.type === "timeZoneName")?.value ?? "";
}

/**
 * A number that stands for a text, and for what came before it.
 * @param {string} text
 */
export function fingerprint(text, before = 0x811c9dc5) {
  let hash = before;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return Math.imul(hash ^ (hash >>> 15), 0x2c1b3c6d) >>> 0;
}
