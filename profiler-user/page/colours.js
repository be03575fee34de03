// The colours of frames and of changes, in both themes.

import { isDark } from "./dom.js";

/** @import { Kind } from "./engine.js" */

/** A title, a hue and a saturation for each kind of frame, in the engine's order. */
export const KINDS = {
  native: { title: "native", hue: 36, saturation: 80 },
  kernel: { title: "kernel", hue: 172, saturation: 42 },
  jit: { title: "JIT", hue: 262, saturation: 62 },
  interpreted: { title: "interpreted", hue: 208, saturation: 75 },
  unnamed: { title: "unnamed", hue: 220, saturation: 5 },
  missing: { title: "lost or truncated", hue: 0, saturation: 75 },
};
const [GREW, SHRANK] = [4, 212];

/**
 * @param {number} hue
 * @param {number} saturation
 * @param {number} shade From -1 to 1, to tell neighbours apart.
 */
function tint(hue, saturation, shade = 0) {
  const [strength, lightness] = isDark() ? [0.72, 33] : [1, 74];
  return `hsl(${hue + 4 * shade} ${saturation * strength}% ${lightness + 4 * shade}%)`;
}

/** @param {Kind} kind */
export function kindColour(kind, shade = 0) {
  return tint(KINDS[kind].hue, KINDS[kind].saturation, shade);
}

/** @param {number} heat From 1 for what is new to -1 for what is gone. */
export function changeColour(heat) {
  return tint(heat > 0 ? GREW : SHRANK, 85 * Math.min(1, 4 * Math.abs(heat)));
}
