"""What is known of a worker that could not report its own failure, in words fit for a record."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import ray
from ray.exceptions import OutOfMemoryError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.training.failures import without_folders

FETCH_SECONDS = 20
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# Records are passed around, so they name no host and none of its other processes.
_PRIVATE = re.compile(
    r"^Failure # .*\n|^\t\w+: .*\n| ?\((pid|IP|ip)[=:][^\n]*?\)(?=$|[ ,])"
    r"|\b\d{1,3}(\.\d{1,3}){3}\b|Top \d+ memory users(?s:.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Crash:
    report: str
    out_of_memory: bool  # Ray killed the worker, because its node was running out of host memory

    @classmethod
    def of(cls, error: str) -> Self:
        """`error` is the text of Ray's exception."""
        report = without_folders(_PRIVATE.sub("", _COLOURS.sub("", error))).strip()
        return cls(report, report.startswith(OutOfMemoryError.__name__))

    @property
    def cause(self) -> str:
        return self.report.splitlines()[-1].strip()


def last_stack(node: str, path: Path) -> str:
    """Fetches the stack that a worker wrote at a fatal signal. A killed worker leaves none."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    task = ray.remote(_read).options(num_cpus=0, scheduling_strategy=there)
    try:
        return without_folders(ray.get(task.remote(path), timeout=FETCH_SECONDS))
    except RayError:  # the node has gone too
        return ""


def _read(path: Path) -> str:
    return path.read_text(errors="replace").partition("\nExtension modules:")[0]
