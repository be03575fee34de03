// `KEY=GLOB` and `KEY!=GLOB`, as `--where` has them.

/** @typedef {[string, string][]} Labels */

/**
 * @param {Labels} labels
 * @param {string} key
 */
export function labelOf(labels, key) {
  return labels.find(([own]) => own === key)?.[1] ?? "";
}

/**
 * The glob that matches only this text.
 * @param {string} text
 */
export function literal(text) {
  return text.replace(/[*?[\]=~"']|^\s|\s$/g, "[$&]");
}

/**
 * @param {string[]} conditions
 * @returns {(labels: Labels) => boolean}
 */
export function matcher(conditions) {
  const tests = conditions.map((condition) => {
    const parts = /^\s*([\w.-]+|go\.[^=]*?)\s*(!?)==?\s*(["']?)(.*?)\3\s*$/su.exec(condition);
    if (!parts) throw new Error(`${condition} is neither KEY=GLOB nor KEY!=GLOB`);
    return { key: parts[1], isNegated: parts[2] === "!", steps: globSteps(parts[4]) };
  });
  return (labels) =>
    tests.every(({ key, isNegated, steps }) => fits(steps, labelOf(labels, key)) !== isNegated);
}

/**
 * A test of one character for each step, or null for `*`.
 * @param {string} glob
 */
function globSteps(glob) {
  /** @param {string} text */
  const escaped = (text) =>
    text.replace(/[^\w-]/gu, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);
  return Array.from(glob.matchAll(/\[(!?)(.[^\]]*)\]|./gsu), ([step, negation, members]) => {
    if (step === "[") throw new Error(`${glob} has a [ without its ]`);
    if ([...(members ?? "").matchAll(/(.)-(.)/gsu)].some(([, from, to]) => from > to))
      throw new Error(`${glob} has a range that runs backwards`);
    if (step === "*") return null;
    if (step === "?") return /./su;
    return new RegExp(`[${negation ? "^" : ""}${escaped(members ?? step)}]`, "u");
  });
}

/**
 * Not as one regular expression: on a long label, a few stars would take that for ever.
 * @param {(RegExp | null)[]} steps
 * @param {string} text
 */
function fits(steps, text) {
  const characters = [...text];
  let [step, at, star, starAt] = [0, 0, -1, 0];
  while (at < characters.length) {
    if (steps[step] === null) [star, starAt] = [step++, at];
    else if (steps[step]?.test(characters[at])) [step, at] = [step + 1, at + 1];
    else if (star < 0) return false;
    else [step, at] = [star + 1, ++starAt];
  }
  return steps.slice(step).every((rest) => rest === null);
}
