// Where the data comes from: the file that the page is in, or the agent that serves it.

import { agentSource } from "./agent.js";
import { sideOf } from "./dataset.js";
import { Graph } from "./graph.js";
import { isComparing } from "./state.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Activity } from "./format.js" */
/** @import { Span, State } from "./state.js" */

/**
 * @typedef {object} Source
 * @property {boolean} isLive
 * @property {() => string} trouble Why nothing can be shown now, if that is so.
 * @property {(state: State) => Span | null} extent Of the timeline. Null is all that there is.
 * @property {(state: State, needed?: string) => Promise<Dataset>} timeline With that label too.
 * @property {(state: State, event: string, activity: Activity) => Promise<Graph>} graph
 * @property {(state: State, graph: Graph, frame: number) => Promise<string>} lines
 * @property {(state: State) => Promise<Blob>} download
 */

/** @returns {Promise<Source>} */
export async function openSource() {
  const pprof = document.getElementById("pprof")?.textContent;
  return pprof ? fileSource(decoded(pprof)) : agentSource();
}

/** @param {string} base64 */
function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes]);
}

/**
 * @param {Element | null} element
 * @returns {Promise<Dataset>}
 */
function unpacked(element) {
  const packed = decoded(element?.textContent ?? "").stream();
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {Blob} pprof
 * @returns {Source}
 */
function fileSource(pprof) {
  /** @type {Map<Element | null, ReturnType<typeof unpacked>>} */
  const opened = new Map();
  const open = (/** @type {string} */ event) => {
    const element =
      document.getElementById(`dataset-${event}`) ?? document.getElementById("dataset");
    const opening = opened.get(element) ?? unpacked(element);
    opened.set(element, opening);
    return opening;
  };
  return {
    isLive: false,
    trouble: () => "",
    extent: (state) => state.shown,
    timeline: (state) => open(state.event),
    async graph(state, event, activity) {
      const dataset = await open(event);
      const [isBase, { where, baseWhere }] = [dataset.hasBase, state];
      const now = { range: state.range ?? state.shown, where };
      const before = {
        range: state.base ?? (isBase ? null : now.range),
        where: baseWhere.length ? baseWhere : where,
      };
      const overlaps = !isBase && isComparing(state);
      const nowYields = overlaps && isWider(now, before);
      const current = sideOf(dataset, {
        isBase: false,
        activity,
        ...now,
        rival: nowYields ? before : undefined,
      });
      const rival = overlaps && !nowYields ? now : undefined;
      const base =
        isBase || overlaps ? sideOf(dataset, { isBase, activity, ...before, rival }) : null;
      return new Graph(dataset, current, base, state.scale);
    },
    async lines(_, { dataset }, frame) {
      const listing = dataset.listings[frame];
      return listing ? `In all of this file, whatever the range and the filters:\n${listing}` : "";
    },
    download: async () => pprof,
  };
}

/**
 * As in `report`, what both sides select goes to the one that asks for less.
 * @param {{ range: Span | null, where: string[] }} one
 * @param {{ range: Span | null, where: string[] }} other
 */
function isWider(one, other) {
  const [ours, theirs] = [one, other].map(({ range }) => range ?? [0, Infinity]);
  if (String(ours) !== String(theirs)) return ours[0] <= theirs[0] && theirs[1] <= ours[1];
  return one.where.length < other.where.length && one.where.every((it) => other.where.includes(it));
}
