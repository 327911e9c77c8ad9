"""Follows how many trials the cluster has room for, as nodes come and go."""

import math
import time
from collections.abc import Mapping

import ray

from study.errors import InputError
from study.scheduling.driver import Driver
from study.scheduling.ray_internals import autoscaler_groups
from study.scheduling.shares import Node, Share, choose_share

REFRESH_SECONDS = 2
# Nodes that were started by hand together with their head take a moment to join it.
JOIN_SECONDS = 12
_MOST_NODES = 1000  # KubeRay writes "no limit" as -1, or as the largest integer
_UNKNOWN = Node(0, 0)


def _present_nodes() -> list[Node]:
    return [_node(each["Resources"]) for each in ray.nodes() if each["Alive"]]


def _possible_nodes() -> list[Node]:
    """The cluster at its largest. Without an autoscaler, the list is empty."""
    return [
        _node(resources)
        for resources, most in autoscaler_groups()
        for _ in range(most if 0 <= most < _MOST_NODES else _MOST_NODES)
    ]


def _node(resources: Mapping[str, float]) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))


class Placement:
    def __init__(self, driver: Driver, is_local: bool) -> None:
        self._driver, self._is_local = driver, is_local
        self._resources = driver.plan.spec.settings.resources
        self._present: list[Node] = []
        self._possible: list[Node] = []
        self._refreshed = -math.inf
        self._patience_ends = time.monotonic() + (0 if is_local else JOIN_SECONDS)
        self._announced: tuple[int, Share] | None = None
        self._is_settled = self._has_gpus = False
        self.share = Share(1, 0, 1)
        self.wanted = 1  # asking for more trials than fit now makes an autoscaler add nodes
        self.refresh()

    def larger(self, doublings: int) -> Share:
        return self.share.doubled(doublings, self._present + self._possible)

    def refresh(self) -> None:
        if time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        self._present = _present_nodes()
        self._possible = [] if self._is_local else _possible_nodes()
        # GPU workers may join a head that has none, long after the study has started on it.
        gpus_have_come = not self._has_gpus and any(node.gpus for node in self._present)
        if gpus_have_come or not self._is_settled:
            self._choose_share()
        limit = self._resources.max_concurrent or math.inf
        slots = int(min(limit, self.share.slots(self._present)))
        most = int(min(limit, self.share.slots(self._possible)))
        self._driver.clock.slots = max(slots, 1)
        self.wanted = max(1, slots, min(most, max(4, 2 * slots)))
        self._announce(slots)
        self._refreshed = time.monotonic()

    def _choose_share(self) -> None:
        nodes = self._present + self._possible
        left = self._driver.plan.trials_left()
        self.share = choose_share(self._resources, nodes, left, self._fit_on_gpu)
        self._is_settled = self.share.slots(nodes) > 0
        self._has_gpus = any(node.gpus for node in self._present)
        # A launcher file for one's own machines counts them, but doesn't say what they have.
        may_grow = _UNKNOWN in self._possible and len(self._present) < len(self._possible)
        if not (self._is_settled or may_grow or time.monotonic() < self._patience_ends):
            cpus, gpus = (max(amounts) for amounts in zip(*nodes, strict=True))
            raise InputError(
                f"each trial asks for {self.share}, which no node can give: the most that one has "
                f"are {cpus:g} CPUs and {gpus:g} GPUs. Change `resources`, or add such a node."
            )

    def _fit_on_gpu(self) -> int:
        from study.training.memory import trials_per_card

        return trials_per_card(self._driver.plan.spec, self._driver.dataset)

    def _announce(self, slots: int) -> None:
        if (slots, self.share) == self._announced:
            return
        self._announced = slots, self.share
        if slots:
            self._driver.console.note(f"Running {slots} at a time, each trial with {self.share}.")
        else:
            self._driver.console.note(f"Waiting for a node with {self.share} to join the cluster.")
