// The filters and the buttons.

import { byId, isDark, make, messageOf, readable, refill, say } from "./dom.js";
import { ask } from "./engine.js";
import { changeState, isComparing, readState } from "./state.js";

/** @import { Overview, Span } from "./engine.js" */
/** @import { Source } from "./source.js" */
/** @import { State } from "./state.js" */

/** @param {string} id */
const button = (id) => byId(id, HTMLButtonElement);
/** @param {string} id */
const select = (id) => byId(id, HTMLSelectElement);
/** @type {Partial<State>} */
const NO_RANGES = { shown: null, range: null, base: null };

/** @param {string} text What a control could not do. It goes with the next change. */
export function refuse(text) {
  say("refusal", readable(text));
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
  button("heat-toggle").onclick = () => changeState({ heat: readState().heat ? "" : "on" }, false);
  button("whole").onclick = () => changeState(NO_RANGES);
  button("unzoom").onclick = () => changeState({ zoom: "" });
  button("unchoose").onclick = () => changeState({ chosen: "" });
  button("theme").onclick = () => changeState({ theme: isDark() ? "light" : "dark" }, false);
  button("download").onclick = async () => {
    button("download").disabled = true;
    await source
      .download(readState())
      .then(save, (error) => refuse(`No download: ${messageOf(error)}`));
    button("download").disabled = false;
  };
  const suggest = () => {
    const values = ask("values", { view: readState(), key: select("filter-key").value });
    refill(
      "filter-values",
      values.map(([glob, amount]) => new Option(amount, glob)),
    );
  };
  byId("filter-value", HTMLElement).onfocus = select("filter-key").onchange = suggest;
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
      ask("condition", { text: condition });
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
  const search = byId("search", HTMLInputElement);
  if (search.value !== state.search) search.value = state.search;
  select("last").value = state.shown ? "" : String(state.last);
  select("scale").value = state.scale;
  say("pause", state.isFollowing ? "Pause" : "Resume");
  button("pause").disabled = !state.until || state.shown !== null;
  const part = isComparing(state) ? "the comparison" : "this range";
  say("download", `Download ${isLive ? part : "the whole file"}`);
  byId("hint", HTMLElement).hidden = state.range !== null || isComparing(state);
  button("heat-toggle").ariaPressed = String(Boolean(state.heat));
  byId("heat-panel", HTMLElement).hidden = !state.heat;
  button("zoom-in").disabled = !state.range;
  button("whole").disabled = !(state.shown || state.range || state.base);
  byId("sides", HTMLElement).classList.toggle("both", state.base !== null);
  if (!state.base) byId("drags-current", HTMLInputElement).checked = true;
}

/**
 * What follows from the timeline. A saved comparison stays one.
 * @param {Overview} overview
 * @param {State} state
 */
export function offerChoices({ event: shown, events, keys, nodes, span, isComparison }, state) {
  const choice = (/** @type {string} */ event) => {
    const onclick = () => changeState({ event, activity: "", zoom: "" });
    return make("button", { onclick, ariaPressed: String(event === shown) }, readable(event));
  };
  refill("events", events.length > Number(events.includes(shown)) ? events.map(choice) : []);

  byId("when", HTMLElement).classList.toggle("timeless", span === null);
  button("compare").disabled = isComparison || !span;
  button("compare").ariaPressed = String(isComparison || isComparing(state));
  button("compare").onclick = () => span && changeState(toggledComparison(readState(), span));

  const options = () => keys.map((key) => new Option(key, key));
  const key = select("filter-key").value || "service_name";
  refill("filter-key", options());
  select("filter-key").value = keys.includes(key) ? key : (keys[0] ?? "");
  refill("by", [new Option("by service", ""), ...options()]);
  select("by").value = state.by;
  byId("new-filter", HTMLElement).hidden = keys.length === 0;

  const place = nodes.length > 2 ? `${nodes.length} nodes` : nodes.join(", ");
  say("nodes", place);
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
