"""What a trial costs beside its training, over 1,000 tiny ones, and how soon such a study resumes.

tests/loopback-only python -m benchmarks.load
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import psutil

from reports.records import TrialRecord
from study.store.folder import RunFolder

STUDY = {
    "data": {"kind": "synthetic", "rows": 1000},
    "models": {"fm": {"embedding_size": [2, 4, 8]}},
    "training": {
        "learning_rate": {"min": 1e-3, "max": 1e-1, "log": True},
        "weight_decay": {"min": 1e-7, "max": 1e-3, "log": True},
        "max_epochs": 3,
    },
    "search": {"asha": {"grace_epochs": 1}, "stop_early": False},
    "confirm": {"seeds": 0},
}
RAY_START = """
import time; started = time.time()
from study.scheduling.on_ray.connection import connected
with connected(None): print(time.time() - started)
"""


def start(folder: Path, trials: int) -> subprocess.Popen:
    flags = ["--space", folder / "load.yaml", "--out", folder / "run"]
    return subprocess.Popen(
        [sys.executable, "-m", "study.run", *flags, "--set", f"search.trials={trials}"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def overheads(records: list[TrialRecord]) -> list[float]:
    """A worker's time from one trial's end to the next one's, less the training in it."""
    by_worker = defaultdict(list)
    for record in sorted(records, key=lambda record: record.finished):
        by_worker[record.worker].append(record)
    gaps = {
        after.trial: after.finished - before.finished - after.seconds
        for own in by_worker.values()
        for before, after in pairwise(own)
    }
    return [gaps[number] for number in sorted(gaps)]


def measure(folder: Path, trials: int) -> None:
    (folder / "load.yaml").write_text(json.dumps(STUDY))
    driver, megabytes = start(folder, trials), {}
    while driver.poll() is None:
        tenth = 10 * len(list(folder.glob("run/trials/*.json"))) // trials
        megabytes.setdefault(tenth, psutil.Process(driver.pid).memory_info().rss >> 20)
        time.sleep(0.5)
    records = RunFolder(folder / "run").records()
    gaps = overheads(records)
    first, last = fmean(gaps[:100]), fmean(gaps[-100:])
    print(f"{len(records)} trials on {len({each.worker for each in records})} workers")
    print(f"overhead per trial: {fmean(gaps):.3f} s")
    print(f"first hundred {first:.3f} s, last hundred {last:.3f} s: {last / first:.2f}×")
    print("driver's MB after each tenth:", *(megabytes[key] for key in megabytes if 0 < key < 10))

    ray_start = float(subprocess.check_output([sys.executable, "-c", RAY_START]))
    started = time.time()
    if start(folder, trials + 1).wait():
        raise SystemExit("the resumed study failed")
    resumed = RunFolder(folder / "run").records()[-1].started - started
    print(f"resumed: the next trial trains after {resumed:.1f} s; Ray's start is {ray_start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args().trials)
