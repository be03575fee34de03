// Search, from Express on one event loop.

import express, { type Request, type Response } from "express";
import { existsSync } from "node:fs";

const titles: string[] = Array.from({ length: 5000 }, (_, number) => `product ${number}`);
let indexChecksum = 0;
let nextRebuild = 0;

function rebuildIndex(): void {
  const end = performance.now() + 300;
  while (performance.now() < end) {
    for (let step = 0; step < 100_000; step++) {
      indexChecksum = Math.imul(indexChecksum ^ step, 31) & 0xffffff;
    }
  }
}

function findProducts(_request: Request, response: Response): void {
  if (existsSync("switches/cpu-stall") && performance.now() >= nextRebuild) {
    nextRebuild = performance.now() + 20_000;
    rebuildIndex();
  }
  const wanted = String(Math.floor(Math.random() * 500));
  response.json({ found: titles.filter((title) => title.includes(wanted)).slice(0, 10) });
}

express().get("/find", findProducts).listen(Number(process.argv[2]), "127.0.0.1");
