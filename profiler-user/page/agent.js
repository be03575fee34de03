// The agent that serves the page: its answers, its newest window, and whether it is there at all.

import { sideOf } from "./dataset.js";
import { Graph } from "./graph.js";
import { changeState, readState, redraw } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Source } from "./source.js" */
/** @import { Span, State } from "./state.js" */

/** In milliseconds. */
const [BETWEEN_LOOKS, PATIENCE] = [2000, 5000];
/** A long timeline is loaded again only when it has moved by this share of its length. */
const LEAST_MOVE = 1 / 600;
const SILENT = "The agent does not answer. This page will go on when it does.";

/** @returns {Promise<Source>} */
export async function agentSource() {
  // The agent has set a cookie for the token, which is not to travel with a copied link.
  if (location.search) history.replaceState(history.state, "", location.pathname + location.hash);
  let [isSilent, refusal] = [false, ""];
  const look = async () => {
    const [wasSilent, wasRefused] = [isSilent, refusal];
    const signal = AbortSignal.timeout(PATIENCE);
    const newest = await fetch("api/newest", { signal })
      .then(async (response) => {
        const text = await response.text();
        refusal = response.status === 401 ? text : "";
        return text;
      })
      .then(Number, () => NaN);
    isSilent = Number.isNaN(newest);
    const { until, last, isFollowing, shown } = readState();
    const hasMoved = Math.abs(newest - until) >= LEAST_MOVE * last * 60_000;
    if (isFollowing && hasMoved && !(shown && until))
      changeState({ until: newest, isFollowing }, false);
    if (isSilent !== wasSilent || refusal !== wasRefused) redraw();
  };
  const watch = () =>
    setTimeout(() => (document.hidden ? watch() : look().then(watch)), BETWEEN_LOOKS);
  await look();
  watch();

  /** @type {Map<string, AbortController>} */
  const running = new Map();
  /**
   * A newer question of a kind ends the older one.
   * @param {string} kind
   * @param {string} route
   * @param {string[][]} parameters
   */
  const ask = async (kind, route, parameters) => {
    running.get(kind)?.abort();
    const controller = new AbortController();
    running.set(kind, controller);
    const { signal } = controller;
    const response = await fetch(`api/${route}?${new URLSearchParams(parameters)}`, {
      signal,
    }).catch(() => {
      isSilent ||= !signal.aborted;
      throw new Error(SILENT);
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  };

  return {
    isLive: true,
    trouble: () => (isSilent ? refusal || SILENT : ""),
    extent: extentOf,
    async timeline(state, needed) {
      const parameters = [
        ...spanParameters(extentOf(state), ""),
        ...textParameters(state, "event"),
        ...(needed ? [["by", needed]] : []),
      ];
      return (await ask("timeline", "timeline", parameters)).json();
    },
    async graph(state, event, activity) {
      /** @type {Dataset} */
      const dataset = await (await ask("graph", "stacks", selectionOf({ ...state, event }))).json();
      const [current, base] = [false, true].map((isBase) => sideOf(dataset, { isBase, activity }));
      return new Graph(dataset, current, dataset.hasBase ? base : null, state.scale);
    },
    async lines(state, { dataset }, frame) {
      const parameters = [
        ...selectionOf({ ...state, event: dataset.event }),
        ["function", dataset.names[frame]],
      ];
      /** @type {Dataset} */
      const { listings } = await (await ask("lines", "stacks", parameters)).json();
      return Object.values(listings).join("");
    },
    download: async (state) => (await ask("download", "pprof", selectionOf(state))).blob(),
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

/** @param {State} state */
function selectionOf(state) {
  return [
    ...spanParameters(state.range ?? extentOf(state), ""),
    ...(state.base ? spanParameters(state.base, "base-") : []),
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
