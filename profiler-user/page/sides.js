// The line of times and figures for the range and for the base, and the remarks below them.

import { LOST } from "./dataset.js";
import { byId, make } from "./dom.js";
import { amount, exactTime, percent, readable, wordsFor, zoneAt } from "./format.js";
import { changeState } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Graph } from "./graph.js" */
/** @import { Span, State } from "./state.js" */

/** A base with data for less of its time than this is remarked on. */
const LEAST_COVERED = 0.9;

/**
 * @param {"current" | "base"} side
 * @param {Span | null} span
 */
function offerTimes(side, span) {
  const inputs = [...byId(`${side}-side`, HTMLElement).querySelectorAll("input")].slice(1);
  inputs.forEach((input, end) => {
    const text = span ? exactTime(span[end]) : "";
    const isBeingTyped = input === document.activeElement && input.value !== input.defaultValue;
    if (!isBeingTyped) Object.assign(input, { value: text, defaultValue: text, ariaInvalid: null });
    input.size = Math.max(19, text.length);
    input.onchange = () => {
      const time = /^\s*\d{4}-/.test(input.value)
        ? Date.parse(input.value.trim().replace(" ", "T"))
        : NaN;
      input.ariaInvalid = time > 0 ? null : "true";
      input.title = time > 0 ? "" : "Expected YYYY-MM-DD HH:MM:SS";
      if (!(time > 0)) return;
      input.defaultValue = input.value;
      changeState({ [side === "base" ? "base" : "range"]: withEnd(span, end, time) });
    };
  });
}

/**
 * The other end stays where it is, or keeps its distance if it would be passed.
 * @param {Span | null} span
 * @param {number} end 0 or 1.
 * @param {number} time
 * @returns {Span}
 */
function withEnd(span, end, time) {
  const [first, last] = span?.map(Math.floor) ?? [time, time];
  const length = last - first || 60_000;
  if (end === 0) return [time, time < last ? last : time + length];
  return [first < time ? first : time - length, time];
}

/** @param {Graph} graph */
export function showFigures(graph) {
  const { names, kinds, measure } = graph.dataset;
  for (const [side, sums, factor] of /** @type {const} */ ([
    ["current", graph.current, 1],
    ["base", graph.base, graph.factor],
  ])) {
    const line = byId(`${side}-side`, HTMLElement);
    line.hidden = !sums;
    if (!sums) continue;
    const { span, covered } = sums;
    offerTimes(side, span);
    const total = sums.total(0) / factor;
    const { name: what, rate } = wordsFor(measure);
    const figures = [
      make("span", { className: "muted" }, zoneAt(span?.[0] ?? Date.now())),
      make("strong", {}, `${amount(total, measure.unit)} of ${what}`),
    ];
    if (covered && rate) {
      figures.push(
        make(
          "span",
          {},
          `${(total / covered / 1e6).toFixed(2)} ${rate} over ${amount(covered * 1e6, "nanoseconds")}`,
        ),
      );
    }
    for (const [name, word] of [
      [LOST, "lost"],
      ["[truncated]", "truncated"],
    ]) {
      const part =
        sums.totalOf[names.findIndex((it, frame) => it === name && kinds[frame] === "missing")] ??
        0;
      figures.push(
        make(
          "span",
          { className: part ? "bad" : "muted" },
          `${percent(part, sums.total(0))} ${word}`,
        ),
      );
    }
    if (Math.abs(factor - 1) > 0.005)
      figures.push(make("span", { className: "muted" }, `scaled × ${factor.toFixed(2)} below`));
    line
      .querySelector(".figures")
      ?.replaceChildren(...figures.flatMap((figure) => [" · ", figure]).slice(1));
  }
}

/**
 * @param {Dataset} timeline
 * @param {Graph} graph
 * @param {State} state
 */
export function showNotes(timeline, { dataset, base }, state) {
  const notes = new Set([timeline, dataset].flatMap((it) => it.notes));
  const omitted = timeline.omittedLabels.map((key) => key.replace(/\.$/, ".*")).join(", ");
  if (omitted) notes.add(`A shorter timeline also has the labels ${omitted}.`);
  const asked = state.base ? state.base[1] - state.base[0] : 0;
  if (base && !base.span) notes.add("The base has no data of its own, so everything seems new.");
  else if (base && base.covered < LEAST_COVERED * asked)
    notes.add(`The base has data of its own for only ${percent(base.covered, asked)} of its time.`);
  const place = byId("notes", HTMLElement);
  place.hidden = notes.size === 0;
  place.textContent = [...notes].slice(-3).map(readable).join(" · ");
}
