"""How many rows a GPU trains on in a second, as more trials share it.

python -m benchmarks.sharing [--size 16] [--seconds 2]
"""

import argparse
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from threading import BrokenBarrierError

import torch

from benchmarks.timing import MarkdownTable, describe_machine
from benchmarks.workloads import BATCH, MOVIELENS, Workload
from study.training.gpus import find_gpus

TRIALS = (1, 2, 4, 8)
SIZE, SECONDS = 16, 2.0
_STEPS = {"cuda": 50, "cpu": 1}  # between two looks at the clock, each of which waits for the GPU


def rates(
    device: str, size: int, seconds: float, rounds: Sequence[int], barrier, rank: int
) -> list[float]:
    """This process's rows per second in each round. It sits out the rounds that don't need it."""
    torch.set_num_threads(1)
    try:
        train = Workload(MOVIELENS, {"embedding_size": size}).ours(device)
        train(_STEPS[device])
    except Exception:
        barrier.abort()  # or the others would wait for this one
        raise
    measured = []
    for trials in rounds:
        barrier.wait(timeout=300)
        started, steps = time.perf_counter(), 0
        while rank < trials and (not steps or time.perf_counter() - started < seconds):
            train(_STEPS[device])
            steps += _STEPS[device]
        measured.append(steps and steps * BATCH / (time.perf_counter() - started))
    return measured


def print_rates(device: str, size: int = SIZE, seconds: float = SECONDS) -> None:
    context, processes = multiprocessing.get_context("spawn"), max(TRIALS)
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        each_process = partial(rates, device, size, seconds, TRIALS, manager.Barrier(processes))
        running = [pool.submit(each_process, rank) for rank in range(processes)]
        errors = [error for each in running if (error := each.exception())]
    if errors:
        raise max(errors, key=lambda error: not isinstance(error, BrokenBarrierError))
    totals = [sum(each) for each in zip(*(each.result() for each in running), strict=True)]
    print(f"{describe_machine(device)}, size {size}\n")
    table = MarkdownTable("trials", "million rows a second", "beside one trial")
    for trials, total in zip(TRIALS, totals, strict=True):
        table.row(str(trials), f"{total / 1e6:.2f}", f"{total / totals[0]:.2f}×")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=SIZE)
    parser.add_argument("--seconds", type=float, default=SECONDS)
    arguments = parser.parse_args()
    if problem := find_gpus(1).problem:
        parser.error(problem)
    print_rates("cuda", **vars(arguments))
