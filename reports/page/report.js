"use strict";

const charts = JSON.parse(document.getElementById("charts").textContent);
const waiting = new Set(document.querySelectorAll(".plot"));
const config = { displayModeBar: false, showSendToCloud: false, showTips: false };

function draw(plot) {
  waiting.delete(plot);
  const { data, layout } = charts[plot.dataset.chart];
  // On a touch screen, dragging has to scroll the page.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  return Plotly.newPlot(plot, data, layout, config).then(() => {
    plot.classList.add("drawn");
    console.timeStamp("drawn");
    resizes.observe(plot);
  });
}

const unfolded = (plots) => [...plots].filter((plot) => !plot.closest("details:not([open])"));

// Charts are drawn one at a time, nearest first, so that a large page stays responsive.
let drawing = false;
async function drawWaiting() {
  if (drawing) return;
  drawing = true;
  const distance = (plot) => Math.abs(plot.getBoundingClientRect().top);
  for (let plots; (plots = unfolded(waiting)).length; ) {
    await draw(plots.reduce((a, b) => (distance(b) < distance(a) ? b : a))).catch(console.error);
    await new Promise((resume) => setTimeout(resume));
  }
  drawing = false;
}

const drawnWidth = (plot) => Number(plot.querySelector(".main-svg").getAttribute("width"));

const resizes = new ResizeObserver((changes) => {
  if (matchMedia("print").matches) return;
  for (const { target } of changes) {
    const changed = Math.abs(target.clientWidth - drawnWidth(target)) > 1;
    if (target.clientWidth && changed) Plotly.Plots.resize(target);
  }
});

// Printing leaves no time to redraw, so the charts are scaled to the paper as pictures.
addEventListener("beforeprint", () => {
  unfolded(waiting).forEach(draw);
  for (const svg of document.querySelectorAll(".main-svg")) {
    const [width, height] = ["width", "height"].map((side) => svg.getAttribute(side));
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.parentElement.style.setProperty("--shape", `${width} / ${height}`);
  }
});
addEventListener("afterprint", () => {
  for (const svg of document.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
});

async function save(plot) {
  if (waiting.has(plot)) await draw(plot);
  const filename = plot.dataset.chart.replace(/[^\p{L}\p{N}]+/gu, "_");
  const size = { width: plot.clientWidth, height: plot.clientHeight };
  await Plotly.downloadImage(plot, { format: "svg", filename, ...size });
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const numeric = heading.classList.contains("n");
  const words = new Intl.Collator("en", { numeric: true });
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? cell.dataset.n : cell.textContent };
  });
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (numeric ? a - b : words.compare(a, b));
  });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...keyed.map(({ row }) => row));
}

// If the browser blocks the clipboard, the text stays selected for copying by hand.
function copy(button) {
  const source = button.nextElementSibling;
  getSelection().selectAllChildren(source);
  navigator.clipboard?.writeText(source.textContent).catch(() => {});
}

addEventListener("click", ({ target }) => {
  if (target.matches(".save")) save(target.closest(".chart").querySelector(".plot"));
  else if (target.matches(".copy")) copy(target);
  else if (target.closest("th")) sortBy(target.closest("th"));
});
addEventListener("toggle", drawWaiting, true);

const reading = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      document.querySelector(`nav a[href="#${target.id}"]`).ariaCurrent = isIntersecting || null;
    }
  },
  { rootMargin: "-20% 0px -79% 0px" },
);
document.querySelectorAll("header, section").forEach((part) => reading.observe(part));

setTimeout(drawWaiting);
