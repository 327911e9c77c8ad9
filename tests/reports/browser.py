"""A report open in the system's Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 120_000  # milliseconds, for a busy machine
expect.set_options(timeout=PATIENCE)
ALL_DRAWN = """() => [...document.querySelectorAll(".plot[data-chart]:not(.drawn)")]
    .every((plot) => plot.closest("[hidden], details:not([open])"))"""


@dataclass(frozen=True)
class Visit:
    page: Page
    report: Path
    complaints: list[str]  # console errors and warnings, exceptions, and requests

    def wait_until_drawn(self) -> None:
        self.page.wait_for_function(ALL_DRAWN, polling=50)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def tab(browser: Browser, width: int = 1280) -> Page:
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    page.set_default_timeout(PATIENCE)
    return page


def visit(page: Page, report: Path) -> Visit:
    complaints: list[str] = []
    own = (report.as_uri(), "data:", "blob:")
    page.on(
        "console", lambda m: complaints.append(m.text) if m.type in ("error", "warning") else None
    )
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda r: None if r.url.startswith(own) else complaints.append(r.url))
    page.goto(report.as_uri())
    return Visit(page, report, complaints)


def plot(page: Page, name: str) -> Locator:
    return page.locator(f'[data-chart="{name}"]')


def table(page: Page, name: str) -> list[dict[str, str]]:
    """The rows that the filters let pass."""
    head, *body = page.locator(f"#table-{name} tr:not(.filters, [hidden])").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild.textContent))"
    )
    return [dict(zip(head, row, strict=True)) for row in body]


def hover(page: Page, mark: Locator) -> Locator:
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return mark.locator("xpath=ancestor::*[@data-chart]").locator(".hovertext")


def overflow(page: Page) -> int:
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def click(page: Page, mark: Locator) -> None:
    """Clicks where a mark is. plotly takes the click on a layer above, once the mark is hovered."""
    hover(page, mark).wait_for()
    page.mouse.down()
    page.mouse.up()
