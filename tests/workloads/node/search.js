// An HTTP service whose event loop is held now and then. It starts its own client.
//
//   search.js STALLS EVERY   ends after that many stalls of 300 ms, one in each EVERY milliseconds
//
// Requests keep it a third busy. Each stall prints `stall START LENGTH`, in milliseconds since 1970.

const { fork } = require("node:child_process");
const http = require("node:http");

const [STALL, REQUEST, BETWEEN_REQUESTS] = [300, 8, 25];

function rank(milliseconds) {
  const until = performance.now() + milliseconds;
  let best = [];
  while (performance.now() < until) {
    const words = Array.from({ length: 200 }, () => Math.random().toString(36));
    best = [...best.slice(0, 2000), ...words].sort();
  }
  return best[0];
}

function answerQuery(_request, response) {
  response.end(rank(REQUEST));
}

function rebuildIndex() {
  const start = Date.now();
  rank(STALL);
  console.log(`stall ${start} ${Date.now() - start}`);
}

function serve(stalls, every) {
  const server = http.createServer(answerQuery).listen(0, "127.0.0.1", () => {
    const client = fork(__filename, ["client", server.address().port]);
    for (let stall = 1; stall <= stalls; stall++) setTimeout(rebuildIndex, stall * every);
    client.on("exit", () => process.exit());
    setTimeout(() => client.kill(), (stalls + 1) * every);
  });
}

function ask(port) {
  const next = () => setTimeout(ask, 2 * Math.random() * (BETWEEN_REQUESTS - REQUEST), port);
  http.get({ host: "127.0.0.1", port }, (response) => response.resume().on("end", next));
}

const [first, second] = process.argv.slice(2);
if (first === "client") ask(Number(second));
else serve(Number(first), Number(second));
