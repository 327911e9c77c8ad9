"""How much of a node one trial gets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reports.wording.phrases import counted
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
    displaced: float = 0  # trials that it keeps off its node, to have their host memory

    def __str__(self) -> str:
        cpus = counted(self.cpus, "CPU")
        return f"{cpus} and {self.gpus:g} GPU" if self.gpus else cpus

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def slots(self, nodes: Sequence[Node]) -> int:
        return sum(map(self._slots_on, nodes))

    def _slots_on(self, node: Node) -> int:
        by_cpu = _times(self.cpus, node.cpus)
        return min(by_cpu, int(node.gpus) * _times(self.gpus, 1)) if self.gpus else by_cpu

    def doubled(self, on_gpu: int, on_host: int, nodes: Sequence[Node]) -> "Share":
        """Doubles the share of a GPU and of a node, up to a whole one. More threads would change
        results, so they stay."""
        larger = replace(self, gpus=min(1, self.gpus * 2**on_gpu))
        node = max(filter(self._slots_on, nodes), default=None)
        if not on_host or node is None:
            return larger
        slots = self._slots_on(node)
        displaced = min(2**on_host, slots) - 1
        # Where GPUs are the limit, a trial displaces none until it holds the idle cores too.
        idle = node.cpus - slots * self.cpus if self.gpus else 0
        cpus = _rounded_down(idle + (1 + displaced) * self.cpus) if displaced else self.cpus
        return replace(larger, cpus=cpus, displaced=displaced)

    def weight(self, usual: "Share") -> float:
        """How many slots of the usual share this one takes."""
        if self.gpus and usual.gpus:
            return max(self.gpus / usual.gpus, self.displaced and 1 + self.displaced)
        return self.cpus / usual.cpus


def choose_share(
    resources: Resources, nodes: Sequence[Node], trials: int, fit_on_gpu: Callable[[], int]
) -> Share:
    """`fit_on_gpu` returns how many trials fit a GPU's memory. It is slow to call."""
    cpus, gpus = resources.cpus_per_trial, resources.gpus_per_trial
    with_gpus = [node for node in nodes if node.gpus and node.cpus]
    if gpus == 0 or (gpus is None and not with_gpus):
        smallest = min((node.cpus for node in nodes if node.cpus), default=1)
        cpus = cpus or max(1, min(MOST_THREADS, smallest // TRIALS_PER_NODE))
        return Share(cpus, 0, math.ceil(cpus))

    cpus_per_gpu = min((node.cpus / node.gpus for node in with_gpus), default=1)
    if gpus is None:
        # Ray fills one GPU before the next, so only a large share spreads a few trials.
        needed = math.ceil(_at_once(resources, trials) / sum(node.gpus for node in with_gpus))
        packed = min(MOST_TRIALS_PER_GPU, _times(cpus or 1, cpus_per_gpu), needed)
        gpus = _rounded_down(1 / max(1, min(packed, fit_on_gpu()) if packed > 1 else 1))
    # With fewer cores than trials, they share cores, so that no GPU is left idle.
    cpus = cpus or _rounded_down(min(1, cpus_per_gpu / _times(gpus, 1)))
    return Share(cpus, gpus, math.ceil(cpus))


def spare_gpus(resources: Resources, share: Share, nodes: Sequence[Node], trials: int) -> int:
    """How many trials should get a whole GPU, so that the rest leave none idle: of six trials on
    four GPUs, two. A share that the study file sets is never enlarged."""
    if resources.gpus_per_trial is not None or not 0 < share.gpus < 1:
        return 0
    unused = share.slots(nodes) - _at_once(resources, trials)
    return max(0, unused // (_times(share.gpus, 1) - 1))


def _at_once(resources: Resources, trials: int) -> int:
    return min(trials, resources.max_concurrent or trials)


def _times(part: float, whole: float) -> int:
    return int(whole / part + 1e-9)


def _rounded_down(amount: float) -> float:
    """Ray counts resources in ten-thousandths."""
    return max(1, math.floor(amount * 10_000 + 1e-6)) / 10_000
