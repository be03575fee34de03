// What the timeline is stacked by, and its legend.

import { addFilter } from "./controls.js";
import { SERIES_KEY, touches } from "./dataset.js";
import { cssValue, isDark, make, refill, swatch } from "./dom.js";
import { literal } from "./filters.js";
import { readable } from "./format.js";

/** @import { overview } from "./dataset.js" */
/** @import { State } from "./state.js" */

/** @typedef {{ title: string, colour: string, services: Set<string | null>, filter?: string[] }} Series */

const SERVICE_HUES = [214, 330, 92, 192, 50, 246, 14];

/** @param {Series[]} series */
export function showLegend(series) {
  const entry = (/** @type {Series} */ { title, colour, filter }) => {
    const onclick = () => filter && addFilter(...filter);
    return make("button", { onclick, disabled: !filter, title }, swatch(colour), title);
  };
  refill("legend", series.map(entry));
}

/**
 * Those that are busiest within the range, then the others as one, then lost time.
 * @param {ReturnType<typeof overview>["slices"]} slices
 * @param {State} state
 */
export function chooseSeries(slices, { range, by }) {
  /** @type {Map<string | null, [number, number]>} Within the range, and in all. */
  const sums = new Map();
  for (const slice of slices) {
    for (const [service, value] of slice.values) {
      const [within, all] = sums.get(service) ?? [0, 0];
      sums.set(service, [within + (touches(slice, range) ? value : 0), all + value]);
    }
  }
  /** @type {(side: number) => string[]} */
  const ranked = (side) =>
    [...sums]
      .sort((one, other) => other[1][side] - one[1][side])
      .flatMap(([service]) => service ?? []);
  // A series keeps its colour as the range changes, as far as there are colours.
  const [usual, shown] = [ranked(1), ranked(0).slice(0, SERVICE_HUES.length)];
  const spare = SERVICE_HUES.filter((_, rank) => !shown.includes(usual[rank]));
  /** @type {Series[]} */
  const series = shown.map((service) => {
    const [name, app] = by ? [service] : service.split("\0");
    const hue = SERVICE_HUES[usual.indexOf(service)] ?? spare.pop();
    return {
      title: readable(app ? `${name} (${app})` : name) || (by ? "(none)" : "no service"),
      colour: `hsl(${hue} ${isDark() ? "46% 52%" : "52% 58%"})`,
      services: new Set([service]),
      filter: [`${by || SERIES_KEY}=${literal(name)}`, ...(app ? [`app=${literal(app)}`] : [])],
    };
  });
  const others = new Set(usual.filter((service) => !shown.includes(service)));
  if (others.size)
    series.push({ title: `${others.size} more`, colour: "hsl(220 6% 62%)", services: others });
  if (sums.has(null))
    series.push({ title: "lost", colour: cssValue("--bad"), services: new Set([null]) });
  return series;
}
