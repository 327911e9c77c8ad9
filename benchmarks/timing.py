"""Times pieces of work in turns, so that changes in the machine's speed affect them equally."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch


def interleaved(works: Sequence[Callable[[], object]], rounds: int, device: str) -> list[float]:
    """Each work's median time in seconds, after a round that warms it up."""
    times = [[timed(work, device) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def timed(work: Callable[[], object], device: str) -> float:
    started = _now(device)
    work()
    return _now(device) - started


def _now(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize()
    # One thread's CPU time leaves out the waits for other processes.
    alone = device == "cpu" and torch.get_num_threads() == 1
    return time.process_time() if alone else time.perf_counter()


def describe_machine(device: str = "cpu") -> str:
    if device != "cpu":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    vectors, threads = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()
    return f"{processor} ({vectors}), threads: {threads}, torch {torch.__version__}"


class MarkdownTable:
    """Prints Markdown a row at a time, since a row may take a minute to measure."""

    def __init__(self, *headings: str) -> None:
        self._widths = [len(heading) for heading in headings]
        self.row(*headings)
        self.row(*("-" * width for width in self._widths))

    def row(self, name: str, *figures: str) -> None:
        first, *others = self._widths
        cells = (each.rjust(width) for each, width in zip(figures, others, strict=True))
        print(f"| {' | '.join([name.ljust(first), *cells])} |", flush=True)
