"""How many rows a GPU trains on in a second, as more trials share it.

python -m benchmarks.sharing [--size 16] [--seconds 2]
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from benchmarks.timing import MarkdownTable, describe_machine
from benchmarks.workloads import BATCH, MOVIELENS, Workload

TRIALS = (1, 2, 4, 8)
_STEPS = 50


def rates(size: int, seconds: float, barrier, rank: int) -> list[float]:
    """This process's rows per second in each round. It sits out the rounds that don't need it."""
    torch.set_num_threads(1)
    train = Workload(MOVIELENS, {"embedding_size": size}).ours("cuda")
    train(_STEPS)
    measured = []
    for trials in TRIALS:
        barrier.wait(timeout=120)
        started, steps = time.perf_counter(), 0
        while rank < trials and time.perf_counter() - started < seconds:
            train(_STEPS)
            steps += _STEPS
        measured.append(steps * BATCH / (time.perf_counter() - started))
    return measured


def main(size: int, seconds: float) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(max(TRIALS), context) as pool:
        each_process = partial(rates, size, seconds, manager.Barrier(max(TRIALS)))
        by_process = list(pool.map(each_process, range(max(TRIALS))))
    totals = [sum(each) for each in zip(*by_process, strict=True)]
    print(f"{describe_machine('cuda')}, size {size}\n")
    table = MarkdownTable("trials", "million rows a second", "beside one trial")
    for trials, total in zip(TRIALS, totals, strict=True):
        table.row(str(trials), f"{total / 1e6:.2f}", f"{total / totals[0]:.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=2)
    main(**vars(parser.parse_args()))
