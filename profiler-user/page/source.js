// Where the data comes from: the file that the page is in, or the agent that serves it.

import { sideOf } from "./dataset.js";
import { Graph } from "./graph.js";

/** @import { Dataset } from "./dataset.js" */
/** @import { Span, State } from "./state.js" */

/**
 * @typedef {object} Source
 * @property {boolean} isLive
 * @property {(state: State) => Span | null} extent Of the timeline. Null is all that there is.
 * @property {(state: State) => Promise<Dataset>} timeline
 * @property {(state: State) => Promise<Graph>} graph
 * @property {(state: State) => string} download A URL.
 */

/** @returns {Promise<Source>} */
export async function openSource() {
  const [dataset, pprof] = ["dataset", "pprof"].map(
    (id) => document.getElementById(id)?.textContent,
  );
  return dataset && pprof ? fileSource(decoded(dataset), decoded(pprof)) : agentSource();
}

/** @param {string} base64 */
function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes]);
}

/**
 * @param {Blob} packed
 * @param {Blob} pprof
 * @returns {Promise<Source>}
 */
async function fileSource(packed, pprof) {
  /** @type {Dataset} */
  const dataset = await new Response(
    packed.stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  // Fresh memory for each range would take longer than the sums.
  const [ours, theirs] = [0, 1].map(() => new Float64Array(dataset.tree.depths.length));
  const download = URL.createObjectURL(pprof);
  return {
    isLive: false,
    extent: (state) => state.shown,
    timeline: async () => dataset,
    async graph({ shown, range, base, where }) {
      const current = sideOf(dataset, { isBase: false, range: range ?? shown, where }, ours);
      const isCompared = base || dataset.hasBase;
      return new Graph(
        dataset,
        current,
        isCompared ? sideOf(dataset, { isBase: !base, range: base, where }, theirs) : null,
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
    const parameters = spanParameters(state.range ?? extent(state), "");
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
    timeline: (state) => ask("timeline", new URLSearchParams(spanParameters(extent(state), ""))),
    async graph(state) {
      const dataset = await ask("stacks", selection(state));
      const [current, base] = [false, true].map((isBase) => sideOf(dataset, { isBase }));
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
