// Sorts every table by its headings, and filters a table that has a row of filters.

const BLANK = "–";
const ORDERS = ["ascending", "descending"];
const headings = (table) => [...table.tHead.rows[0].cells];
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const asWritten = new Map(); // a table's rows, or a piece's text, from before the first sort
const written = (key, now) => asWritten.get(key) ?? asWritten.set(key, now).get(key);

function sortBy(heading, order) {
  const table = heading.closest("table");
  const body = table.tBodies[0];
  const rows = written(table, [...body.rows]);
  const sign = order === "ascending" ? 1 : -1;
  const numeric = heading.classList.contains("n");
  const keyed = rows.map((row, place) => {
    const cell = row.cells[heading.cellIndex];
    const text = cell.textContent === BLANK ? undefined : cell.textContent;
    return { row, place, key: numeric ? cell.dataset.n : text };
  });
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (numeric ? a - b : naturally(a, b));
  });
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = order;
  body.append(...keyed.map(({ row }) => row));

  // The caption follows, and so does the table as LaTeX and as Markdown.
  const pieces = named("data-of", table.id);
  for (const piece of pieces.filter(({ dataset }) => dataset.role === "order")) {
    const header = JSON.parse(piece.dataset.headers ?? "[]")[heading.cellIndex];
    piece.textContent = `Sorted by ${header ?? heading.textContent}, ${order}. `;
  }
  const ofRows = pieces.filter(({ dataset }) => dataset.role !== "order");
  for (let start = 0; start < ofRows.length; start += rows.length) {
    const own = ofRows.slice(start, start + rows.length);
    const texts = own.map((piece) => written(piece, piece.textContent));
    for (const [i, { place }] of keyed.entries()) own[i].textContent = texts[place];
  }
}

const COMPARISON = /(<=|>=|<|>|=|)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?![\d.])/gi;
const SIGNS = { "<": [-1], "<=": [-1, 0], "": [0], "=": [0], ">=": [0, 1], ">": [1] };

/** Numbers as the page writes them, such as −1,200, in the form that JavaScript reads. */
const plainly = (text) => text.replaceAll("−", "-").replace(/(?<=[1-9]\d*),(?=\d{3}\b)/g, "");

/** The test that a filter sets for a cell's text, or null if the filter is not understood. */
function condition(filter, texts, isNumeric) {
  const wanted = filter.options ? filter.value : filter.value.trim();
  if (filter.options) return (text) => text === wanted;
  if (!isNumeric) {
    const words = wanted.toLowerCase().split(/\s+/);
    // A whole word, such as dcn, does not also find the longer ones that hold it.
    const wordsOf = (text) => text.toLowerCase().split(" ");
    const whole = new Set(texts.flatMap(wordsOf));
    const has = (text, word) => (whole.has(word) ? wordsOf(text) : text.toLowerCase()).includes(word);
    return (text) => words.every((word) => has(text, word));
  }
  const asked = plainly(wanted).replaceAll("≥", ">=").replaceAll("≤", "<=");
  const bounds = [...asked.matchAll(COMPARISON)];
  if (asked.replace(COMPARISON, "").trim()) {
    return texts.includes(wanted) ? (text) => text === wanted : null;
  }
  // Bounds apply to the number as it is shown, since the reader sees no other.
  return (text) =>
    bounds.every(([, sign, bound]) => SIGNS[sign].includes(Math.sign(parseFloat(plainly(text)) - bound)));
}

function applyFilters(table) {
  const filters = all(".filters [data-choice]", table);
  const rows = [...table.tBodies[0].rows];
  const failing = new Set();
  const unread = [];
  for (const [column, filter] of filters.entries()) {
    filter.ariaInvalid = null;
    if (!filter.value.trim()) continue;
    const texts = rows.map((row) => row.cells[column].firstChild?.textContent ?? "");
    const passes = condition(filter, texts, headings(table)[column].classList.contains("n"));
    if (passes) rows.forEach((row, i) => passes(texts[i]) || failing.add(row));
    else {
      filter.ariaInvalid = true;
      unread.push(`“${filter.value.trim()}” is ignored: write a number, or bounds such as >2 <=8.`);
    }
  }
  for (const row of rows) row.hidden = failing.has(row);
  const left = rows.filter((row) => !row.hidden);
  // With one model chosen, the other models' parameters would only be in the way.
  for (const [column, filter] of filters.entries()) {
    const empty = left.length && left.every((row) => row.cells[column].textContent === BLANK);
    const hidden = Boolean(empty) && !filter.value;
    if (table.rows[0].cells[column].hidden === hidden) continue;
    for (const row of table.rows) row.cells[column].hidden = hidden;
  }
  const tally = table.closest(".listing").querySelector(".tally");
  tally.hidden = !filters.some(({ value }) => value.trim());
  tally.querySelector("output").value = [...unread, `${left.length} of ${rows.length} rows pass the filters.`].join(" ");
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
  if (heading) {
    const [first, second] = "higherIsBetter" in heading.dataset ? ORDERS.toReversed() : ORDERS;
    sortBy(heading, heading.ariaSort === first ? second : first);
  }
  if (target.matches(".clear")) {
    const table = target.closest(".listing").querySelector("table");
    for (const filter of all(".filters [data-choice]", table)) filter.value = "";
    applyFilters(table);
  }
});
