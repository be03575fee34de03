// The view, which lives in the URL's fragment so that it can be shared and gone back to.

/** @import { Span } from "./engine.js" */

/**
 * @typedef {object} State
 * @property {number} last Minutes that an agent's timeline shows.
 * @property {number} until Where they end, or 0 before there is any data.
 * @property {boolean} isFollowing Whether `until` moves on. It is not in the URL, so that whoever
 *   is sent that sees the same time.
 * @property {Span | null} shown The timeline's extent, when it is zoomed in.
 * @property {Span | null} range
 * @property {Span | null} base
 * @property {string[]} where
 * @property {string[]} baseWhere In place of `where`, for the base.
 * @property {string} scale
 * @property {string} by The label of the timeline's series.
 * @property {string} event
 * @property {string} activity The waiting threads that were opened.
 * @property {string} wakers "true" or "false", once it has been chosen.
 * @property {string} heat Not empty while the heat map is open.
 * @property {string} search
 * @property {string} chosen A function, as `KIND:NAME`.
 * @property {string} zoom A fingerprint of the names on the way to a frame.
 * @property {string} sort
 * @property {string} theme
 */

const DEFAULT_MINUTES = 60;
const LATEST_TIME = 9e12;
const SPANS = /** @type {const} */ (["shown", "range", "base"]);
const LISTS = /** @type {const} */ (["where", "baseWhere"]);
const TEXTS = /** @type {const} */ ([
  "scale",
  "by",
  "event",
  "activity",
  "wakers",
  "heat",
  "search",
  "chosen",
  "zoom",
  "sort",
  "theme",
]);

/** @returns {State} */
export function readState() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const [shown, range, base] = SPANS.map((key) => {
    const [start, end] = (fragment.get(key) ?? "").split("-").map(Number);
    return start < end && end < LATEST_TIME ? /** @type {Span} */ ([start, end]) : null;
  });
  const [where, baseWhere] = LISTS.map((key) => fragment.getAll(key));
  const texts = /** @type {Pick<State, (typeof TEXTS)[number]>} */ (
    Object.fromEntries(TEXTS.map((key) => [key, fragment.get(key) ?? ""]))
  );
  const [minutes, time] = ["last", "until"].map((key) => Number(fragment.get(key)));
  const last = minutes > 0 && minutes < 1e7 ? minutes : DEFAULT_MINUTES;
  const until = time > 0 && time < LATEST_TIME ? time : 0;
  const isFollowing = !until || history.state === true;
  return { last, until, isFollowing, shown, range, base, where, baseWhere, ...texts };
}

/** @param {State} state */
function fragmentOf(state) {
  const fragment = new URLSearchParams();
  if (state.last !== DEFAULT_MINUTES) fragment.set("last", String(state.last));
  if (state.until) fragment.set("until", String(state.until));
  for (const key of SPANS) {
    const span = state[key];
    if (span) fragment.set(key, `${Math.floor(span[0])}-${Math.ceil(span[1])}`);
  }
  for (const key of LISTS) for (const item of new Set(state[key])) fragment.append(key, item);
  for (const key of TEXTS) if (state[key]) fragment.set(key, state[key]);
  return `#${fragment}`;
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep Whether the browser's Back undoes it.
 */
export function changeState(changes, isStep = true) {
  const before = readState();
  const state = { ...before, ...changes };
  const isSame = fragmentOf(state) === fragmentOf(before);
  if (isSame && state.isFollowing === before.isFollowing) return;
  history[isStep && !isSame ? "pushState" : "replaceState"](
    state.isFollowing,
    "",
    fragmentOf(state),
  );
  redraw();
}

export function redraw() {
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {State} state */
export function isComparing({ base, baseWhere }) {
  return base !== null || baseWhere.length > 0;
}
