"use strict";
// The map's coordinates are ground metres, east and south from its north-west corner.
const viewer = document.getElementById("viewer");
const map = viewer.querySelector("svg");
const plots = document.getElementById("plots");
const scaleBar = document.getElementById("scale-bar");
const width = Number(viewer.dataset.width);
const height = Number(viewer.dataset.height);
const MAX_ZOOM = 100;
const view = { east: width / 2, south: height / 2, zoom: 1 };

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const metresPerPixel = () =>
  (1.04 * Math.max(width / map.clientWidth, height / map.clientHeight)) / view.zoom;

function draw() {
  if (!map.clientWidth) return;
  view.east = clamp(view.east, 0, width);
  view.south = clamp(view.south, 0, height);
  const scale = metresPerPixel();
  const across = map.clientWidth * scale;
  const down = map.clientHeight * scale;
  map.setAttribute("viewBox", [view.east - across / 2, view.south - down / 2, across, down].join(" "));
  const radius = clamp(50 * Math.sqrt(view.zoom / plots.childElementCount), 1.6, 5) * scale;
  for (const plot of plots.children) plot.setAttribute("r", radius);
  drawScaleBar(scale);
}

function drawScaleBar(scale) {
  const longest = 140 * scale;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const metres = [5, 2, 1].map((step) => step * decade).find((length) => length <= longest);
  scaleBar.style.width = `${metres / scale}px`;
  scaleBar.textContent = metres < 1000 ? `${Number(metres.toPrecision(1))} m` : `${metres / 1000} km`;
}

// The ground under the pointer, if there is one, stays where it is.
function zoom(factor, pointer) {
  const before = metresPerPixel();
  view.zoom = clamp(view.zoom * factor, 1, MAX_ZOOM);
  if (pointer) {
    const box = map.getBoundingClientRect();
    const change = before - metresPerPixel();
    view.east += (pointer.clientX - box.left - box.width / 2) * change;
    view.south += (pointer.clientY - box.top - box.height / 2) * change;
  }
  draw();
}

let dragStart = null;
map.addEventListener("pointerdown", (event) => (dragStart = event));
addEventListener("pointerup", () => (dragStart = null));
addEventListener("pointercancel", () => (dragStart = null));
addEventListener("pointermove", (event) => {
  if (!dragStart) return;
  view.east -= (event.clientX - dragStart.clientX) * metresPerPixel();
  view.south -= (event.clientY - dragStart.clientY) * metresPerPixel();
  dragStart = event;
  draw();
});
map.addEventListener("dblclick", (event) => zoom(2, event));
map.addEventListener("wheel", (event) => {
  if (document.activeElement !== map) return; // until the map is clicked, the page scrolls
  event.preventDefault();
  zoom(2 ** clamp(-event.deltaY / 200, -1, 1), event);
}, { passive: false });

document.getElementById("zoom-in").onclick = () => zoom(2);
document.getElementById("zoom-out").onclick = () => zoom(0.5);
document.getElementById("zoom-whole").onclick = () => {
  Object.assign(view, { east: width / 2, south: height / 2, zoom: 1 });
  draw();
};
viewer.addEventListener("change", ({ target }) => {
  if (target.id === "show-plots") plots.classList.toggle("off", !target.checked);
  if (target.name !== "layer") return;
  for (const part of viewer.querySelectorAll("[data-layer]")) {
    part.classList.toggle("off", part.dataset.layer !== target.value);
  }
});
addEventListener("resize", draw);
draw();
