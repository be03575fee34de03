// stories.js MILLISECONDS STORY...
//
// Acts out each story under a thread name of its own, and reports its CPU time.

"use strict";

const fs = require("node:fs");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const DEPTH = 1100;
const TEXT = "ab".repeat(20000);
// (func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) 1)))))
const WASM =
  "0061736d0100000001050160017f0003020100070801047370696e00000a10010e000340200041016b22000d000b0b";
let sum = 0;
// So that no compiler can drop the work.
exports.sum = () => sum;

function hot(rounds) {
  let state = rounds;
  for (let i = 0; i < rounds; i++) {
    state = (Math.imul(state, 31) + (i ^ (state >> 3))) | 0; // in hot
  }
  return state;
}

class Cart {
  total() {
    return hot(1000) + 1; // from total
  }
}
const cart = new Cart();

function checkout() {
  return cart.total() + 1; // from checkout
}

function plain() {
  for (let i = 0; i < 1000; i++) sum ^= checkout();
}

function compare(one, other) {
  return hot(30000) === 0 ? 0 : one - other;
}

function builtins() {
  sum ^= [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9].sort(compare)[0];
}

function library() {
  sum ^=
    require("node:zlib").deflateSync(TEXT).length ^
    require("node:crypto").pbkdf2Sync("a", "b", 9000, 32, "sha256")[0];
}

function regexp() {
  sum ^= TEXT.search(/(?:a|b){1,9}c/);
}

const spin =
  typeof WebAssembly === "undefined"
    ? null
    : new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex"))).exports.spin;

function wasm() {
  spin(5000000);
}

function garbage() {
  let chain = null;
  for (let i = 0; i < 300000; i++) chain = { chain, i };
  sum ^= chain.i;
}

function descend(depth) {
  return depth === 1 ? hot(9000000) : descend(depth - 1) + 1;
}

function deep() {
  sum ^= descend(DEPTH);
}

function 合計𝒳() {
  return hot(3000000);
}

function größe() {
  return 合計𝒳();
}

function alphabets() {
  sum ^= größe();
}

function cpuTime() {
  // The kernel brings this figure up to date when the thread sleeps.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.01);
  return Number(fs.readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]);
}

/** Returns a function that says whether the time is up, and reports it if so. */
function begin(name, milliseconds) {
  fs.writeFileSync("/proc/thread-self/comm", name);
  const start = cpuTime();
  let due = Date.now() + milliseconds;
  return () => {
    if (Date.now() < due) return false;
    const burned = cpuTime() - start;
    due = Date.now() + milliseconds - burned / 1e6;
    if (burned < milliseconds * 1e6) return false;
    fs.writeFileSync("/proc/thread-self/comm", "between");
    fs.writeSync(
      1,
      `burned ${burned} ns as pid ${process.pid}, ns_pid ${process.pid}, thread ${name}\n`,
    );
    return true;
  };
}

function timed(story, name, milliseconds) {
  const isOver = begin(name, milliseconds);
  while (!isOver()) story();
}

async function awaiting(milliseconds) {
  const { fromModule } = await import("./module.mjs");
  const isOver = begin("awaiting", milliseconds);
  while (!isOver()) await fromModule(hot);
}

/** The function genNNNN runs only under that thread name, and is soon moved and collected. */
function churn(generations) {
  const kept = [];
  for (let generation = 1; generation <= generations; generation++) {
    const name = `gen${String(generation).padStart(4, "0")}`;
    const source = `function ${name}_inner(s) { for (let i = 0; i < 99; i++) s = (Math.imul(s, 31) + i) | 0; return s; }
      return function ${name}() { let s = 1; for (let i = 0; i < 2000; i++) s = ${name}_inner(s); return s; }`;
    const generated = new Function(source)();
    kept[generation % 3] = generated;
    fs.writeFileSync("/proc/thread-self/comm", name);
    for (let i = 0; i < 60; i++) sum ^= generated();
    fs.writeFileSync("/proc/thread-self/comm", "between");
    globalThis.gc();
  }
}

// What runs before nsprof has recognised the process gets no names.
const starting = () => Date.now();

const STORIES = { starting, plain, builtins, library, regexp, wasm, garbage, deep, alphabets };

async function main(milliseconds, words) {
  for (const word of words) {
    if (word === "pause") {
      fs.writeSync(1, "paused\n");
      await new Promise((resume) => process.stdin.once("data", resume).once("end", resume));
    } else if (word === "worker") {
      await new Promise((end) =>
        new Worker(__filename, { workerData: milliseconds }).on("exit", end),
      );
    } else if (word === "awaiting") {
      await awaiting(milliseconds);
    } else if (word === "churn") {
      churn(milliseconds);
    } else {
      timed(STORIES[word], word, milliseconds);
    }
  }
}

if (isMainThread) {
  main(Number(process.argv[2]), process.argv.slice(3));
} else {
  timed(plain, "worker", workerData);
}
