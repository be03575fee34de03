// Draws whatever the URL says, and asks only for what has changed.

import { localTime, zonePeriods } from "./clock.js";
import { offerChoices, refuse, showState, wireControls } from "./controls.js";
import { byId, letterWidth, messageOf, readable, say } from "./dom.js";
import { ask, runSearch } from "./engine.js";
import { Flame } from "./flame.js";
import { HeatMap, heatExtent } from "./heat.js";
import { showResidents } from "./resident.js";
import { openSource } from "./source.js";
import { readState, redraw } from "./state.js";
import { showSummary } from "./summary.js";
import { extraRows, showTables } from "./tables.js";
import { Timeline } from "./timeline.js";
import { Vitals } from "./vitals.js";

/** @import { Source } from "./source.js" */
/** @import { State } from "./state.js" */

/** In milliseconds. Dimming restyles the whole page, which a quick answer is spared. */
const BEFORE_DIMMING = 200;
const NO_DATA_YET = "No data yet. It will show here when the agent has stored its first window.";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const [timeline, heatMap, flame] = [new Timeline(), new HeatMap(), new Flame()];
const vitals = new Vitals();
const opening = openSource().then((source) => (wireControls(source), source));

/** @type {Map<string, { key: string, result: unknown }>} */
const memories = new Map();
let renderings = 0;
/** The last view that was asked for, but for the passing of time. */
let asked = "";
/** How many letters a table has room for in a name. */
let nameColumns = 0;
/** A label that the view goes by, and that a long timeline has only if it is asked for. */
let neededLabel = "";
/** @type {string[]} The waiting threads of the last selection, which the timeline shows too. */
let openThreads = [];

/**
 * Runs `work` only when `inputs` differ from the last under this name, and gives its result.
 * @template T
 * @param {string} name
 * @param {unknown[]} inputs
 * @param {() => T} work
 * @returns {T}
 */
function recall(name, inputs, work) {
  const key = JSON.stringify(inputs);
  if (memories.get(name)?.key !== key) memories.set(name, { key, result: work() });
  return /** @type {T} */ (memories.get(name)?.result);
}

function measureColumns() {
  const [name] = byId("columns", HTMLElement).children;
  return Math.max(12, Math.floor((name.clientWidth - 34) / (letterWidth() || 1)));
}

/**
 * @param {State} state
 * @param {() => boolean} isLatest
 */
