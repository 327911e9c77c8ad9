// Puts the page back as the reader left it, and marks the section in view in the contents.

restoreControls();
restoreTables();
queueMicrotask(restorePlace); // after the page's own script, which may change its height

const reading = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      document.querySelector(`nav a[href="#${target.id}"]`).ariaCurrent = isIntersecting || null;
    }
  },
  { rootMargin: "-20% 0px -79% 0px" },
);
for (const part of all("header, section")) reading.observe(part);
