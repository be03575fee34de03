// The colours of the timeline's series, and its legend.

import { addFilter } from "./controls.js";
import { cssValue, isDark, make, refill, swatch } from "./dom.js";

/** @import { Overview, VitalsChart } from "./engine.js" */

const SERVICE_HUES = [214, 330, 92, 192, 50, 246, 14];
const FURTHER_HUES = [145, 30, 285, 170, 355, 70, 230];
const GREY = "hsl(220 6% 62%)";
/** @type {Map<string, number>} By title. A series keeps its hue for as long as no other needs it. */
const hues = new Map();

/**
 * Returns their colours.
 * @param {Overview["series"]} series
 */
export function showLegend(series) {
  const titles = series.filter((it) => it.filter.length).map((it) => it.title);
  for (const title of titles.filter((it) => !hues.has(it))) {
    const unused = SERVICE_HUES.find((hue) => ![...hues.values()].includes(hue));
    const [absent, hue] = [...hues].find(([other]) => !titles.includes(other)) ?? ["", 0];
    if (unused === undefined) hues.delete(absent);
    hues.set(title, unused ?? hue);
  }
  const colours = series.map(({ title, filter }) => {
    if (filter.length) return colourOf(hues.get(title));
    return title === "lost" ? cssValue("--bad") : GREY;
  });
  const entries = series.map(({ title, filter }, at) => {
    const onclick = () => addFilter(...filter);
    return make("button", { onclick, disabled: !filter.length, title }, swatch(colours[at]), title);
  });
  refill("legend", entries);
  return colours;
}

/**
 * A service that is in the timeline has the same colour here.
 * @param {VitalsChart["lines"]} lines
 */
export function coloursBeside(lines) {
  return lines.map(({ title, isRest }, at) =>
    isRest ? GREY : colourOf(hues.get(title) ?? FURTHER_HUES[at]),
  );
}

/** @param {number | undefined} hue */
function colourOf(hue) {
  return `hsl(${hue} ${isDark() ? "46% 52%" : "52% 58%"})`;
}
