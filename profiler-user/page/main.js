// Draws whatever the URL says, and loads only what has changed.

import { offerLabels, showFigures, showNotes, showState, wireControls } from "./controls.js";
import { openActivity, overview } from "./dataset.js";
import { byId } from "./dom.js";
import { offerActivities, offerEvents } from "./events.js";
import { Flame } from "./flame.js";
import { percent, readable } from "./format.js";
import { showPlaces } from "./places.js";
import { showResidents } from "./resident.js";
import { openSource } from "./source.js";
import { readState } from "./state.js";
import { showTable } from "./table.js";
import { Timeline } from "./timeline.js";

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

let memories = Array.from({ length: 7 }, memory);
let renderings = 0;

/** @param {() => boolean} isLatest */
async function render(isLatest) {
  const [ofDataset, ofOverview, ofTimeline, ofRanges, ofGraph, ofMatch, ofTable] = memories;
  const state = readState();
  const { last, shown, range, base, where, event, search, sort } = state;
  const theme = ["light", "dark"].includes(state.theme)
    ? state.theme
    : prefersDark.matches
      ? "dark"
      : "light";
  document.documentElement.dataset.theme = theme;
  showState(state);
  const source = await opening;
  byId("download", HTMLAnchorElement).href = source.download(state);

  const extent = source.extent(state);
  const dataset = await ofDataset([extent, event], () => source.timeline(state));
  if (!isLatest()) return;
  const view = [extent, where, event, state.activity];
  const { summary, activity } = ofOverview(view, () => {
    const activity = openActivity(dataset, where, state.activity);
    const summary = overview(dataset, where, activity);
    offerEvents(dataset);
    offerLabels(dataset, summary);
    return { summary, activity };
  });
  const selection = [last, shown, range, base, where, event, activity];
  ofTimeline([view, theme], () => timeline.show(summary, extent, dataset.measure, state));
  ofRanges([range, base], () => timeline.showRanges(state));

  // A part of the timeline may have another default event than the whole.
  const shownEvent = event || (dataset.events.length > 1 ? dataset.event : "");
  const graph = await ofGraph(selection, () => source.graph(state, shownEvent, activity));
  if (!isLatest()) return;
  const match = ofMatch([selection, search], () => (search ? graph.match(search) : null));
  byId("matched", HTMLElement).textContent = match
    ? `${percent(match.value, graph.current.total[0])} matched`
    : "";
  ofTable([selection, search, sort, theme], () => {
    showFigures(graph);
    showNotes([dataset, graph.dataset]);
    offerActivities(graph, activity);
    showResidents(graph);
    showPlaces(graph, activity);
    showTable(
      graph,
      sort || (graph.dataset.places.length ? "total" : "self"),
      match?.isMatch ?? null,
    );
  });
  // Last, since it measures its room, and the page is then laid out once.
  flame.show(graph, state.zoom, match?.isMatch ?? null);
}

async function update() {
  const rendering = ++renderings;
  const isLatest = () => rendering === renderings;
  document.body.ariaBusy = "true";
  let problem = "";
  try {
    await render(isLatest);
  } catch (error) {
    problem = error instanceof Error ? error.message : String(error);
  }
  if (!isLatest()) return;
  // A failure is not remembered, so the next change tries again.
  if (problem) memories = memories.map(memory);
  Object.assign(byId("problem", HTMLElement), {
    hidden: !problem,
    textContent: readable(problem.trim()),
  });
  byId("panels", HTMLElement).hidden = Boolean(problem);
  document.body.ariaBusy = "false";
}

addEventListener("popstate", update);
prefersDark.addEventListener("change", update);
update();
