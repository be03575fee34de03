// Each process's resident size over time, which stands beside every view of memory growth.

import { byId, cssValue, freshContext, make } from "./dom.js";
import { amount, isOfMemory, readable } from "./format.js";

/** @import { Resident } from "./dataset.js" */
/** @import { Graph } from "./graph.js" */

const MOST_CHARTS = 5;

/** @param {Graph} graph */
export function showResidents({ dataset, current }) {
  byId("memory", HTMLElement).hidden = !isOfMemory(dataset.measure);
  const growth = (/** @type {Resident} */ it) => peakOf(it) - it.readings[0][1];
  const residents = [...current.residents].sort((one, other) => growth(other) - growth(one));
  const shown = residents.slice(0, MOST_CHARTS);
  const canvases = shown.map(() => make("canvas", { role: "img", ariaLabel: "Resident size" }));
  const figure = (/** @type {Resident} */ resident, /** @type {number} */ at) => {
    const { name, pid, readings } = resident;
    const [first, peak, last] = [
      readings[0][1],
      peakOf(resident),
      readings[readings.length - 1][1],
    ].map((bytes) => amount(bytes, "bytes"));
    const caption = make(
      "figcaption",
      {},
      make("strong", {}, `${readable(name)} (${pid})`),
      make("div", { className: "muted" }, `${first} → ${last}, peak ${peak}`),
    );
    return make("figure", {}, caption, canvases[at]);
  };
  const more = residents.length - shown.length;
  byId("residents", HTMLElement).replaceChildren(
    ...shown.map(figure),
    more ? make("span", { className: "muted" }, `${more} more: a filter finds them`) : "",
  );
  const times = shown.flatMap(({ readings }) => readings.map(([time]) => time));
  shown.forEach((it, at) => drawResident(canvases[at], it, Math.min(...times), Math.max(...times)));
}

/** @param {Resident} resident */
function peakOf({ readings }) {
  return readings.reduce((peak, [, bytes]) => Math.max(peak, bytes), 0);
}

/**
 * From zero to the peak.
 * @param {HTMLCanvasElement} canvas
 * @param {Resident} resident
 * @param {number} start
 * @param {number} end
 */
function drawResident(canvas, resident, start, end) {
  const context = freshContext(canvas);
  const [width, height, peak] = [canvas.clientWidth, canvas.clientHeight, peakOf(resident) || 1];
  const points = resident.readings.map(([time, bytes]) => [
    1 + ((time - start) / (end - start || 1)) * (width - 2),
    1 + (1 - bytes / peak) * (height - 2),
  ]);
  context.strokeStyle = context.fillStyle = cssValue("--accent");
  context.lineWidth = 1.5;
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
  if (points.length === 1) context.fillRect(points[0][0], 0, 2, height);
  for (const [x] of [points[points.length - 1], points[0]]) context.lineTo(x, height);
  context.globalAlpha = 0.15;
  context.fill();
}
