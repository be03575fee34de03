// The view, which lives in the URL's fragment so that it can be shared and gone back to.

/** @typedef {[number, number]} Span Milliseconds since 1970. */

/**
 * @typedef {object} State
 * @property {number} last Minutes that an agent's timeline shows.
 * @property {Span | null} shown The timeline's extent, when it is zoomed in.
 * @property {Span | null} range
 * @property {Span | null} base
 * @property {string[]} where
 * @property {string} event
 * @property {string} activity The waiting threads that were opened.
 * @property {string} search
 * @property {string} zoom A fingerprint of the names on the way to a frame.
 * @property {string} sort
 * @property {string} theme
 */

const DEFAULT_MINUTES = 60;
const LATEST_TIME = 9e12;
const SPANS = /** @type {const} */ (["shown", "range", "base"]);
const TEXTS = /** @type {const} */ (["event", "activity", "search", "zoom", "sort", "theme"]);

/** @returns {State} */
export function readState() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const [shown, range, base] = SPANS.map((key) => {
    const [start, end] = (fragment.get(key) ?? "").split("-").map(Number);
    return start < end && end < LATEST_TIME ? /** @type {Span} */ ([start, end]) : null;
  });
  const [event, activity, search, zoom, sort, theme] = TEXTS.map((key) => fragment.get(key) ?? "");
  const minutes = Number(fragment.get("last"));
  const last = minutes > 0 && minutes < 1e7 ? minutes : DEFAULT_MINUTES;
  const where = fragment.getAll("where");
  return { last, shown, range, base, where, event, activity, search, zoom, sort, theme };
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isStep Whether the browser's Back undoes it.
 */
export function changeState(changes, isStep = true) {
  const state = { ...readState(), ...changes };
  const fragment = new URLSearchParams();
  if (state.last !== DEFAULT_MINUTES) fragment.set("last", String(state.last));
  for (const key of SPANS) {
    const span = state[key];
    if (span) fragment.set(key, `${Math.floor(span[0])}-${Math.ceil(span[1])}`);
  }
  for (const condition of new Set(state.where)) fragment.append("where", condition);
  for (const key of TEXTS) if (state[key]) fragment.set(key, state[key]);
  history[isStep ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  dispatchEvent(new PopStateEvent("popstate"));
}
