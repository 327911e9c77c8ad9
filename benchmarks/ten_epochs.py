"""Times the command `study.train`, from start to exit, beside the plain DCAP's steps alone.

    python -m benchmarks.ten_epochs --data ml-1m

The command starts with empty caches, so it also encodes the data and compiles the kernels. The
plain model takes its steps while the command runs, so that both run under the same load.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.timing import MarkdownTable, describe_machine, timed
from benchmarks.workloads import BATCH, PAPER_DCAP, PAPER_TRAINING, Steps, Workload
from data.options import MovieLensOptions
from data.prepare import prepare
from models.fast.allocator import keep_freed_memory
from study.training.learners.network import steps_per_epoch

EPOCHS = 10
TARGETS = {16: 2.3, 64: 1.5}  # by embedding size
_STEPS_IN_A_TURN = 5


def study_file(size: int) -> str:
    return json.dumps(
        {
            "data": {"kind": "movielens"},
            "models": {"dcap": PAPER_DCAP | {"embedding_size": size}},
            "training": PAPER_TRAINING | {"max_epochs": EPOCHS, "patience": EPOCHS},
            "confirm": {"seeds": 1},
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="MovieLens-1M's folder or zip")
    path = parser.parse_args().data
    torch.set_num_threads(1)
    keep_freed_memory()  # the plain model gains from it too
    dataset = prepare(MovieLensOptions(path=path))
    steps = EPOCHS * steps_per_epoch(len(dataset.train), BATCH)

    print(describe_machine(), f"{steps:,} steps, CPU seconds\n", sep=", ")
    table = MarkdownTable(
        "ten epochs", "plain steps", "steps timed", "study.train", "speed-up", "target"
    )
    for size, target in TARGETS.items():
        workload = Workload([field.size for field in dataset.fields], {"embedding_size": size})
        ours, turns = race(study_file(size), path, workload.plain("cpu"))
        taken = len(turns) * _STEPS_IN_A_TURN
        plain = steps * sum(turns) / taken
        figures = (f"{plain:.0f}", f"{taken}", f"{ours:.0f}", f"{plain / ours:.1f}×", f"{target}×")
        table.row(f"size {size}", *figures)


def race(study: str, data: str, plain: Steps) -> tuple[float, list[float]]:
    """The CPU seconds of the command and its children, and of each of the plain model's turns."""
    plain(2)
    before, turns = _seconds_of_children(), []
    with tempfile.TemporaryDirectory() as folder:
        (space := Path(folder, "study.yaml")).write_text(study)
        flags = ["--space", str(space), "--data", data, "--out", f"{folder}/run"]
        empty = dict.fromkeys(["XDG_CACHE_HOME", "DCAP_STUDY_CACHE"], f"{folder}/cache")
        environment = {**os.environ, **empty, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-m", "study.train", *flags]
        with Path(folder, "log").open("w+") as log:
            with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
                while process.poll() is None:
                    turns.append(timed(partial(plain, _STEPS_IN_A_TURN), "cpu"))
            if process.returncode:
                log.seek(0)
                sys.exit(f"study.train failed:\n{log.read()}")
    return _seconds_of_children() - before, turns


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
