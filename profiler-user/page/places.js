// Waiting and memory by place, as `view/places.rs` has them in a terminal.

import { activeRow, byId, make, refill } from "./dom.js";
import { ACTIVITIES, amount, hasWaits, percent, signed, threads } from "./format.js";
import { changeState } from "./state.js";

/** @import { Activity } from "./format.js" */
/** @import { Graph } from "./graph.js" */

const [OPEN_PLACES, FOLDED_PLACES] = [8, 3];
/** Of the active places, past the first few. */
const LEAST_PLACE_SHARE = 0.01;

/**
 * @param {Graph} graph
 * @param {Activity} open
 */
export function showPlaces(graph, open) {
  const { dataset, current, base, factor } = graph;
  const { measure } = dataset;
  const all = dataset.places.map((place, at) => {
    const value = current.byPlace[at];
    return { ...place, value, change: value - (base?.byPlace[at] ?? 0) * factor };
  });
  /** @type {(places: typeof all, key?: "value" | "change") => number} */
  const sum = (places, key = "value") => places.reduce((sum, it) => sum + Math.abs(it[key]), 0);

  /** @type {(value: number, change: number, whole: number) => HTMLElement[]} */
  const figures = (value, change, whole) => {
    const className = !base ? "" : change > 0 ? "bad" : "good";
    const share = make("small", {}, whole ? percent(value, whole) : "");
    const time = make(
      "td",
      { className },
      (base ? signed : amount)(change, measure.unit),
      " ",
      share,
    );
    return hasWaits(measure) ? [make("td", {}, threads(value, current.covered)), time] : [time];
  };

  const section = (/** @type {Activity} */ activity) => {
    const places = all.filter((it) => it.activity === activity && (it.value || it.change));
    const [isOpen, whole] = [activity === open, sum(places)];
    const least = activity === "active" ? LEAST_PLACE_SHARE * sum(places, "change") : 0;
    const shown = places
      .sort((one, other) => one.rank - other.rank || Math.abs(other.change) - Math.abs(one.change))
      .filter(({ change }, at) => at < FOLDED_PLACES || Math.abs(change) >= least)
      .slice(0, isOpen ? OPEN_PLACES : FOLDED_PLACES);
    const rows = shown.map(({ manner, callers, state, own, value, change }) => {
      const onclick = () =>
        changeState({ activity, chosen: own === null ? "" : graph.choice(own) });
      const where = make(
        "td",
        { title: callers },
        make("span", { className: state }, manner),
        make("code", {}, callers.slice(0, 400)),
      );
      return activeRow(onclick, where, ...figures(value, change, isOpen ? whole : 0));
    });
    if (!isOpen && places.length) {
      const title = make("td", {}, make("strong", {}, `▸ ${activity}: `), ACTIVITIES[activity]);
      const change = places.reduce((sum, it) => sum + it.change, 0);
      const onclick = () => changeState({ activity, zoom: "" });
      rows.unshift(activeRow(onclick, title, ...figures(whole, change, 0)));
    }
    return make("tbody", { className: isOpen ? "open" : "folded" }, ...rows);
  };

  const mark = base ? "Δ " : "";
  const titles = hasWaits(measure) ? ["Threads", `${mark}Time`] : [`${mark}Touched`];
  const headings = ["Where, and from what callers", ...titles].map((it) => make("th", {}, it));
  const others = /** @type {Activity[]} */ (Object.keys(ACTIVITIES)).filter((it) => it !== open);
  byId("places", HTMLElement).hidden = all.length === 0;
  refill("places", [
    make("thead", {}, make("tr", {}, ...headings)),
    ...[open, ...others].map(section),
  ]);
}
