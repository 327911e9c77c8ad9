"""The share of a study's time that its live report costs, in CPU seconds.

The driver, the records and the pages are real. The trials only wait, and report made-up curves.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from study.training.messages import Update
from study.watching import live_page
from tests.study.studies import driver_for, made_up, tiny

WORKERS, EPOCHS = 4, 10


def measure(trials: int, seconds: float, run: Path) -> None:
    spent, calls = Counter(), Counter()

    def metered(name):
        original = getattr(live_page.LivePage, name)

        def method(*arguments):
            before = time.thread_time()
            original(*arguments)
            spent[name] += time.thread_time() - before

        return method

    def counted_page(*arguments, write=live_page.write_page):
        write(*arguments)
        calls["pages"] += 1

    parts = ("_rebuild", "_beat", "show")
    page_type = type("Metered", (live_page.LivePage,), {name: metered(name) for name in parts})
    live_page.write_page = counted_page
    space = {"embedding_size": [8, 16], "training": {"learning_rate": {"min": 1e-4, "max": 0.1}}}
    document = tiny(
        {"fm": space},
        search={"trials": trials, "asha": None, "stop_early": False},
        confirm={"seeds": 0},
    )
    driver, noise = driver_for(document, run), random.Random(0)
    began = time.monotonic()
    page = page_type(driver.plan.spec, run, driver.console)
    driver = replace(driver, on_change=page.show)
    with page, page.following(driver.plan, driver.clock):
        while jobs := [job.spec for _ in range(WORKERS) if (job := driver.next_job())]:
            curves = [[noise.gauss(0.8, 0.01) for _ in range(EPOCHS)] for _ in jobs]
            for epoch in range(1, EPOCHS + 1):
                time.sleep(seconds * WORKERS / trials / EPOCHS)
                for trial, curve in zip(jobs, curves, strict=True):
                    driver.receive(Update(made_up(trial, curve[:epoch]), ended=epoch == EPOCHS))
    elapsed = time.monotonic() - began
    shares = ", ".join(f"{name} {spent[name] / elapsed:.2%}" for name in parts)
    print(f"{trials} trials in {elapsed:.0f} s: {calls['pages']} pages; {shares}")
    print(f"in all {spent.total():.2f} CPU seconds, {spent.total() / elapsed:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=300, help="spent waiting for trials")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.trials, arguments.seconds, Path(scratch))
