// The filters, the buttons, and the line of figures for each range.

import { LOST, SERIES_KEY, valuesOf } from "./dataset.js";
import { byId, isDark, make } from "./dom.js";
import { literal } from "./filters.js";
import { amount, localTime, percent, readable, wordsFor, zoneAt } from "./format.js";
import { changeState, readState } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Graph } from "./graph.js" */
/** @import { Source } from "./source.js" */
/** @import { Span, State } from "./state.js" */

const MOST_SUGGESTIONS = 200;

/** @param {string} id */
const button = (id) => byId(id, HTMLButtonElement);
/** @param {"current" | "base"} side */
const timeInputs = (side) =>
  [...byId(`${side}-side`, HTMLElement).querySelectorAll("input")].slice(1);

/** @param {string[]} conditions */
export function addFilter(...conditions) {
  changeState({ where: [...readState().where, ...conditions] });
}

/** @param {Source} source */
export function wireControls(source) {
  const [last, search] = [byId("last", HTMLSelectElement), byId("search", HTMLInputElement)];
  last.hidden = button("refresh").hidden = !source.isLive;
  last.onchange = () =>
    changeState({ last: Number(last.value), shown: null, range: null, base: null });
  button("refresh").onclick = () => location.reload();
  button("zoom-in").onclick = () => changeState({ shown: readState().range, range: null });
  button("whole").onclick = () => changeState({ shown: null, range: null, base: null });
  button("unzoom").onclick = () => changeState({ zoom: "" });
  button("theme").onclick = () => changeState({ theme: isDark() ? "light" : "dark" }, false);
  byId("download", HTMLAnchorElement).title = source.isLive
    ? "This range, with these filters"
    : "All that this file has";
  search.oninput = () => changeState({ search: search.value }, false);
  onkeydown = (event) => {
    if (event.key === "Escape") changeState(search.value ? { search: "" } : { zoom: "" });
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.select();
  };
  byId("new-filter", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    const [key, sense] = ["filter-key", "filter-sense"].map(
      (id) => byId(id, HTMLSelectElement).value,
    );
    const value = byId("filter-value", HTMLInputElement);
    addFilter(key + sense + value.value);
    value.value = "";
  };
  for (const [side, key] of /** @type {const} */ ([
    ["current", "range"],
    ["base", "base"],
  ])) {
    for (const input of timeInputs(side)) {
      input.onchange = () => {
        const [start, end] = timeInputs(side).map((it) =>
          Date.parse(it.value.trim().replace(" ", "T")),
        );
        const isValid = start > 0 && start < end;
        input.setCustomValidity(isValid ? "" : "Expected YYYY-MM-DD HH:MM:SS, the earlier first");
        if (input.reportValidity()) changeState({ [key]: [start, end] });
      };
    }
  }
}

/**
 * What follows from the URL alone.
 * @param {State} state
 */
export function showState(state) {
  const chip = (/** @type {string} */ condition) => {
    const onclick = () =>
      changeState({ where: state.where.filter((other) => other !== condition) });
    return make("button", { title: "Remove this filter", onclick }, `${readable(condition)} ×`);
  };
  byId("filters", HTMLElement).replaceChildren(...state.where.map(chip));
  byId("search", HTMLInputElement).value = state.search;
  byId("last", HTMLSelectElement).value = state.shown ? "" : String(state.last);
  byId("hint", HTMLElement).hidden = state.range !== null;
  button("zoom-in").disabled = !state.range;
  button("whole").disabled = !(state.shown || state.range || state.base);
  button("compare").ariaPressed = String(state.base !== null);
  byId("sides", HTMLElement).classList.toggle("both", state.base !== null);
  if (!state.base) byId("drags-current", HTMLInputElement).checked = true;
}

/**
 * @param {Dataset} dataset
 * @param {{ bySet: Float64Array, span: Span | null }} overview
 */
export function offerLabels(dataset, { bySet, span }) {
  const keys = [
    ...new Set(dataset.labelSets.flatMap((labels) => labels.map(([key]) => key))),
  ].sort();
  const select = byId("filter-key", HTMLSelectElement);
  const chosen = select.value || SERIES_KEY;
  select.replaceChildren(
    ...keys.map((key) => new Option(readable(key), key, false, key === chosen)),
  );
  byId("new-filter", HTMLElement).hidden = keys.length === 0;
  const suggest = () => {
    const values = valuesOf(dataset, bySet, select.value).slice(0, MOST_SUGGESTIONS);
    const options = values.map(
      ([value, sum]) => new Option(amount(sum, dataset.measure.unit), literal(value)),
    );
    byId("filter-values", HTMLElement).replaceChildren(...options);
  };
  select.onchange = suggest;
  suggest();

  const nodes = valuesOf(dataset, bySet, "node").map(([node]) => readable(node));
  const place = nodes.length > 2 ? `${nodes.length} nodes` : nodes.join(", ");
  byId("nodes", HTMLElement).textContent = place;
  document.title = place ? `${place} · nsprof` : "nsprof";
  button("compare").disabled = !span || span[0] === span[1];
  button("compare").onclick = () => span && changeState(toggledComparison(readState(), span));
}

/**
 * A first base is the time just before the range, or else the first half of everything.
 * @param {State} state
 * @param {Span} whole
 * @returns {Partial<State>}
 */
function toggledComparison({ shown, range, base }, whole) {
  if (base) return { base: null };
  const [first, last] = shown ?? whole;
  if (!range) return { base: [first, (first + last) / 2], range: [(first + last) / 2, last] };
  const [start, end] = range;
  return {
    base: start > first ? [Math.max(first, 2 * start - end), start] : [end, 2 * end - start],
  };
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
    timeInputs(side).forEach((input, end) => {
      if (input !== document.activeElement) input.value = span ? localTime(span[end]) : "";
    });
    const total = sums.total[0] / factor;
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
          `${percent(part, sums.total[0])} ${word}`,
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

/** @param {Dataset[]} datasets */
export function showNotes(datasets) {
  const notes = new Set(datasets.flatMap((dataset) => dataset.notes));
  const stride = Math.max(...datasets.map((dataset) => dataset.stride));
  if (stride > 1) notes.add(`Estimated from one profile in ${stride}; a shorter range is exact.`);
  const place = byId("notes", HTMLElement);
  place.hidden = notes.size === 0;
  place.textContent = [...notes].slice(-3).map(readable).join(" · ");
}
