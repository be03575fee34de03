// The chosen function: its whole name, its callers and callees, and its source lines.

import { byId, make, messageOf, refill } from "./dom.js";
import { readable } from "./format.js";
import { functionRow } from "./table.js";

/** @import { Graph } from "./graph.js" */

const MOST_NEIGHBOURS = 8;

/**
 * @param {Graph} graph
 * @param {string} chosen
 * @param {(frame: number) => Promise<string>} linesOf
 */
export async function showChosen(graph, chosen, linesOf) {
  for (const panel of ["chosen", "source"]) byId(panel, HTMLElement).hidden = !chosen;
  if (!chosen) return;
  const frame = graph.dataset.names.findIndex((_, frame) => graph.choice(frame) === chosen);
  byId("chosen-name", HTMLElement).textContent = readable(chosen.slice(chosen.indexOf(":") + 1));
  graph.neighbours(frame).forEach((all, direction) => {
    all.sort((one, other) => other.values[0] - one.values[0] || other.values[1] - one.values[1]);
    const rows = all.slice(0, MOST_NEIGHBOURS).map((it) => functionRow(graph, it.frame, it.values));
    const rest =
      all.length > rows.length ? `${all.length - rows.length} more` : all.length ? "" : "none";
    const last = rest ? [make("tr", {}, make("td", { className: "muted" }, rest))] : [];
    refill(["callers", "callees"][direction], [...rows, ...last]);
  });
  // An element of its own, so that an answer which comes late is never seen.
  const listing = make("pre", { tabIndex: 0 }, "…");
  byId("lines", HTMLElement).replaceChildren(listing);
  const lines = frame < 0 ? "It has no samples here." : await linesOf(frame).catch(messageOf);
  listing.textContent = lines || "No source lines are known for it.";
}
