// The browser's time zone.

const DAY = 86_400_000;

/**
 * `2026-12-25 14:00:00`, for an axis or a label.
 * @param {number} time
 */
export function localTime(time) {
  return new Date(time + 1000 * secondsEast(time)).toISOString().slice(0, 19).replace("T", " ");
}

/** @param {number} time */
export function secondsEast(time) {
  return Math.round(-60 * new Date(time).getTimezoneOffset());
}

/** From when in seconds each offset holds, and under what name. No zone changes twice in a week. */
export function zonePeriods() {
  const [periods, names] = [[0], new Map()];
  for (let time = 30 * 365 * DAY; time < Date.now() + 3650 * DAY; time += 7 * DAY) {
    let [before, after] = [time, time + 7 * DAY];
    if (secondsEast(before) === secondsEast(after)) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (secondsEast(middle) === secondsEast(before)) before = middle;
      else after = middle;
    }
    periods.push(after);
  }
  const format = new Intl.DateTimeFormat("en", { timeZoneName: "short" });
  return periods.map((start) => {
    const time = start || 30 * 365 * DAY;
    const east = secondsEast(time);
    if (!names.has(east))
      names.set(east, format.formatToParts(time).find((it) => it.type === "timeZoneName")?.value);
    return [Math.floor(start / 1000), east, names.get(east) ?? ""];
  });
}
