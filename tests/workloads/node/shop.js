// An Express server, which leaves when it is told to, so that `--cpu-prof` writes its file.

"use strict";

const express = require("express");

const items = Array.from({ length: 50 }, (_, id) => ({ id, name: `item ${id}`, price: id * 3 }));
const app = express();
app.get("/items/:least", (request, response) => {
  response.json(items.filter((item) => item.price >= Number(request.params.least)));
});
app.listen(8080, "127.0.0.1");
process.on("SIGTERM", () => process.exit(0));
