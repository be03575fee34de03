// truth.js SEED SECONDS HAZARD...
//
// The function eraNNNNN runs only under that thread name. All have one shape, so each fits in the
// place of one that has been collected.

"use strict";

const fs = require("node:fs");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

let state = Number(process.argv[2]);
const seconds = Number(process.argv[3]);
let eras = 0;

function random(below) {
  state = (Math.imul(state, 1103515245) + 12345) >>> 0;
  return (state >>> 16) % below;
}

function nextEra() {
  const name = `era${String(++eras).padStart(5, "0")}`;
  const source = `(function ${name}(s) {
    for (let i = 0; i < 9999; i++) s = ((s << 5) - s + i) | 0;
    return s;
  })`;
  return { name, source };
}

// It has no era in its name, and each context's copy inlines another's function.
const DRIVER = `(function drive(write, name, era, milliseconds) {
  function batch(s) {
    for (let i = 0; i < 9; i++) s = era(s);
    return s;
  }
  let s = 1;
  write("/proc/thread-self/comm", name);
  for (const end = Date.now() + milliseconds; Date.now() < end; ) s = batch(s);
  write("/proc/thread-self/comm", "between");
  return s;
})`;
const sharedDriver = new vm.Script(DRIVER);

const HAZARDS = {
  scripts({ name, source }, milliseconds) {
    const era = vm.runInThisContext(source, `${name}.js`);
    vm.runInThisContext(`${DRIVER} // ${name}`)(fs.writeFileSync, name, era, milliseconds);
  },
  contexts({ name, source }, milliseconds) {
    const context = vm.createContext();
    const era = vm.runInContext(source, context);
    sharedDriver.runInContext(context)(fs.writeFileSync, name, era, milliseconds);
  },
  workers({ name, source }, milliseconds) {
    const script = `${DRIVER}(require("node:fs").writeFileSync, "${name}", ${source}, ${milliseconds})`;
    return new Promise((end) => new Worker(script, { eval: true }).on("exit", end));
  },
};

async function main(hazards) {
  for (const end = Date.now() + seconds * 1000; Date.now() < end;) {
    // Most eras are over before an agent has looked twice, and most of the time is in the others.
    const milliseconds = [20, 40, 60, 150, 400, 900][random(6)];
    await HAZARDS[hazards[random(hazards.length)]](nextEra(), milliseconds);
    globalThis.gc();
  }
}

main(process.argv.slice(4));
