// The filters and the buttons.

import { SERIES_KEY, valuesOf } from "./dataset.js";
import { byId, isDark, make, messageOf, refill } from "./dom.js";
import { literal, matcher } from "./filters.js";
import { amount, localTime, readable } from "./format.js";
import { changeState, isComparing, readState } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Source } from "./source.js" */
/** @import { Span, State } from "./state.js" */

const MOST_SUGGESTIONS = 200;

/** @param {string} id */
const button = (id) => byId(id, HTMLButtonElement);
/** @param {string} id */
const select = (id) => byId(id, HTMLSelectElement);
/** @type {Partial<State>} */
const NO_RANGES = { shown: null, range: null, base: null };

/** @param {string} text What a control could not do. It goes with the next change. */
function refuse(text) {
  Object.assign(byId("refusal", HTMLElement), { hidden: !text, textContent: readable(text) });
}

/** @param {string[]} conditions */
export function addFilter(...conditions) {
  changeState({ where: [...readState().where, ...conditions] });
}

/** @param {Source} source */
export function wireControls(source) {
  const search = byId("search", HTMLInputElement);
  byId("live", HTMLElement).hidden = !source.isLive;
  select("last").onchange = () =>
    changeState({ last: Number(select("last").value), isFollowing: true, ...NO_RANGES });
  button("pause").onclick = () => changeState({ isFollowing: !readState().isFollowing }, false);
  select("by").onchange = () => changeState({ by: select("by").value });
  select("scale").onchange = () => changeState({ scale: select("scale").value });
  button("zoom-in").onclick = () => changeState({ shown: readState().range, range: null });
  button("whole").onclick = () => changeState(NO_RANGES);
  button("unzoom").onclick = () => changeState({ zoom: "" });
  button("unchoose").onclick = () => changeState({ chosen: "" });
  button("theme").onclick = () => changeState({ theme: isDark() ? "light" : "dark" }, false);
  button("download").onclick = () =>
    source.download(readState()).then(save, (error) => refuse(`No download: ${messageOf(error)}`));
  search.oninput = () => changeState({ search: search.value }, false);
  onkeydown = (event) => {
    const state = readState();
    const first = /** @type {const} */ (["search", "chosen", "zoom"]).find((key) => state[key]);
    if (event.key === "Escape" && first) changeState({ [first]: "" }, first !== "search");
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.select();
  };
  byId("new-filter", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    const value = byId("filter-value", HTMLInputElement);
    const condition = select("filter-key").value + select("filter-sense").value + value.value;
    try {
      matcher([condition]);
    } catch (error) {
      return refuse(`That is no glob: ${messageOf(error)}`);
    }
    value.value = "";
    if (event.submitter !== button("filter-base")) return addFilter(condition);
    changeState({ baseWhere: [...readState().baseWhere, condition] });
  };
}

/** @param {Blob} profile */
function save(profile) {
  const link = make("a", { href: URL.createObjectURL(profile), download: "profile.pb.gz" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * What follows from the URL alone.
 * @param {State} state
 * @param {boolean} isLive
 */
export function showState(state, isLive) {
  /** @type {(key: "where" | "baseWhere", prefix: string) => HTMLElement[]} */
  const chips = (key, prefix) =>
    state[key].map((condition) => {
      const onclick = () =>
        changeState({ [key]: state[key].filter((other) => other !== condition) });
      return make(
        "button",
        { title: "Remove this filter", onclick },
        `${prefix}${readable(condition)} ×`,
      );
    });
  refill("filters", [...chips("where", ""), ...chips("baseWhere", "base: ")]);
  refuse("");
  byId("search", HTMLInputElement).value = state.search;
  select("last").value = state.shown ? "" : String(state.last);
  select("scale").value = state.scale;
  byId("until", HTMLElement).textContent =
    state.until && !state.shown ? `up to ${localTime(state.until)}` : "";
  Object.assign(button("pause"), {
    textContent: state.isFollowing ? "Pause" : "Resume",
    disabled: !state.until || state.shown !== null,
  });
  const part = isComparing(state) ? "the comparison" : "this range";
  button("download").textContent = `Download ${isLive ? part : "the whole file"}`;
  byId("hint", HTMLElement).hidden = state.range !== null;
  button("zoom-in").disabled = !state.range;
  button("whole").disabled = !(state.shown || state.range || state.base);
  byId("sides", HTMLElement).classList.toggle("both", state.base !== null);
  if (!state.base) byId("drags-current", HTMLInputElement).checked = true;
}

/**
 * A saved comparison stays one.
 * @param {State} state
 * @param {Dataset} dataset
 * @param {Span | null} span
 */
export function offerComparison(state, { hasBase }, span) {
  const hasTime = span !== null && span[0] < span[1];
  byId("when", HTMLElement).classList.toggle("timeless", span !== null && !hasTime);
  button("compare").disabled = hasBase || !hasTime;
  button("compare").ariaPressed = String(hasBase || isComparing(state));
  button("compare").onclick = () => span && changeState(toggledComparison(readState(), span));
}

/**
 * @param {Dataset} dataset
 * @param {Float64Array} bySet
 * @param {string} by
 */
export function offerLabels(dataset, bySet, by) {
  const keys = [
    ...new Set(dataset.labelSets.flatMap((labels) => labels.map(([key]) => key))),
  ].sort();
  /** @type {(chosen: string) => HTMLOptionElement[]} */
  const options = (chosen) =>
    keys.map((key) => new Option(readable(key), key, false, key === chosen));
  const key = select("filter-key");
  key.replaceChildren(...options(key.value || SERIES_KEY));
  select("by").replaceChildren(new Option("by service", ""), ...options(by));
  byId("new-filter", HTMLElement).hidden = keys.length === 0;
  const suggest = () => {
    const values = valuesOf(dataset, bySet, key.value).slice(0, MOST_SUGGESTIONS);
    const suggestions = values.map(
      ([value, sum]) => new Option(amount(sum, dataset.measure.unit), literal(value)),
    );
    byId("filter-values", HTMLElement).replaceChildren(...suggestions);
  };
  key.onchange = suggest;
  suggest();

  const nodes = valuesOf(dataset, bySet, "node").map(([node]) => readable(node));
  const place = nodes.length > 2 ? `${nodes.length} nodes` : nodes.join(", ");
  byId("nodes", HTMLElement).textContent = place;
  document.title = place ? `${place} · nsprof` : "nsprof";
}

/**
 * A first base is the time just before the range, or else the first half of everything.
 * @param {State} state
 * @param {Span} whole
 * @returns {Partial<State>}
 */
function toggledComparison(state, whole) {
  if (isComparing(state)) return { base: null, baseWhere: [], scale: "" };
  const { shown, range } = state;
  const [first, last] = shown ?? whole;
  if (!range) return { base: [first, (first + last) / 2], range: [(first + last) / 2, last] };
  const [start, end] = range;
  return {
    base: start > first ? [Math.max(first, 2 * start - end), start] : [end, 2 * end - start],
  };
}
