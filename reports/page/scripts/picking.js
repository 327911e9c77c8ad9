// Shows the trial that the reader picks in the table, in a chart or in a cell of the grid.

const details = embedded("trial-details");
const panel = document.getElementById("picked");
const inPanel = (selector) => panel.querySelector(selector);
const numberOf = (row) => Number(row.cells[0].textContent);
const trialRows = () => all("#table-trials > tbody > tr:not([hidden])");
const rowOf = new Map(all("#table-trials > tbody > tr").map((row) => [numberOf(row), row]));
let picked = null; // {number, cell}, where `cell` lists the trials of the grid cell that led to it

function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent, ...properties });
}

function pick(number, cell = null) {
  const trial = details.trials[number];
  if (!trial) return;
  picked = { number, cell };
  panel.hidden = false;
  inPanel("h3").replaceChildren(`Trial ${number}: ${trial.model} `, element("small", trial.kind));
  inPanel(".ending").textContent = trial.ending;
  inPanel(".best").textContent = trial.best;
  inPanel(".code pre").textContent = details.tracebacks[trial.traceback];
  inPanel(".code").hidden = !details.tracebacks[trial.traceback];
  const list = (settings) => settings.flatMap(([k, v]) => [element("dt", k), element("dd", v)]);
  inPanel(".own").replaceChildren(...list(trial.settings));
  inPanel(".fixed").replaceChildren(...list(details.models[trial.model].settings));
  showRelatives(trial);
  showCurve();
  markRow();
}

function unpick() {
  if (panel.contains(document.activeElement)) {
    rowOf.get(picked.number).querySelector("button").focus({ preventScroll: true });
  }
  picked = null;
  panel.hidden = true;
  markRow();
}

function showRelatives({ configuration }) {
  const alike = (number) => details.trials[number]?.configuration === configuration;
  const numbers = (picked.cell ?? [...rowOf.keys()].filter(alike)).filter((n) => details.trials[n]);
  const buttons = numbers.map((value) => {
    const ariaPressed = value === picked.number;
    return element("button", `${value}: ${details.trials[value].score}`, { value, ariaPressed });
  });
  const relatives = inPanel(".relatives");
  const hadFocus = relatives.contains(document.activeElement);
  relatives.replaceChildren(picked.cell ? "In this cell:" : "With these settings:", ...buttons);
  relatives.hidden = buttons.length < 2;
  if (hadFocus) buttons[numbers.indexOf(picked.number)].focus();
}

/** Redraws the model's learning curves with the picked one on top, and the whole of it in view. */
function showCurve() {
  const { model, bestEpoch } = details.trials[picked.number];
  const source = charts[details.models[model].curves[chosen("curves")]];
  const others = source?.data.filter((trace) => trace.line) ?? [];
  const holder = others.find((trace) => trace.customdata.includes(picked.number));
  inPanel("figure").hidden = !holder;
  if (!holder) return;

  const own = kept(holder, (i) => holder.customdata[i] === picked.number && holder.y[i] !== null);
  const best = kept(own, (i) => own.x[i] === bestEpoch);
  const [low, high] = source.layout.yaxis.range;
  const [least, most] = [Math.min(low, ...own.y), Math.max(high, ...own.y)];
  const room = 0.04 * (most - least);
  const range = [least < low ? least - room : low, most > high ? most + room : high];
  const beyond = source.data.filter((trace) => trace.meta).map((marks) => {
    const left = kept(marks, (i) => marks.meta[i] < range[0] || marks.meta[i] > range[1]);
    const moved = (y) => range[0] + ((y - low) / (high - low)) * (range[1] - range[0]);
    const marker = { ...marks.marker, symbol: marks.marker.symbol[0] }; // all point the same way
    return { ...left, y: left.y.map(moved), marker };
  });

  const yaxis = { ...source.layout.yaxis, range };
  if (most > 100) delete yaxis.tickformat; // a loss that blew up has too many digits for it
  const plot = inPanel(".plot");
  delete charts[plot.dataset.chart];
  Object.assign(plot.dataset, { chart: `trial ${picked.number}`, title: `trial ${picked.number}` });
  charts[plot.dataset.chart] = {
    data: [
      ...others.map((trace, i) => ({ ...trace, ...details.look.others, showlegend: i === 0 })),
      ...beyond,
      { ...own, ...details.look.own, name: `trial ${picked.number}` },
      { ...best, ...details.look.best },
    ],
    layout: { ...source.layout, height: details.look.height, yaxis },
  };
  redraw([plot]);
}

/** A copy of a trace with only the points whose index passes `test`. */
function kept(trace, test) {
  const filtered = ([key, own]) => [key, Array.isArray(own) ? own.filter((_, i) => test(i)) : own];
  return Object.fromEntries(Object.entries(trace).map(filtered));
}

// The table is one stop for the Tab key, and the arrow keys move within it.
function markRow() {
  const rows = trialRows();
  const current = rowOf.get(picked?.number);
  for (const row of all("#table-trials [aria-current]")) row.ariaCurrent = null;
  for (const button of all('#table-trials > tbody [tabindex="0"]')) button.tabIndex = -1;
  if (current) current.ariaCurrent = true;
  const entry = rows.includes(current) ? current : rows[0];
  if (entry) entry.querySelector("button").tabIndex = 0;
}

/** Picks the row `steps` away in the table's order, and returns it. */
function step(from, steps) {
  const rows = trialRows();
  const row = rows[rows.indexOf(from) + steps];
  if (row) pick(numberOf(row));
  return row;
}

addEventListener("markclick", ({ detail: { customdata } }) => {
  if (Array.isArray(customdata)) pick(customdata[0], customdata);
  else pick(customdata);
});
addEventListener("click", ({ target, detail: clicks }) => {
  const row = target.closest("#table-trials > tbody > tr");
  if (row) pick(numberOf(row));
  else if (target.matches(".pick")) pick(Number(target.value));
  else if (target.matches(".relatives button")) pick(Number(target.value), picked.cell);
  else if (target.matches("#picked .step")) step(rowOf.get(picked.number), Number(target.value));
  else if (target.matches("#picked .close")) unpick();
  else if (target.closest("#trials .listing")) markRow();
  // Enter leads into the panel. A click leaves the focus in the table, for the arrow keys.
  if (clicks === 0 && (row || target.matches(".pick"))) panel.focus();
  else row?.querySelector("button").focus();
  row?.cells[0].scrollIntoView({ block: "nearest" }); // the panel may have opened over it
});
addEventListener("keydown", (event) => {
  const row = event.target.closest("#table-trials > tbody > tr");
  const steps = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (row && steps) {
    event.preventDefault();
    step(row, steps)?.querySelector("button").focus();
  } else if (event.key === "Escape" && picked) unpick();
});
addEventListener("input", ({ target }) => {
  if (target.closest(".filters")) markRow();
  else if (target.dataset.choice === "curves" && picked) showCurve();
});

const pickedBefore = remember("picked", () => picked);
if (pickedBefore) pick(pickedBefore.number, pickedBefore.cell);
markRow();
