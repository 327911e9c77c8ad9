"""A small study under Ray with several trials on each GPU, which ends with Ctrl-C."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil
import torch

from benchmarks.scratch_cluster import kill_tree, wait_for
from study.commands.shell import INTERRUPTED
from study.store.folder import RunFolder

PER_GPU = 2
BALLAST_BYTES = {"cuda": 2**28, "cpu": 2**23}  # what each trial holds; far more than its data
STUDY_SECONDS = 200
ENDING_SECONDS = 30


@dataclass(frozen=True)
class Sighting:
    """One trial, from its record and from what its model saw."""

    process: int
    given: str  # Ray's number for the GPU
    started: float
    finished: float
    after_pruning: bool  # whether the worker's trial before this one was pruned
    device: str
    gpu: str  # the UUID
    held: int  # bytes, before the trial had built its model


def check_placement(device: str, gpus: int, folder: Path) -> list[str]:
    (notes := folder / "notes").mkdir()
    ballast, run, log = BALLAST_BYTES[device], RunFolder(folder / "run"), folder / "driver.log"
    (space := folder / "study.yaml").write_text(json.dumps(_study(notes, ballast, gpus)))
    command = [sys.executable, "-m", "study.run", "--space", space, "--out", run.path]
    used_before = _used_on_gpus()
    with log.open("w") as output:
        driver = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)

    def has_seen_enough() -> bool:
        time.sleep(1)
        records = run.records()
        if driver.poll() is not None or any(each.state == "failed" for each in records):
            return True
        return not placement_problems(_sightings(records, notes), device, gpus, ballast)

    try:
        with suppress(TimeoutError):
            wait_for(has_seen_enough, "trials on every GPU", STUDY_SECONDS)
        if driver.poll() is not None:
            return [f"The study ended by itself:\n{log.read_text()}"]
        processes = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
        status = driver.wait(2 * ENDING_SECONDS)
        problems = leftover_problems(processes, used_before + ballast // 2)
    finally:
        if driver.poll() is None:
            kill_tree(driver.pid)
    if status != INTERRUPTED:
        problems.append(f"Ctrl-C ended the study with status {status}:\n{log.read_text()}")
    records = run.records()
    problems += sorted({f"A trial failed: {r.error}" for r in records if r.state == "failed"})
    return problems + placement_problems(_sightings(records, notes), device, gpus, ballast)


def _study(notes: Path, ballast: int, gpus: int) -> dict:
    witness = {
        "model": f"{Path(__file__).with_name('witness.py')}:Witness",
        "notes": str(notes),
        "ballast_bytes": ballast,
        "workers": PER_GPU * gpus,
    }
    rate = {"min": 1e-4, "max": 0.1, "log": True}
    asha = {"grace_epochs": 1, "reduction_factor": 2}
    return {
        "data": {"kind": "synthetic", "rows": 3000},
        "models": {"witness": witness},
        "training": {"learning_rate": rate, "batch_size": 256, "max_epochs": 3},
        "search": {"trials": 10_000, "stop_early": False, "asha": asha},
        "resources": {"gpus_per_trial": 1 / PER_GPU},
    }


def _sightings(records: list, notes: Path) -> list[Sighting]:
    found, last_state = [], {}
    for record in sorted(records, key=lambda each: each.started):
        named = re.search(r"process (\d+), GPU (.+)", record.worker)
        if not named or not (own := notes / named[1]).exists():
            continue
        was_pruned, last_state[own] = last_state.get(own) == "pruned", record.state
        span = record.started, record.finished
        for seen in map(json.loads, own.read_text().split("\n")[:-1]):  # whole lines only
            if record.started <= seen.pop("time") <= record.finished:
                found.append(Sighting(int(named[1]), named[2], *span, was_pruned, **seen))
                break
    return found


def placement_problems(seen: list[Sighting], device: str, gpus: int, ballast: int) -> list[str]:
    by_gpu = defaultdict(list)
    for each in sorted(seen, key=lambda each: each.started):
        by_gpu[each.gpu].append(each)
    problems = []
    if astray := sum(each.device != device for each in seen):
        problems.append(f"{astray} of {len(seen)} trials did not train on {device}.")
    if len(by_gpu) != gpus:
        problems.append(f"Trials used {len(by_gpu)} of {gpus} GPUs.")
    pairs = {(each.given, each.gpu) for each in seen}
    if not len(pairs) == len(by_gpu) == len({each.given for each in seen}):
        problems.append(f"Ray's numbers don't match the GPUs that trials used: {sorted(pairs)}.")
    for gpu, own in by_gpu.items():
        if not any(a.process != b.process and b.started < a.finished for a, b in pairwise(own)):
            problems.append(f"No two trials ran at once on GPU {gpu}.")
        if not (held := [each.held for each in own if each.after_pruning]):
            problems.append(f"No trial followed a pruned one on GPU {gpu}.")
        elif max(held) > ballast / 2:
            problems.append(f"A pruned trial left {max(held) >> 20} MiB on GPU {gpu}.")
    return problems


def leftover_problems(processes: list[psutil.Process], most_bytes: int) -> list[str]:
    """Gives the study's processes some time to end, and its memory to be freed."""

    def problems() -> list[str]:
        found = [f"Process {each.pid} outlived Ctrl-C." for each in processes if _is_alive(each)]
        if (used := _used_on_gpus()) > most_bytes:
            found.append(
                f"After Ctrl-C the GPUs hold {used >> 20} MiB, which is more than before the "
                "study. If another program has taken that, run this again."
            )
        return found

    with suppress(TimeoutError):
        wait_for(lambda: not problems(), "the study's end", ENDING_SECONDS)
    return problems()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _used_on_gpus() -> int:
    """By all processes."""
    counts = map(torch.cuda.mem_get_info, range(torch.cuda.device_count()))
    return sum(total - free for free, total in counts)
