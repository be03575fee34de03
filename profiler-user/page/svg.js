// Zoom and search in the flame graph that `view/svg.rs` writes. It is no part of the web page.

import { ask, embedded, loadArchive, runSearch, startEngine, unpacked } from "./engine.js";

/** In pixels. */
const [LINE, LETTER, MARGIN] = [17, 7.3, 8];

/** @param {string} id */
const element = (id) => /** @type {SVGElement} */ (document.querySelector(`#${id}`));

const boxes = [...document.querySelectorAll("g")].map((group) => {
  const [title, shape] = [group.children[0].textContent ?? "", group.children[1]];
  const [left, top, width] = ["x", "y", "width"].map((it) =>
    parseFloat(`${shape.getAttribute(it)}`),
  );
  return { group, shape, title, name: title.slice(0, title.lastIndexOf(" (")), left, top, width };
});
/** @typedef {(typeof boxes)[number]} Box */

/** The box that the keyboard is at. */
let cursor = boxes[0];

/** @param {Box | undefined} chosen */
function zoomTo(chosen) {
  if (!chosen) return;
  for (const { group, shape, left, width } of boxes) {
    const start = Math.max(left, chosen.left);
    const seen = Math.min(left + width, chosen.left + chosen.width) - start;
    group.style.display = seen > 1e-4 ? "" : "none";
    shape.setAttribute("x", `${(100 * (start - chosen.left)) / chosen.width}%`);
    shape.setAttribute("width", `${(100 * Math.max(0, seen)) / chosen.width}%`);
  }
}

/** @param {string} key */
function neighbour(key) {
  const overlaps = (/** @type {Box} */ it) =>
    Math.min(it.left + it.width, cursor.left + cursor.width) - Math.max(it.left, cursor.left) >
    1e-4;
  const row = (/** @type {number} */ step) =>
    boxes.filter((it) => it.top === cursor.top + step * LINE && it.group.style.display !== "none");
  const widest = (/** @type {Box[]} */ among) =>
    among.sort((one, other) => other.width - one.width)[0];
  /** @type {Record<string, Box | undefined>} */
  const moves = {
    ArrowLeft: row(0).findLast((it) => it.left < cursor.left),
    ArrowRight: row(0).find((it) => it.left > cursor.left),
    ArrowUp: widest(row(-1).filter(overlaps)),
    ArrowDown: widest(row(1).filter(overlaps)),
  };
  return moves[key] ?? cursor;
}

/** @param {Box} box */
function moveTo(box) {
  cursor.group.classList.remove("cursor");
  (cursor = box).group.classList.add("cursor");
  element("details").textContent = box.title;
  box.group.scrollIntoView({ block: "nearest" });
}

/** @type {Promise<unknown> | undefined} */
let selected;
let searches = 0;

/** @param {string | null} wanted */
async function searchFor(wanted) {
  const search = ++searches;
  await (selected ??= startEngine(embedded("engine")).then(async () => {
    loadArchive(await unpacked(embedded("archive")), false);
    ask("select", { view: { activity: "all" } });
  }));
  await runSearch(wanted ?? "", () => search === searches);
  if (search !== searches) return;
  const { names, matched } = ask("matches");
  const found = new Set(names);
  for (const box of boxes.slice(1)) box.group.classList.toggle("found", found.has(box.name));
  element("matched").textContent = matched;
}

/** Breaks the heading's lines where the window ends, and moves the rest down. */
function fitHeading() {
  const root = document.documentElement;
  const [columns, before] = [
    Math.floor((innerWidth - 2 * MARGIN) / LETTER),
    element("body").getAttribute("y"),
  ];
  let y = 0;
  for (const line of document.querySelectorAll(".heading")) {
    const parts =
      line.textContent?.match(
        new RegExp(`\\S.{0,${columns - 1}}(?:\\s|$)|\\S{${columns}}`, "gu"),
      ) ?? [];
    const spans = parts.map((part) => {
      const span = document.createElementNS(root.namespaceURI, "tspan");
      Object.entries({ x: MARGIN, y: (y += LINE) }).forEach(([key, value]) =>
        span.setAttribute(key, `${value}`),
      );
      span.textContent = part;
      return span;
    });
    line.replaceChildren(...spans);
  }
  element("body").setAttribute("y", `${y}`);
  root.setAttribute("height", `${Number(root.getAttribute("height")) + y - Number(before)}`);
}

const askForSearch = () => searchFor(prompt("Search for a name or a regular expression"));
for (const box of boxes) {
  box.group.onclick = () => (moveTo(box), zoomTo(box));
  box.group.onmouseenter = () => (element("details").textContent = box.title);
}
element("search").addEventListener("click", askForSearch);
element("reset").addEventListener("click", () => zoomTo(boxes[0]));
addEventListener("keydown", (event) => {
  if (event.key === "/") askForSearch();
  else if (event.key === "Escape") zoomTo(boxes[0]);
  else if (event.key === "Enter") zoomTo(cursor);
  else if (event.key.startsWith("Arrow") && cursor) moveTo(neighbour(event.key));
  else return;
  event.preventDefault();
});
addEventListener("resize", fitHeading);
fitHeading();
const given = new URLSearchParams(location.search).get("s");
if (given) searchFor(given);
