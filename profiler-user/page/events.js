// The switches between events, and between active and folded threads.

import { byId, make, refill } from "./dom.js";
import { ACTIVITIES, hasWaits, threads } from "./format.js";
import { changeState } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Activity } from "./format.js" */
/** @import { Graph } from "./graph.js" */

/** @param {Dataset} dataset */
export function offerEvents({ event: shown, events }) {
  const choice = (/** @type {string} */ event) => {
    const onclick = () => changeState({ event, activity: "", zoom: "" });
    return make("button", { onclick, ariaPressed: String(event === shown) }, event);
  };
  const hasChoice = events.length > Number(events.includes(shown));
  refill("events", hasChoice ? events.map(choice) : []);
}

/**
 * With the average number of threads in each activity, and in each state of the open one.
 * @param {Graph} graph
 * @param {Activity} open
 */
export function offerActivities({ dataset, current }, open) {
  byId("activities", HTMLElement).hidden = !hasWaits(dataset.measure);
  /** @type {[Map<string, number>, Map<string, number>]} */
  const [byActivity, byState] = [new Map(), new Map()];
  dataset.places.forEach(({ activity, state }, place) => {
    const value = current.byPlace[place];
    byActivity.set(activity, (byActivity.get(activity) ?? 0) + value);
    if (activity === open && state && value) byState.set(state, (byState.get(state) ?? 0) + value);
  });
  const choices = Object.entries(ACTIVITIES).map(([activity, title]) => {
    const onclick = () => changeState({ activity, zoom: "" });
    const value = byActivity.get(activity) ?? 0;
    const properties = { onclick, title, disabled: !value, ariaPressed: String(activity === open) };
    return make("button", properties, `${threads(value, current.covered)} ${activity}`);
  });
  const states = [...byState]
    .sort((one, other) => other[1] - one[1])
    .map(([state, value]) =>
      make("span", { className: state }, `${threads(value, current.covered)} ${state}`),
    );
  refill("activities", [make("h2", {}, "Threads"), ...choices, ...states]);
}
