// Where the data comes from: the file that the page is in, or the agent that serves it.

import { agentSource } from "./agent.js";
import { ask, askForBytes, embedded, loadArchive, startEngine, unpacked } from "./engine.js";

/** @import { Heat, Span } from "./engine.js" */
/** @import { State } from "./state.js" */

/**
 * Each load gives the engine an archive, and yields a number that changes with the archive.
 * @typedef {object} Source
 * @property {boolean} isLive
 * @property {() => string} problem Why nothing can be shown now, if that is so.
 * @property {() => string} warning
 * @property {() => number} newest The end of an agent's newest window.
 * @property {(state: State) => Span | null} extent Of the timeline. Null is all that there is.
 * @property {(state: State, label?: string) => Promise<number>} loadTimeline With that label too.
 * @property {(state: State) => Promise<number>} loadStacks
 * @property {(state: State) => Promise<string>} lines Those that the archive lacks.
 * @property {(state: State, open: string[]) => Promise<Heat>} heatMap Of those waiting threads.
 * @property {(state: State) => Promise<Blob>} download
 */

/** @returns {Promise<Source>} */
export async function openSource() {
  if (!document.getElementById("archive")) return agentSource();
  const [, archive] = await Promise.all([
    startEngine(embedded("engine")),
    unpacked(embedded("archive")),
  ]);
  loadArchive(archive, false);
  return {
    isLive: false,
    problem: () => "",
    warning: () => "",
    newest: () => 0,
    extent: (state) => state.shown,
    loadTimeline: async () => 0,
    loadStacks: async () => 0,
    lines: async () => "",
    heatMap: async (view) => ask("heatMap", { view }),
    async download() {
      const profile = new Blob([askForBytes({ ask: "pprof" }).slice()]);
      return new Response(profile.stream().pipeThrough(new CompressionStream("gzip"))).blob();
    },
  };
}
