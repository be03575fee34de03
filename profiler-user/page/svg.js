// Zoom and search in the flame graph that `view/svg` writes. It is no part of the web page.

/** @param {string} id */
const element = (id) => /** @type {Element} */ (document.getElementById(id));

const boxes = [...document.querySelectorAll("g")].map((group) => {
  const [title, shape] = [group.children[0].textContent ?? "", group.children[1]];
  const [left, width] = ["x", "width"].map((it) => parseFloat(`${shape.getAttribute(it)}`));
  return { group, shape, title, name: title.slice(0, title.lastIndexOf(" (")), left, width };
});

/** @param {(typeof boxes)[number] | undefined} chosen */
function zoomTo(chosen) {
  if (!chosen) return;
  for (const { group, shape, left, width } of boxes) {
    const start = Math.max(left, chosen.left);
    const seen = Math.min(left + width, chosen.left + chosen.width) - start;
    group.style.display = seen > 1e-4 ? "" : "none";
    shape.setAttribute("x", `${(100 * (start - chosen.left)) / chosen.width}%`);
    shape.setAttribute("width", `${(100 * Math.max(0, seen)) / chosen.width}%`);
  }
}

/**
 * Text that is no regular expression, such as `operator<<(`, stands for itself.
 * @param {string} wanted
 */
function testFor(wanted) {
  const isIn = (/** @type {string} */ name) => name.includes(wanted);
  try {
    const pattern = new RegExp(wanted);
    return (/** @type {string} */ name) => isIn(name) || pattern.test(name);
  } catch {
    return isIn;
  }
}

/** @param {string | null} wanted */
function searchFor(wanted) {
  const test = wanted ? testFor(wanted) : () => false;
  const found = boxes.slice(1).filter((box) => box.group.classList.toggle("found", test(box.name)));
  let [share, reached] = [0, 0];
  for (const { left, width } of found.sort((one, other) => one.left - other.left)) {
    share += Math.max(0, left + width - Math.max(left, reached));
    reached = Math.max(reached, left + width);
  }
  element("matched").textContent = wanted ? `${share.toFixed(1)}% of the width matches` : "";
}

const ask = () => searchFor(prompt("Search for a name or a regular expression"));
for (const box of boxes) {
  box.group.onclick = () => zoomTo(box);
  box.group.onmouseenter = () => (element("details").textContent = box.title);
}
element("search").addEventListener("click", ask);
element("reset").addEventListener("click", () => zoomTo(boxes[0]));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") zoomTo(boxes[0]);
  if (event.key !== "/") return;
  event.preventDefault();
  ask();
});
searchFor(new URLSearchParams(location.search).get("s"));