async function render(state, isLatest) {
  const isDark = state.theme === "dark" || (state.theme !== "light" && prefersDark.matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  const source = await opening;
  if (!isLatest()) return;
  showState(state, source.isLive);
  if (source.problem()) throw new Error(source.problem());

  const { base, where, baseWhere, scale, by, activity, search, chosen, sort, zoom } = state;
  const view = { ...state, range: state.range ?? source.extent(state) };
  const overviewOf = (/** @type {number} */ version) =>
    recall("overview", [version, view.range, where, by, state.event, activity, openThreads], () =>
      ask("timeline", { view }),
    );
  if (![by, ...where].some((it) => it.startsWith(neededLabel))) neededLabel = "";
  let version = await source.loadTimeline(state, neededLabel);
  if (!isLatest()) return;
  recall("zone", [], () => ask("zone", { periods: zonePeriods() }));
  let overview = overviewOf(version);
  if (overview.lacking) {
    neededLabel = overview.lacking;
    version = await source.loadTimeline(state, neededLabel);
    if (!isLatest()) return;
    overview = overviewOf(version);
  }
  const showOverview = () =>
    recall("timeline", [memories.get("overview")?.key, base, baseWhere, isDark], () => {
      offerChoices(overview, state);
      timeline.show(overview, source.extent(state), state);
      const chart = recall("vitals", [version, where, state.event], () => ask("vitals", { view }));
      vitals.show(chart, timeline.extent);
    });
  showOverview();

  // A part of the timeline may have another default event than the whole.
  view.event ||= overview.events.length > 1 ? overview.event : "";
  const stacks = await source.loadStacks({ ...state, event: view.event });
  if (!isLatest()) return;
  const selection = [
    stacks,
    view.range,
    base,
    where,
    baseWhere,
    scale,
    view.event,
    activity,
    state.wakers,
    chosen,
  ];
  const summary = recall("summary", selection, () => ask("select", { view }));
  await runSearch(search, isLatest);
  if (!isLatest()) return;
  openThreads = summary.activities.length ? summary.open : [];
  overview = overviewOf(version);
  showOverview();

  showProblem("");
  showAge(state, source);
  showSummary(summary, [source.warning(), overview.note ?? ""].filter(Boolean));
  say("empty", source.isLive && !state.until ? NO_DATA_YET : (summary.whyEmpty ?? ""));
  nameColumns ||= measureColumns();
  const tables = recall("tables", [selection, search, sort, extraRows, nameColumns, isDark], () => {
    const tables = ask("tables", { view, columns: nameColumns, rows: extraRows });
    showTables(tables);
    showResidents(summary.residents);
    return tables;
  });
  // Last, since it measures its room, and the page is then laid out once.
  recall("flame", [selection, search, zoom, isDark], () =>
    flame.show(zoom, summary.kinds, summary.comparison !== null),
  );
  recall(
    "scroll",
    [state.range, where, view.event, activity, state.wakers, zoom, search, chosen],
    () => flame.scrollToHottest(),
  );
  if (state.heat) {
    const range = heatExtent(timeline.extent, state.range);
    const heat = await recall("heat", [range, where, view.event, openThreads], () =>
      source.heatMap({ ...view, range }, openThreads),
    );
    if (!isLatest()) return;
    heatMap.show(heat, state);
  }
  if (!tables.chosen) return;
  recall("lines", [chosen], () => say("lines", "…"));
  const lines =
    tables.chosen.lines ?? (await source.lines({ ...state, event: view.event }).catch(messageOf));
  if (isLatest()) say("lines", lines || "No source lines are known for it.");
}

/**
 * The time of the figures that are shown, which changes only with them.
 * @param {State} state
 * @param {Source} source
 */
function showAge({ until, shown, isFollowing }, source) {
  say("until", until && !shown ? `up to ${localTime(until)}` : "");
  byId("late", HTMLElement).hidden = !(isFollowing && !shown && until < source.newest());
}

/** @param {string} problem With one, no figure is shown. */
function showProblem(problem) {
  say("problem", readable(problem));
  document.body.classList.toggle("troubled", Boolean(problem));
}

async function update() {
  const [rendering, state] = [++renderings, readState()];
  const isLatest = () => rendering === renderings;
  // Figures that are only a moment old are marked, and not dimmed, while the next ones load.
  const view = JSON.stringify({ ...state, until: 0 });
  const isNewView = view !== asked;
  setTimeout(() => {
    if (document.body.ariaBusy !== "true") return;
    if (isNewView) document.body.classList.add("stale");
    else byId("late", HTMLElement).hidden = false;
  }, BEFORE_DIMMING);
  if (isNewView) refuse("");
  asked = view;
  document.body.ariaBusy = "true";
  try {
    await render(state, isLatest);
  } catch (error) {
    if (!isLatest()) return;
    // A failure is not remembered, so the next change tries again.
    memories.clear();
    showProblem(messageOf(error));
  }
  if (!isLatest()) return;
  document.body.classList.remove("stale");
  document.body.ariaBusy = "false";
}

addEventListener("popstate", update);
prefersDark.addEventListener("change", update);
new ResizeObserver(() => {
  const before = nameColumns;
  if (before && byId("functions", HTMLElement).clientWidth) nameColumns = measureColumns();
  if (nameColumns !== before) redraw();
}).observe(byId("functions", HTMLElement));
update();
