// Draws whatever the URL says, and loads only what has changed.

import { showChosen } from "./chosen.js";
import { offerComparison, offerLabels, showState, wireControls } from "./controls.js";
import { omittedLabel, openActivity, overview } from "./dataset.js";
import { byId, messageOf } from "./dom.js";
import { offerActivities, offerEvents } from "./events.js";
import { Flame } from "./flame.js";
import { percent, readable } from "./format.js";
import { showPlaces } from "./places.js";
import { showResidents } from "./resident.js";
import { showFigures, showNotes } from "./sides.js";
import { openSource } from "./source.js";
import { readState } from "./state.js";
import { showTable } from "./table.js";
import { Timeline } from "./timeline.js";

/** @import { Graph } from "./graph.js" */
/** @import { State } from "./state.js" */

/** In milliseconds. Dimming restyles the whole page, which a quick answer is spared. */
const BEFORE_DIMMING = 200;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const [timeline, flame] = [new Timeline(), new Flame()];
const opening = openSource().then((source) => (wireControls(source), source));

/** Runs `work` only when `inputs` differ from the last call's, and gives its result. */
function memory() {
  /** @type {{ key: string, result: unknown } | null} */
  let last = null;
  /** @type {<T>(inputs: unknown[], work: () => T) => T} */
  const recall = (inputs, work) => {
    const key = JSON.stringify(inputs);
    if (last?.key !== key) last = { key, result: work() };
    return /** @type {ReturnType<typeof work>} */ (last.result);
  };
  return recall;
}

let memories = Array.from({ length: 9 }, memory);
let renderings = 0;
/** The last view that was asked for, but for the passing of time. */
let asked = "";

/**
 * @param {Graph} graph
 * @param {State} state
 * @param {boolean} isLive
 */
function whyEmpty(graph, { until, where }, isLive) {
  if (isLive && !until)
    return "No data yet. It will show here when the agent has stored its first window.";
  if (!graph.current.span) return "No data: nothing was recorded in this range.";
  return where.length
    ? "No sample in this range matches the filters."
    : "The profile has no samples: what was profiled did not run.";
}

/**
 * @param {State} state
 * @param {() => boolean} isLatest
 */
async function render(state, isLatest) {
  const [ofDataset, ofDetail, ofOverview, ofTimeline, ofGraph, ...ofPanels] = memories;
  const [ofMatch, ofTable, ofChosen, ofScroll] = ofPanels;
  const { range, base, where, baseWhere, scale, by, event, search, chosen, sort } = state;
  const theme = ["light", "dark"].includes(state.theme)
    ? state.theme
    : prefersDark.matches
      ? "dark"
      : "light";
  document.documentElement.dataset.theme = theme;
  const source = await opening;
  if (!isLatest()) return;
  showState(state, source.isLive);
  if (source.trouble()) throw new Error(source.trouble());

  const extent = source.extent(state);
  const plain = await ofDataset([extent, event], () => source.timeline(state));
  if (!isLatest()) return;
  const needed = omittedLabel(plain, state);
  const dataset = needed
    ? await ofDetail([extent, event], () => source.timeline(state, needed))
    : plain;
  if (!isLatest()) return;
  const view = [extent, where, by, event, state.activity];
  const { summary, activity } = ofOverview(view, () => {
    const activity = openActivity(dataset, where, state.activity);
    const summary = overview(dataset, state, activity);
    offerEvents(dataset);
    offerLabels(dataset, summary.bySet, by);
    return { summary, activity };
  });
  offerComparison(state, dataset, summary.span);
  ofTimeline([view, range, base, theme], () =>
    timeline.show(summary, extent, dataset.measure, state),
  );

  // A part of the timeline may have another default event than the whole.
  const shownEvent = event || (dataset.events.length > 1 ? dataset.event : "");
  const selection = [range ?? extent, base, where, baseWhere, scale, event, activity];
  const graph = await ofGraph(selection, () => source.graph(state, shownEvent, activity));
  if (!isLatest()) return;
  showProblem("");
  const match = ofMatch([selection, search, chosen], () => graph.match(state));
  byId("matched", HTMLElement).textContent = match
    ? `${percent(match.value, graph.current.total(0))} of the range is under ${search ? "a match" : "this function"}`
    : "";
  ofTable([selection, search, sort, theme], () => {
    showFigures(graph);
    showNotes(dataset, graph, state);
    offerActivities(graph, activity);
    showResidents(graph);
    showPlaces(graph, activity);
    showTable(
      graph,
      sort || (graph.dataset.places.length ? "total" : "self"),
      search ? (match?.isMatch ?? null) : null,
    );
  });
  const lines = ofChosen([selection, chosen, theme], () =>
    showChosen(graph, chosen, (frame) => source.lines(state, graph, frame)),
  );
  // Last, since it measures its room, and the page is then laid out once.
  flame.show(graph, state.zoom, match?.isMatch ?? null, whyEmpty(graph, state, source.isLive));
  ofScroll([range, where, event, activity, state.zoom, search, chosen], () =>
    flame.scrollToHottest(),
  );
  await lines;
}

/** @param {string} problem With one, no figure is shown. */
function showProblem(problem) {
  byId("problem", HTMLElement).textContent = readable(problem);
  document.body.classList.toggle("troubled", Boolean(problem));
}

async function update() {
  const [rendering, state] = [++renderings, readState()];
  const isLatest = () => rendering === renderings;
  // Figures that are only a moment old are not dimmed while the next ones load.
  const view = JSON.stringify({ ...state, until: 0 });
  const dim = () => document.body.ariaBusy === "true" && document.body.classList.add("stale");
  if (view !== asked) setTimeout(dim, BEFORE_DIMMING);
  asked = view;
  document.body.ariaBusy = "true";
  try {
    await render(state, isLatest);
  } catch (error) {
    if (!isLatest()) return;
    // A failure is not remembered, so the next change tries again.
    memories = memories.map(memory);
    showProblem(messageOf(error));
  }
  if (!isLatest()) return;
  document.body.classList.remove("stale");
  document.body.ariaBusy = "false";
}

addEventListener("popstate", update);
prefersDark.addEventListener("change", update);
update();
