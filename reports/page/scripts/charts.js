// Draws the charts, on the screen and on paper.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const { charts, hoverTexts } = embedded("charts");
for (const trace of Object.values(charts).flatMap(({ data }) => data)) {
  if (trace.type === "scatter") trace.hovertext &&= trace.hovertext.map((i) => hoverTexts[i]);
}
const darkColours = embedded("dark-colours");
const config = { displayModeBar: false, showSendToCloud: false, showTips: false };

/** A copy of a chart, or of a part of one, with each of its colours looked up in `colours`. */
function recoloured(part, colours, isColour = false) {
  if (Array.isArray(part)) return part.map((each) => recoloured(each, colours, isColour));
  if (part instanceof Object) {
    const copy = ([key, value]) => [key, recoloured(value, colours, key.includes("color"))];
    return Object.fromEntries(Object.entries(part).map(copy));
  }
  return isColour ? (colours[part] ?? part) : part;
}

const waiting = new Set(all(".plot[data-chart]"));

async function draw(plot, dark = isDark()) {
  waiting.delete(plot);
  const { data, layout } = recoloured(charts[plot.dataset.chart], dark ? darkColours : {});
  // On a touch screen, dragging has to scroll the page.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  await Plotly.newPlot(plot, data, layout, config);
  plot.on("plotly_click", ({ points }) => {
    plot.dispatchEvent(new CustomEvent("markclick", { bubbles: true, detail: points[0] }));
  });
  plot.classList.toggle("drawn", !waiting.has(plot));
  console.timeStamp("drawn");
  resizes.observe(plot);
}

// Charts are drawn one at a time, nearest first, so that a large page stays responsive.
let drawing = false;
async function drawWaiting() {
  if (drawing || document.readyState === "loading") return;
  drawing = true;
  const distance = (plot) => Math.abs(plot.getBoundingClientRect().top);
  for (let plots; (plots = [...waiting].filter(isShown)).length; ) {
    await draw(plots.reduce((a, b) => (distance(b) < distance(a) ? b : a))).catch(console.error);
    await new Promise((resume) => setTimeout(resume));
  }
  drawing = false;
}

function redraw(plots) {
  for (const plot of plots) {
    plot.classList.remove("drawn");
    waiting.add(plot);
  }
  drawWaiting();
}

const drawnWidth = (plot) => Number(plot.querySelector(".main-svg").getAttribute("width"));

const resizes = new ResizeObserver((changes) => {
  if (matchMedia("print").matches) return;
  for (const { target } of changes) {
    const changed = Math.abs(target.clientWidth - drawnWidth(target)) > 1;
    if (target.clientWidth && changed) Plotly.Plots.resize(target);
  }
});

// Printing leaves no time to lay the charts out again, so they are scaled to the paper as pictures.
addEventListener("beforeprint", () => {
  for (const plot of all(".plot[data-chart]").filter(isShown)) {
    if (waiting.has(plot) || isDark()) draw(plot, false);
  }
  for (const svg of all(".main-svg")) {
    const [width, height] = ["width", "height"].map((side) => svg.getAttribute(side));
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.parentElement.style.setProperty("--shape", `${width} / ${height}`);
  }
});
addEventListener("afterprint", () => {
  for (const svg of all(".main-svg")) svg.removeAttribute("viewBox");
  if (isDark()) redraw(all(".plot[data-chart]"));
});

addEventListener("themechange", () => redraw(all(".plot[data-chart]")));
addEventListener("DOMContentLoaded", () => setTimeout(drawWaiting));
addEventListener("toggle", drawWaiting, true);
addEventListener("input", drawWaiting);
