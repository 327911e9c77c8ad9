"""Live searches, ours and the textbook script's, beside what `benchmarks.replay` makes of them.

    tests/loopback-only python -m benchmarks.whole_study --data ml-100k

Each starts with empty caches, and has both cores to itself. The replay's time is that of the live
run's own trials and epochs, so it checks the replay's clock. The replay's AUC is the range of
90% of replayed searches, since a live search trains on its own seed and not on the recorded one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import replay
from benchmarks.record_curves import ARCHITECTURE
from benchmarks.timing import MarkdownTable
from study.store.folder import RunFolder

REPLAYS = 100


def run(module: str, words: list, scratch: str) -> tuple[float, str]:
    started = time.time()
    cold = os.environ | {"XDG_CACHE_HOME": scratch, "DCAP_STUDY_CACHE": scratch}
    command = [sys.executable, "-m", module, *map(str, words)]
    ran = subprocess.run(command, env=cold, capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(ran.stderr)
    return started, ran.stdout


def ours(data: str, trials: int, seed: int) -> tuple[float, list[dict]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, space = Path(scratch, "run"), Path(scratch, "space.yaml")
        space.write_text(json.dumps(ARCHITECTURE.study))
        settings = replay.settings(seed, trials).items()
        flags = ["--space", space, "--data", data, "--out", folder]
        started, _ = run("study.run", [*flags, *(f"--set={k}={v}" for k, v in settings)], scratch)
        return started, [
            {"params": each.params, "epochs": int(each.epochs), "auc": each.best.auc}
            | {"started": each.finished - each.seconds, "finished": each.finished}
            for each in RunFolder(folder).records()
        ]


def textbook(data: str, trials: int, seed: int) -> tuple[float, list[dict]]:
    with tempfile.TemporaryDirectory() as scratch:
        started, printed = run("benchmarks.textbook_study", [data, trials, seed], scratch)
    return started, [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def replayed_seconds(side: str, trials: list[dict], recording: replay.Recording) -> float:
    epoch = {key: line["epoch_seconds"][side] for key, line in recording.lines.items()}
    start_up, between = replay.OVERHEADS[side]
    free = [start_up] * replay.WORKERS
    for trial in trials:
        free[free.index(min(free))] += (
            trial["epochs"] * epoch[recording.key(trial["params"])] + between
        )
    return max(free) - between


def main(data: str, trials: int, seeds: int) -> None:
    recording = replay.Recording(ARCHITECTURE.lines(), seed=0)
    table = MarkdownTable(
        "search".ljust(16),
        *("trials", "start-up s", "s between trials", "s to its end", "in the replay"),
        *("best AUC", "in the replay".ljust(16)),
    )
    for side, live, search in (
        ("ours", ours, lambda seed: replay.OurSearch(ARCHITECTURE, seed, trials)),
        ("textbook", textbook, lambda seed: replay.TextbookSearch(ARCHITECTURE, seed, trials)),
    ):
        bests = [replay.best(replay.replay(search(seed), recording)) for seed in range(REPLAYS)]
        for seed in range(seeds):
            began, ran = live(data, trials, seed)
            ran.sort(key=lambda each: each["started"])
            starts, ends = [each["started"] for each in ran], sorted(t["finished"] for t in ran)
            table.row(
                f"{side}, seed {seed}",
                str(len(ran)),
                f"{starts[0] - began:.1f}",
                f"{median(np.subtract(starts[replay.WORKERS :], ends[: -replay.WORKERS])):.1f}",
                f"{ends[-1] - began:.0f}",
                f"{replayed_seconds(side, ran, recording):.0f}",
                f"{max(each['auc'] for each in ran):.4f}",
                "{:.4f} to {:.4f}".format(*np.quantile(bests, [0.05, 0.95])),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
