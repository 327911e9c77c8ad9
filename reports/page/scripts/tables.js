// Sorts every table by its headings, and filters a table that has a row of filters.

const BLANK = "–";
const headings = (table) => [...table.tHead.rows[0].cells];
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(heading, order) {
  const body = heading.closest("table").tBodies[0];
  const sign = order === "ascending" ? 1 : -1;
  const numeric = heading.classList.contains("n");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.textContent === BLANK ? undefined : cell.textContent;
    return { row, key: numeric ? cell.dataset.n : text };
  });
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (numeric ? a - b : naturally(a, b));
  });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  body.append(...keyed.map(({ row }) => row));
}

const COMPARISON = /(<=|>=|<|>|=|)\s*(-?\.?\d[\d.]*(?:e[-+]?\d+)?)/gi;
const SIGNS = { "<": [-1], "<=": [-1, 0], "": [0], "=": [0], ">=": [0, 1], ">": [1] };

/** A cell passes if it reads as the filter does, or meets all comparisons such as ">2 <=8". */
function condition(filter) {
  const wanted = filter.options ? filter.value : filter.value.trim();
  const bounds = filter.options ? [] : [...wanted.matchAll(COMPARISON)];
  const compares = bounds.length && !wanted.replace(COMPARISON, "").trim();
  const { cellIndex } = filter.closest("td");
  return (row) => {
    const { textContent, dataset } = row.cells[cellIndex];
    const meets = ([, sign, bound]) => SIGNS[sign].includes(Math.sign(dataset.n - bound));
    return textContent === wanted || (compares && bounds.every(meets));
  };
}

function applyFilters(table) {
  const filters = all(".filters [data-choice]", table);
  const conditions = filters.filter(({ value }) => value.trim()).map(condition);
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) row.hidden = !conditions.every((passes) => passes(row));
  const left = rows.filter((row) => !row.hidden);
  // With one model chosen, the other models' parameters would only be in the way.
  for (const [column, filter] of filters.entries()) {
    const empty = left.length && left.every((row) => row.cells[column].textContent === BLANK);
    const hidden = Boolean(empty) && !filter.value;
    if (table.rows[0].cells[column].hidden === hidden) continue;
    for (const row of table.rows) row.cells[column].hidden = hidden;
  }
  const tally = table.closest(".listing").querySelector(".tally");
  tally.hidden = !conditions.length;
  tally.querySelector("output").value = `${left.length} of ${rows.length} rows pass the filters.`;
}

function restoreTables() {
  for (const table of all("table[id]")) {
    const [header, order] = remember(`order of ${table.id}`, () => {
      const sorted = table.querySelector("th[aria-sort]");
      return sorted && [sorted.textContent, sorted.ariaSort];
    }) ?? [];
    const heading = headings(table).find(({ textContent }) => textContent === header);
    if (heading) sortBy(heading, order);
    if (all(".filters [data-choice]", table).some(({ value }) => value)) applyFilters(table);
  }
}

addEventListener("input", ({ target }) => {
  if (target.closest(".filters")) applyFilters(target.closest("table"));
});
addEventListener("click", ({ target }) => {
  const heading = target.closest("th");
  if (heading) sortBy(heading, heading.ariaSort === "ascending" ? "descending" : "ascending");
  if (target.matches(".clear")) {
    const table = target.closest(".listing").querySelector("table");
    for (const filter of all(".filters [data-choice]", table)) filter.value = "";
    applyFilters(table);
  }
});
