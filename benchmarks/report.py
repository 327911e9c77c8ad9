"""Measure the report of a large study: its size, and the time to build it and to open it.

    python -m benchmarks.report

Exits with status 1 if a figure misses its target.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from playwright.sync_api import Browser

from reports.outputs import render
from tests.reports.browser import chromium, tab, visit
from tests.reports.studies import EVERY_MODEL, full_study

MOST_MEGABYTES, MOST_BUILD_SECONDS, MOST_OPEN_SECONDS = 10, 10, 3
EPOCHS = 30


def opening(browser: Browser, report: Path) -> list[float]:
    """Wall and CPU seconds until the page has its first chart, and until it has them all."""
    page = tab(browser)
    session = page.context.new_cdp_session(page)
    stamps: list[dict[str, float]] = []  # the page sets one after each chart
    session.on(
        "Performance.metrics",
        lambda stamp: stamps.append({each["name"]: each["value"] for each in stamp["metrics"]}),
    )
    session.send("Performance.enable")
    shown = visit(page, report)
    shown.wait_until_drawn()
    page.close()
    if shown.complaints:
        raise RuntimeError(f"the page complained: {shown.complaints}")
    return [
        seconds
        for stamp in (stamps[0], stamps[-1])
        for seconds in (stamp["Timestamp"] - stamp["NavigationStart"], stamp["ProcessTime"])
    ]


def measure(browser: Browser, trials: int, models: Sequence[str], rounds: int) -> bool:
    study = full_study(-(-trials // len(models)), models, EPOCHS)
    wall, cpu = time.perf_counter(), time.process_time()
    html = render(study)["report.html"]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.html"
        megabytes = report.write_bytes(html.encode()) / 1e6
        times = [opening(browser, report) for _ in range(rounds)]
    first, first_cpu, last, last_cpu = map(statistics.median, zip(*times, strict=True))
    met = megabytes < MOST_MEGABYTES and wall < MOST_BUILD_SECONDS and first < MOST_OPEN_SECONDS
    print(
        f"| {len(models)} | {len(study.trials):,} | {megabytes:.1f} MB "
        f"| {wall:.1f} s ({cpu:.1f} s) | {first:.1f} s ({first_cpu:.1f} s) "
        f"| {last:.1f} s ({last_cpu:.1f} s) |{'' if met else ' MISSED'}",
        flush=True,
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=1000, help="search trials in all")
    parser.add_argument("--rounds", type=int, default=3, help="openings to take the median of")
    options = parser.parse_args()
    print("| models | trials | size | build (CPU) | first chart (CPU) | all charts (CPU) |")
    print("|---|---|---|---|---|---|")
    with chromium() as browser:
        studies = (EVERY_MODEL[:1], EVERY_MODEL)
        met = [measure(browser, options.trials, models, options.rounds) for models in studies]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
