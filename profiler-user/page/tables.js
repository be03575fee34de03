// The tables of functions and of places, and the chosen function with its callers and callees.

import { kindColour } from "./colours.js";
import { activeRow, byId, make, refill, say, swatch } from "./dom.js";
import { changeState, redraw } from "./state.js";

/** @import { Answers, Cell, Row, Section, Table } from "./engine.js" */

const ROWS_OF_A_CLICK = 100;
/** @type {Record<string, number>} By a section's id, how many rows beyond the usual were asked for. */
export const extraRows = {};

/** @param {Answers["tables"]} tables */
export function showTables({ functions, places, chosen }) {
  refill("columns", headings(functions));
  refill(
    "rows",
    functions.sections.flatMap((it, at) => sectionRows(it, at > 0, functions.columns.length)),
  );

  byId("places", HTMLElement).hidden = !places;
  const bodies = places?.sections.map((section, at) => {
    const rows = sectionRows(section, at > 0, places.columns.length);
    return make("tbody", { className: section.isFolded ? "folded" : "open" }, ...rows);
  });
  if (places && bodies)
    refill("places", [make("thead", {}, make("tr", {}, ...headings(places))), ...bodies]);

  for (const panel of ["chosen", "source"]) byId(panel, HTMLElement).hidden = !chosen;
  say("chosen-name", chosen?.name ?? "");
  for (const section of chosen?.calls ?? []) {
    const none = make("tr", {}, make("td", { className: "muted" }, "none"));
    refill(section.id, section.rows.length ? sectionRows(section, false, 2) : [none]);
  }
}

/**
 * The first section's title is the first column's.
 * @param {Table} table
 */
function headings({ columns, sections }) {
  return columns.map(({ title: own, sort, isSorted }) => {
    const title = own || (sections[0]?.title ?? "");
    if (!sort) return make("th", {}, title);
    const onclick = () => changeState({ sort }, false);
    const ariaSort = isSorted ? (sort === "name" ? "ascending" : "descending") : null;
    return make("th", { ariaSort }, make("button", { onclick }, isSorted ? `${title} ▾` : title));
  });
}

/**
 * @param {Section} section
 * @param {boolean} hasTitle
 * @param {number} colSpan
 */
function sectionRows({ id, title, rows, more, isFolded }, hasTitle, colSpan) {
  const heading = make("th", { colSpan, className: "title" }, isFolded ? `▸ ${title}` : title);
  const unfold = () => changeState({ activity: id, zoom: "" });
  const extend = () => {
    extraRows[id] = (extraRows[id] ?? 0) + Math.max(ROWS_OF_A_CLICK, rows.length);
    redraw();
  };
  return [
    ...(hasTitle ? [isFolded ? activeRow(unfold, heading) : make("tr", {}, heading)] : []),
    ...rows.map(tableRow),
    ...(more
      ? [
          activeRow(
            extend,
            make("td", { colSpan, className: "more" }, `${more.toLocaleString("en")} more…`),
          ),
        ]
      : []),
  ];
}

/** @param {string[]} note A few words, and callers. */
function note([words, callers]) {
  return make("div", { className: "note" }, words, make("code", { title: callers }, callers));
}

/** @param {Row} row */
function tableRow({ name, detail, kind, state, notes, choice, activity, cells }) {
  const what = kind
    ? [swatch(kindColour(kind)), name]
    : [make("span", { className: state }, name), make("code", {}, detail), ...notes.map(note)];
  const figure = (/** @type {Cell} */ { text, small, verdict }) => {
    const title = verdict === "noise" ? "Within sampling noise" : "";
    return make(
      "td",
      { className: verdict ?? "", title },
      text,
      " ",
      ...(small ? [make("small", {}, small)] : []),
    );
  };
  const choose = () => changeState({ chosen: choice, ...(activity && { activity }) });
  return activeRow(choose, make("td", { title: detail }, ...what), ...cells.map(figure));
}
