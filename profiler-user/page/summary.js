// The times and figures of the range and of the base, and the remarks below them.

import { refuse } from "./controls.js";
import { byId, make, messageOf, refill, say } from "./dom.js";
import { ask } from "./engine.js";
import { changeState } from "./state.js";

/** @import { Span, Summary } from "./engine.js" */

/**
 * @param {Summary} summary
 * @param {string[]} otherNotes
 */
export function showSummary(
  { sides, comparison, notes, activities, headlines, hasWakers },
  otherNotes,
) {
  /** @type {const} */ (["range", "base"]).forEach((key, at) => {
    const [line, side] = [byId(at ? "base-side" : "current-side", HTMLElement), sides[at]];
    line.hidden = !side;
    if (!side) return;
    const inputs = [...line.querySelectorAll("input")].slice(1);
    inputs.forEach((input, end) =>
      offerTime(input, side.times[end], (time) =>
        changeState({ [key]: withEnd(side.span, end, time) }),
      ),
    );
    const [zone, figures] = line.querySelectorAll(".zone, .figures");
    refill(zone, [new Text(side.zone)]);
    refill(figures, [new Text(side.figures)]);
  });

  byId("verdict", HTMLElement).hidden = !comparison;
  say("change", comparison?.total ?? "");
  byId("change", HTMLElement).className = comparison?.verdict ?? "";
  say("scaling", comparison?.scaling ?? "");
  say("notes", [...otherNotes, ...notes].join(" "));

  const buttons = activities.map(({ activity, text, explanation, isOpen, isEmpty }) => {
    const onclick = () => changeState({ activity, zoom: "" });
    return make(
      "button",
      { onclick, title: explanation, disabled: isEmpty, ariaPressed: String(isOpen) },
      text,
    );
  });
  const wakers = make(
    "button",
    {
      id: "wakers",
      onclick: () => changeState({ wakers: String(!hasWakers), zoom: "" }),
      title: "Who ended each wait",
      ariaPressed: String(hasWakers),
    },
    "Wakers",
  );
  refill("activities", [make("h2", {}, "Threads"), ...buttons]);
  refill("waker-switch", [wakers]);
  byId("waits", HTMLElement).hidden = buttons.length === 0;
  say("headlines", headlines.join("\n"));
}

/**
 * @param {HTMLInputElement} input
 * @param {string} text
 * @param {(time: number) => void} take
 */
function offerTime(input, text, take) {
  const isBeingTyped = input === document.activeElement && input.value !== input.defaultValue;
  if (!isBeingTyped && input.value !== text)
    Object.assign(input, { value: text, ariaInvalid: null });
  if (!isBeingTyped) input.defaultValue = text;
  input.size = Math.max(19, text.length);
  input.onchange = () => {
    try {
      const time = ask("time", { text: input.value, now: Date.now() });
      Object.assign(input, { defaultValue: input.value, ariaInvalid: null });
      take(time);
    } catch (error) {
      input.ariaInvalid = "true";
      refuse(`That is no time: ${messageOf(error)}`);
    }
  };
}

/**
 * The other end stays where it is, or keeps its distance if it would be passed.
 * @param {Span | null} span
 * @param {number} end 0 or 1.
 * @param {number} time
 * @returns {Span}
 */
function withEnd(span, end, time) {
  const [first, last] = span?.map(Math.floor) ?? [time, time];
  const length = last - first || 60_000;
  if (end === 0) return [time, time < last ? last : time + length];
  return [first < time ? first : time - length, time];
}
