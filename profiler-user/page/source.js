// Where the data comes from: the file that the page is in, or the agent that serves it.

import { sideOf } from "./dataset.js";
import { Graph } from "./graph.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Activity } from "./format.js" */
/** @import { Span, State } from "./state.js" */

/**
 * @typedef {object} Source
 * @property {boolean} isLive
 * @property {(state: State) => Span | null} extent Of the timeline. Null is all that there is.
 * @property {(state: State) => Promise<Dataset>} timeline
 * @property {(state: State, event: string, activity: Activity) => Promise<Graph>} graph
 * @property {(state: State) => string} download A URL.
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

/** @param {Element | null} element */
async function unpacked(element) {
  const packed = decoded(element?.textContent ?? "").stream();
  /** @type {Dataset} */
  const dataset = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
  // Fresh memory for each range would take longer than the sums.
  const [ours, theirs] = [0, 1].map(() => new Float64Array(dataset.tree.depths.length));
  return { dataset, ours, theirs };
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
  const download = URL.createObjectURL(pprof);
  return {
    isLive: false,
    extent: (state) => state.shown,
    timeline: async (state) => (await open(state.event)).dataset,
    async graph({ shown, range, base, where }, event, activity) {
      const { dataset, ours, theirs } = await open(event);
      const current = sideOf(
        dataset,
        { isBase: false, activity, range: range ?? shown, where },
        ours,
      );
      const isCompared = base || dataset.hasBase;
      return new Graph(
        dataset,
        current,
        isCompared
          ? sideOf(dataset, { isBase: !base, activity, range: base, where }, theirs)
          : null,
      );
    },
    download: () => download,
  };
}

/** @returns {Promise<Source>} */
async function agentSource() {
  // Not the browser's clock, which may differ from the agent's. The header has whole seconds.
  const date = (await fetch("", { method: "HEAD" })).headers.get("Date");
  const now = date ? Date.parse(date) + 1000 : Date.now();
  /** @type {Map<string, AbortController>} */
  const running = new Map();

  /** @type {(state: State) => Span} */
  const extent = ({ shown, range, base, last }) =>
    shown ?? [Math.min(Math.max(0, now - last * 60_000), range?.[0] ?? now, base?.[0] ?? now), now];

  /** @param {State} state */
  const selection = (state) => {
    const parameters = [
      ...spanParameters(state.range ?? extent(state), ""),
      ...eventParameters(state),
    ];
    if (state.base) parameters.push(...spanParameters(state.base, "base-"));
    return new URLSearchParams([
      ...parameters,
      ...state.where.map((condition) => ["where", condition]),
    ]);
  };

  /**
   * A newer question of a kind ends the older one.
   * @param {string} question
   * @param {URLSearchParams} parameters
   * @returns {Promise<Dataset>}
   */
  const ask = async (question, parameters) => {
    running.get(question)?.abort();
    const controller = new AbortController();
    running.set(question, controller);
    const response = await fetch(`api/${question}?${parameters}`, { signal: controller.signal });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };

  return {
    isLive: true,
    extent,
    timeline: (state) =>
      ask(
        "timeline",
        new URLSearchParams([...spanParameters(extent(state), ""), ...eventParameters(state)]),
      ),
    async graph(state, event, activity) {
      const dataset = await ask("stacks", selection({ ...state, event }));
      const [current, base] = [false, true].map((isBase) => sideOf(dataset, { isBase, activity }));
      return new Graph(dataset, current, dataset.hasBase ? base : null);
    },
    download: (state) => `api/pprof?${selection(state)}`,
  };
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

/** @param {State} state */
function eventParameters({ event }) {
  return event ? [["event", event]] : [];
}
