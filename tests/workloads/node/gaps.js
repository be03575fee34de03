// gaps.js ADDON DEPTH ARGUMENT...: runs bench/gaps.c from an add-on, under DEPTH JavaScript frames.

"use strict";

const [addon, depth, ...rest] = process.argv.slice(2);
process.env.GAPS_WORDS = ["gaps", "1", ...rest].join(" ");

let call = (isWarm) => isWarm && process.dlopen({ exports: {} }, addon);
for (let level = 1; level < Number(depth); level++) {
  const source = `return function handle${level}(isWarm) { return callee(isWarm) || ${level}; }`;
  call = new Function("callee", source)(call);
}
for (let round = 0; round < 100000; round++) call(false);
call(true);
