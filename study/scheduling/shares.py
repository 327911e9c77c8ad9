"""How much of a node one trial gets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reports.wording import counted
from study.spec.sections import Resources

MOST_TRIALS_PER_GPU = 4
MOST_THREADS = 4
# Small models gain little from threads, so a trial gets several only on a node so large that it
# still runs this many trials at once.
TRIALS_PER_NODE = 16


class Node(NamedTuple):
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Share:
    cpus: float
    gpus: float
    threads: int

    def __str__(self) -> str:
        cpus = counted(self.cpus, "CPU")
        return f"{cpus} and {self.gpus:g} GPU" if self.gpus else cpus

    def slots(self, nodes: Sequence[Node]) -> int:
        return sum(map(self._slots_on, nodes))

    def _slots_on(self, node: Node) -> int:
        by_cpu = _times(self.cpus, node.cpus)
        return min(by_cpu, int(node.gpus) * _times(self.gpus, 1)) if self.gpus else by_cpu

    def doubled(self, times: int, nodes: Sequence[Node]) -> "Share":
        """Doubles up to a whole GPU or node. More threads would change results, so they stay."""
        if self.gpus:
            return replace(self, gpus=min(1, self.gpus * 2**times))
        most = max(self.cpus, *(node.cpus for node in nodes), 0)
        return replace(self, cpus=min(most, self.cpus * 2**times))

    def weight(self, usual: "Share") -> float:
        """How many slots of the usual share this one takes."""
        return self.gpus / usual.gpus if self.gpus else self.cpus / usual.cpus


def choose_share(
    resources: Resources, nodes: Sequence[Node], trials: int, fit_on_gpu: Callable[[], int]
) -> Share:
    """`fit_on_gpu` returns how many trials fit a card's memory. It is slow to call."""
    cpus, gpus = resources.cpus_per_trial, resources.gpus_per_trial
    with_gpus = [node for node in nodes if node.gpus and node.cpus]
    if gpus == 0 or (gpus is None and not with_gpus):
        smallest = min((node.cpus for node in nodes if node.cpus), default=1)
        cpus = cpus or max(1, min(MOST_THREADS, smallest // TRIALS_PER_NODE))
        return Share(cpus, 0, math.ceil(cpus))

    cpus_per_gpu = min((node.cpus / node.gpus for node in with_gpus), default=1)
    if gpus is None:
        # With few trials left, each has a card to itself.
        needed = math.ceil(trials / sum(node.gpus for node in with_gpus))
        packed = min(MOST_TRIALS_PER_GPU, _times(cpus or 1, cpus_per_gpu), needed)
        gpus = _rounded_down(1 / max(1, min(packed, fit_on_gpu()) if packed > 1 else 1))
    # With fewer cores than trials, they share cores, so that no GPU is left idle.
    cpus = cpus or _rounded_down(min(1, cpus_per_gpu / _times(gpus, 1)))
    return Share(cpus, gpus, math.ceil(cpus))


def _times(part: float, whole: float) -> int:
    return int(whole / part + 1e-9)


def _rounded_down(amount: float) -> float:
    """Ray counts resources in ten-thousandths."""
    return max(1, math.floor(amount * 10_000)) / 10_000
