// The agent that serves the page: its answers, its newest window, and whether it is there at all.

import { byId } from "./dom.js";
import { loadArchive, startEngine, unpacked } from "./engine.js";
import { changeState, readState, redraw } from "./state.js";

/** @import { Span } from "./engine.js" */
/** @import { Source } from "./source.js" */
/** @import { State } from "./state.js" */

/** In milliseconds. */
const [BETWEEN_LOOKS, PATIENCE, LONGEST_REST] = [2000, 5000, 10_000];
/** A page that follows rests this many times as long as its last answers took. */
const REST = 4;
const SILENT = "The agent does not answer. This page will go on when it does.";

/** What the agent last said of itself. */
const agent = { isSilent: false, refusal: "", trouble: "", newest: 0, restsUntil: 0 };
/** @type {Map<string, { key: string, answer: Promise<unknown>, controller: AbortController }>} */
const requests = new Map();
/** How many answers have begun to come, and have not ended. */
let receiving = 0;

async function look() {
  const before = JSON.stringify(agent);
  try {
    const response = await fetch("api/newest", { signal: AbortSignal.timeout(PATIENCE) });
    const text = await response.text();
    Object.assign(agent, { isSilent: !response.ok, refusal: response.status === 401 ? text : "" });
    if (response.ok) {
      if (response.headers.get("nsprof-engine") !== engineVersion()) location.reload();
      agent.newest = Number(text);
      agent.trouble = response.headers.get("nsprof-trouble") ?? "";
    }
  } catch {
    // A slow connection may be busy with an answer, which shows that the agent is there.
    agent.isSilent = receiving === 0;
  }
  const { until, isFollowing, shown } = readState();
  // The next figures are not asked for before the last have come.
  const isFree = document.body.ariaBusy === "false" && performance.now() >= agent.restsUntil;
  if (isFollowing && agent.newest !== until && (!until || (isFree && !shown)))
    changeState({ until: agent.newest, isFollowing }, false);
  else if (JSON.stringify(agent) !== before) redraw();
}

function engineVersion() {
  return byId("script", HTMLElement).dataset.engine;
}

/**
 * Asks only once for the same. Another question to the same route ends the last one.
 * @template T
 * @param {string} route
 * @param {string[][]} parameters
 * @param {(answer: Blob, signal: AbortSignal) => Promise<T>} use
 * @returns {Promise<T>}
 */
function request(route, parameters, use) {
  const [key, last] = [String(new URLSearchParams(parameters)), requests.get(route)];
  if (last?.key === key) return /** @type {Promise<T>} */ (last.answer);
  last?.controller.abort();
  const [controller, began] = [new AbortController(), performance.now()];
  const answer = receive(`api/${route}?${key}`, controller.signal).then((blob) => {
    const rest = Math.min(LONGEST_REST, REST * (performance.now() - began));
    agent.restsUntil = Math.max(agent.restsUntil, performance.now() + rest);
    return use(blob, controller.signal);
  });
  requests.set(route, { key, answer, controller });
  // A failure is not remembered.
  answer.catch(() => requests.get(route)?.answer === answer && requests.delete(route));
  return answer;
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
async function receive(url, signal) {
  const silence = () => {
    agent.isSilent ||= !signal.aborted;
    throw new Error(SILENT);
  };
  const response = await fetch(url, { signal }).catch(silence);
  receiving++;
  const body = await response
    .blob()
    .catch(silence)
    .finally(() => receiving--);
  if (!response.ok) throw new Error(await body.text());
  return body;
}

/** @returns {Promise<Source>} */
export async function agentSource() {
  // The agent has set a cookie for the token, which is not to travel with a copied link.
  if (location.search) history.replaceState(history.state, "", location.pathname + location.hash);
  const started = () => request("engine", [["version", `${engineVersion()}`]], startEngine);
  started();
  const watch = () =>
    setTimeout(() => (document.hidden ? watch() : look().then(watch)), BETWEEN_LOOKS);
  await look();
  watch();

  let loads = 0;
  /** @type {(route: string, parameters: string[][]) => Promise<number>} */
  const load = (route, parameters) =>
    request(route, parameters, async (answer, signal) => {
      const [archive] = await Promise.all([unpacked(answer), started()]);
      signal.throwIfAborted();
      loadArchive(archive, route === "timeline");
      return ++loads;
    });

  return {
    isLive: true,
    problem: () => (agent.isSilent ? agent.refusal || SILENT : ""),
    warning: () => agent.trouble,
    newest: () => agent.newest,
    extent: extentOf,
    loadTimeline: (state, label) =>
      load("timeline", [
        ...spanParameters(extentOf(state), ""),
        ...textParameters(state, "event"),
        ...(label ? [["by", label]] : []),
      ]),
    loadStacks: (state) => load("stacks", selectionOf({ ...state, scale: "" })),
    lines: (state) =>
      request("lines", [...selectionOf(state), ["function", state.chosen]], (it) => it.text()),
    heatMap: (state, open) =>
      request(
        "heat-map",
        [
          ...selectionOf({ ...state, base: null, baseWhere: [], scale: "" }),
          ...open.map((activity) => ["activity", activity]),
        ],
        async (answer) => JSON.parse(await answer.text()),
      ),
    download: (state) =>
      receive(`api/pprof?${new URLSearchParams(selectionOf(state))}`, new AbortController().signal),
  };
}

/**
 * @param {State} state
 * @returns {Span}
 */
function extentOf({ shown, range, base, last, until }) {
  const start = Math.min(until - last * 60_000, range?.[0] ?? until, base?.[0] ?? until);
  return shown ?? [Math.max(0, start), Math.max(1, until)];
}

/**
 * No side goes past the page's own end, so that its figures, its link and its download agree.
 * @param {State} state
 */
function selectionOf(state) {
  const seen = (/** @type {Span} */ [start, end]) =>
    /** @type {Span} */ ([start, Math.min(end, Math.max(state.until, start + 1))]);
  return [
    ...spanParameters(seen(state.range ?? extentOf(state)), ""),
    ...(state.base ? spanParameters(seen(state.base), "base-") : []),
    ...textParameters(state, "event", "scale"),
    ...state.where.map((condition) => ["where", condition]),
    ...state.baseWhere.map((condition) => ["base-where", condition]),
  ];
}

/**
 * @param {Span} span
 * @param {string} prefix
 */
function spanParameters([since, until], prefix) {
  return [
    [`${prefix}since`, `${Math.floor(since)}`],
    [`${prefix}until`, `${Math.ceil(until)}`],
  ];
}

/**
 * @param {State} state
 * @param {("event" | "scale")[]} keys
 */
function textParameters(state, ...keys) {
  return keys.filter((key) => state[key]).map((key) => [key, state[key]]);
}
