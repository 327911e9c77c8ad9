// Keeps the reader's choices and place across a reload, which a running study's page does often.

const choicesKey = `report ${location.pathname}`;
const choiceReaders = new Map();
let earlierChoices = new Map();
try {
  earlierChoices = new Map(JSON.parse(sessionStorage.getItem(choicesKey)));
  addEventListener("pagehide", () => {
    const now = [...choiceReaders].map(([name, read]) => [name, read()]);
    sessionStorage.setItem(choicesKey, JSON.stringify(now));
  });
} catch {
  // A sandboxed frame has no storage. The page then works, and forgets.
}

/** Returns what `read` gave before the reload, or undefined. */
function remember(name, read) {
  choiceReaders.set(name, read);
  return earlierChoices.get(name) ?? undefined;
}

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const named = (attribute, value) => all(`[${attribute}="${CSS.escape(value)}"]`);
const chosen = (name) => named("data-choice", name)[0]?.value;
const isShown = (element) => !element.closest("[hidden], details:not([open])");

/** Makes the controls of one choice agree, and shows the parts that belong to its value. */
function choose(name, value) {
  for (const control of named("data-choice", name)) control.value = value;
  for (const part of named("data-when", name)) part.hidden = part.dataset.is !== value;
}

function restoreControls() {
  for (const control of all("[data-choice]")) {
    const name = control.dataset.choice;
    const property = control.matches("details") ? "open" : "value";
    const before = remember(name, () => control[property]);
    if (before === undefined) continue;
    if (property === "open") control.open = before;
    else if (!control.options || [...control.options].some(({ value }) => value === before)) {
      choose(name, before);
    }
  }
}

addEventListener("input", ({ target }) => choose(target.dataset.choice, target.value), true);

// The place is kept relative to the nearest landmark, because the page above it may have grown.
function restorePlace() {
  const landmarks = () => all("header, section, main :is([data-chart], .scroll[id])").filter(isShown);
  const nameOf = (landmark) => landmark.id || landmark.dataset.chart;
  const top = (landmark) => landmark.getBoundingClientRect().top;
  const [name, offset] = remember("place", () => {
    const nearest = landmarks().reduce((a, b) => (Math.abs(top(b)) < Math.abs(top(a)) ? b : a));
    return [nameOf(nearest), top(nearest)];
  }) ?? [];
  const landmark = landmarks().find((each) => nameOf(each) === name);
  if (landmark) {
    // Only while the page loads, since Back needs the browser's own way.
    history.scrollRestoration = "manual";
    addEventListener("load", () => setTimeout(() => (history.scrollRestoration = "auto")));
    scrollBy(0, top(landmark) - offset);
  }
  for (const box of all(".scroll[id]")) {
    const before = remember(box.id, () => [box.scrollLeft, box.scrollTop]);
    if (before?.some(Boolean)) box.scrollTo(...before);
  }
  const typing = remember("focus", () => document.activeElement.dataset.choice);
  if (typing) named("data-choice", typing)[0]?.focus({ preventScroll: true });
}
