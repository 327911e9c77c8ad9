// Light or dark. This runs in the head, so that a reload does not flash the other theme.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const theme = document.documentElement.dataset;
theme.theme = remember("theme", () => theme.theme) ?? "system";

const isDark = () => (theme.theme === "system" ? systemIsDark.matches : theme.theme === "dark");

systemIsDark.addEventListener("change", () => dispatchEvent(new Event("themechange")));
addEventListener("input", ({ target }) => {
  if (target.dataset.choice !== "theme") return;
  theme.theme = target.value;
  dispatchEvent(new Event("themechange"));
});
