// Each process's resident size over time, which stands beside every view of memory growth.

import { byId, cssValue, freshContext, make, refill } from "./dom.js";

/** @import { Summary } from "./engine.js" */

const MOST_CHARTS = 5;

/** @param {Summary["residents"]} residents */
export function showResidents(residents) {
  byId("memory", HTMLElement).hidden = !residents;
  if (!residents) return;
  const shown = residents.slice(0, MOST_CHARTS);
  const figures = shown.map(({ title, figures }) => {
    const caption = make(
      "figcaption",
      {},
      make("strong", {}, title),
      make("div", { className: "muted" }, figures),
    );
    return make("figure", {}, caption, make("canvas", { role: "img", ariaLabel: "Resident size" }));
  });
  const more = residents.length - shown.length;
  refill("residents", [
    ...figures,
    make("span", { className: "muted" }, more ? `${more} more: a filter finds them` : ""),
  ]);
  const times = shown.flatMap(({ readings }) => readings.map(([time]) => time));
  byId("residents", HTMLElement)
    .querySelectorAll("canvas")
    .forEach((canvas, at) =>
      drawResident(canvas, shown[at].readings, Math.min(...times), Math.max(...times)),
    );
}

/**
 * From zero to the peak.
 * @param {HTMLCanvasElement} canvas
 * @param {[number, number][]} readings
 * @param {number} start
 * @param {number} end
 */
function drawResident(canvas, readings, start, end) {
  const context = freshContext(canvas);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const peak = Math.max(1, ...readings.map(([, bytes]) => bytes));
  const points = readings.map(([time, bytes]) => [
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
