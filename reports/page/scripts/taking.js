// Takes things away from the page: a chart as a picture, and text to the clipboard.

const SVG = "http://www.w3.org/2000/svg";
const PICTURE_MARGIN = 8;

function wrapped(text, font, width) {
  const ruler = Object.assign(new OffscreenCanvas(0, 0).getContext("2d"), { font });
  const lines = [];
  for (const word of text.trim().split(/\s+/)) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && ruler.measureText(longer).width <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** plotly draws the cells of a heat map as one bitmap, which blurs in a paper. */
async function withVectorCells(chart, { z }) {
  const [rows, columns] = [z.length, z[0].length];
  for (const image of all(".hm image", chart)) {
    const bitmap = Object.assign(new Image(), { src: image.href.baseVal });
    await bitmap.decode();
    const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
    const pixels = canvas.getContext("2d", { willReadFrequently: true });
    pixels.drawImage(bitmap, 0, 0);
    const [left, top] = [image.x.baseVal.value, image.y.baseVal.value];
    const [across, down] = [image.width.baseVal.value / columns, image.height.baseVal.value / rows];
    const gap = Math.min(across, down) / 20;
    const cells = [];
    for (let i = 0; i < rows; i++) {
      for (let j = 0; j < columns; j++) {
        const centre = [((j + 0.5) * bitmap.width) / columns, ((i + 0.5) * bitmap.height) / rows];
        const [red, green, blue, alpha] = pixels.getImageData(...centre, 1, 1).data;
        const place = { x: left + j * across + gap / 2, y: top + i * down + gap / 2 };
        const look = { width: across - gap, height: down - gap, fill: `rgb(${red},${green},${blue})` };
        if (alpha) cells.push(svgElement("rect", { ...place, ...look }));
      }
    }
    image.replaceWith(...cells);
  }
}

const subject = () => document.querySelector("h1").textContent;

/** The chart in light colours, between its title and its caption, so that it stands on its own. */
async function picture(plot) {
  const spec = recoloured(charts[plot.dataset.chart], {});
  spec.layout.showlegend ||= spec.data.every((trace) => trace.name);
  const [width, height] = [plot.clientWidth, spec.layout.height];
  const address = await Plotly.toImage(spec, { format: "svg", width, height });
  const source = decodeURIComponent(address.slice(address.indexOf(",") + 1));
  const chart = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  const heatMap = spec.data.find(({ type }) => type === "heatmap");
  if (heatMap) await withVectorCells(chart, heatMap);

  const { family, color } = spec.layout.template.layout.font;
  const parts = [svgElement("rect", { width: "100%", height: "100%", fill: "white" })];
  let y = PICTURE_MARGIN;
  const write = (text, size, weight) => {
    const look = { "font-family": family, "font-size": size, "font-weight": weight, fill: color };
    for (const line of wrapped(text, `${weight} ${size}px ${family}`, width)) {
      y += 1.4 * size;
      parts.push(svgElement("text", { x: PICTURE_MARGIN, y: y - 0.4 * size, ...look }, line));
    }
  };
  const figure = plot.closest("figure");
  const titles = [figure.querySelector("h4").textContent, plot.dataset.title];
  write(subject(), 11, "normal");
  write(titles.filter(Boolean).join(": "), 14, "bold");
  parts.push(svgElement("g", { transform: `translate(${PICTURE_MARGIN} ${y})` }, chart));
  y += height;
  write(figure.querySelector("figcaption").textContent, 11, "normal");
  const size = { width: width + 2 * PICTURE_MARGIN, height: Math.ceil(y) + PICTURE_MARGIN };
  const viewBox = `0 0 ${size.width} ${size.height}`;
  return new XMLSerializer().serializeToString(svgElement("svg", { ...size, viewBox }, ...parts));
}

async function save(plot) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([await picture(plot)], { type: "image/svg+xml" }));
  link.download = `${subject().slice(0, 60)} ${plot.dataset.chart}`.replace(/[^\p{L}\p{N}]+/gu, "_") + ".svg";
  link.click();
}

async function copy(button) {
  const source = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Not allowed: copy the selection";
  }
  setTimeout(() => (button.textContent = "Copy"), 3000);
}

addEventListener("click", ({ target }) => {
  if (target.matches(".save")) save(target.closest(".chart").querySelector(".plot"));
  else if (target.matches(".copy")) copy(target);
});
