"""A MovieLens search beside a textbook script: the time to the same validation AUC.

    tests/loopback-only python -m benchmarks.whole_study --data ml-100k

Both run the same number of trials, in turns. A seed's target is the lower of their two best AUCs,
and the clock runs from the command's start, with an empty cache, to the end of the first trial that
reaches it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from study.store.folder import RunFolder

Ending = tuple[float, float]  # seconds since the start, and the trial's best AUC


# The textbook script's search. Training and ASHA keep their defaults, which are its values.
STUDY = """
data: {kind: movielens}
models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}
    embedding_size: [16, 32, 64]
    product: [inner, outer, kernel]
"""


def run(module: str, words: list, scratch: str) -> tuple[float, str]:
    started = time.time()
    cold = os.environ | {"XDG_CACHE_HOME": scratch, "DCAP_STUDY_CACHE": scratch}
    command = [sys.executable, "-m", module, *map(str, words)]
    ran = subprocess.run(command, env=cold, capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(ran.stderr)
    return started, ran.stdout


def ours(data: str, trials: int, seed: int) -> list[Ending]:
    settings = [f"search.trials={trials}", f"search.seed={seed}", "confirm.seeds=0"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, space = Path(scratch, "run"), Path(scratch, "space.yaml")
        space.write_text(STUDY)
        flags = ["--space", space, "--data", data, "--out", folder]
        started, _ = run("study.run", [*flags, *(f"--set={each}" for each in settings)], scratch)
        return [(r.finished - started, r.best.auc) for r in RunFolder(folder).records() if r.best]


def textbook(data: str, trials: int, seed: int) -> list[Ending]:
    with tempfile.TemporaryDirectory() as scratch:
        started, printed = run("benchmarks.textbook_study", [data, trials, seed], scratch)
    lines = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    return [(line["finished"] - started, line["auc"]) for line in lines]


def main(data: str, trials: int, seeds: int) -> None:
    to_target, to_end = [0.0, 0.0], [0.0, 0.0]
    for seed in range(seeds):
        sides = [side(data, trials, seed) for side in (textbook, ours)]
        target = min(max(auc for _, auc in endings) for endings in sides)
        for index, (name, endings) in enumerate(zip(("textbook", "ours"), sides, strict=True)):
            reached = min(seconds for seconds, auc in endings if auc >= target)
            last, best = map(max, zip(*endings, strict=True))
            to_target[index] += reached
            to_end[index] += last
            print(
                f"seed {seed}, {name}: AUC {target:.4f} after {reached:.0f} s; "
                f"{len(endings)} trials in {last:.0f} s, the best {best:.4f}",
                flush=True,
            )
    print(f"to the same AUC: {to_target[0] / to_target[1]:.1f}×")
    print(f"to the last trial: {to_end[0] / to_end[1]:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=3)
    main(**vars(parser.parse_args()))
