"""The most memory that some training steps need, measured in a process of their own."""

import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.workloads import Steps

_STEPS = 6  # the peak settles once the optimizer's state exists and freed blocks are reused


def peak_bytes(start: Callable[[], Steps], device: str = "cpu") -> int:
    """On the CPU, the whole process's peak resident size, Python and torch included (Linux)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_train, start, device).result()


def _train(start: Callable[[], Steps], device: str) -> int:
    torch.set_num_threads(1)
    start()(_STEPS)
    if device != "cpu":
        return torch.cuda.max_memory_allocated()
    return resident_peak(os.getpid())


def resident_peak(pid: int) -> int:
    """Unlike this figure, getrusage's would start from the parent's peak."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kilobytes)
