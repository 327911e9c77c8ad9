"""Follows how many trials the cluster has room for, with which share, and asks for more nodes."""

import math
import time
from collections.abc import Collection
from functools import cache
from typing import Self

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from models import catalogue
from reports.wording.phrases import counted
from study.errors import InputError
from study.scheduling.on_ray.inspection import LIBRARIES
from study.scheduling.on_ray.internals import AutoscalerAnswer, autoscaler_answer
from study.scheduling.on_ray.nodes import Nodes
from study.scheduling.on_ray.trainable import all_but
from study.scheduling.shares import Share, choose_share, spare_gpus
from study.scheduling.trials import Trials
from study.store.records import Unfinished

REFRESH_SECONDS = 2
# An autoscaler takes some rounds to notice a demand, and the machines that it has yet to set up.
REFUSAL_SECONDS = 12
# A failed trial waits this long for a node that is on its way. A pod may stay pending for ever.
JOIN_SECONDS = 300
FIRST_DEMAND = 4  # trials to ask room for on an empty cluster; after that, as many again as fit


class _Demand:
    """What the study lacks. Ray does not tell which nodes an autoscaler may start, so we ask.

    It is stated as placement groups, which end with the driver. What `request_resources` asks
    for would outlive a killed driver, and replace the requests of other jobs.
    """

    def __init__(self) -> None:
        self._stated: tuple[list[dict[str, float]], set[str]] = [], set()
        self._groups: list[PlacementGroup] = []

    def state(self, bundles: list[dict[str, float]], present: Collection[str]) -> None:
        """Asks for `bundles` on new nodes, so that they never take a trial's place."""
        if (bundles, set(present)) == self._stated:
            return
        self._stated = bundles, set(present)
        for group in self._groups:
            remove_placement_group(group)
        elsewhere = all_but(present)
        self._groups = [
            placement_group([each], bundle_label_selector=elsewhere) for each in bundles
        ]

    def answer(self) -> AutoscalerAnswer:
        """The autoscaler has refused only if it can place no trial at all."""
        trials = zip(self._groups, self._stated[0], strict=True)
        return autoscaler_answer([group for group, bundle in trials if "CPU" in bundle])


class Placement:
    def __init__(self, trials: Trials, is_local: bool) -> None:
        self._trials, self._demand, self._is_local = trials, _Demand(), is_local
        spec, asked = trials.spec, trials.spec.settings.resources
        self._resources = (
            asked if spec.wants_gpus else asked.model_copy(update={"gpus_per_trial": 0})
        )
        spaces = spec.spaces.values()
        extras = {name for space in spaces for name in catalogue.extra_libraries(space.name)}
        self.nodes = Nodes([*LIBRARIES, *sorted(extras)], is_local, spec.wants_gpus)
        self.share = Share(1, 0, 1)
        self.slots = 0  # for trials of that share, whatever `limit` says
        self.most_slots = 0  # so far
        self.limit = self._resources.max_concurrent or math.inf
        self.spare_gpus = 0  # trials that can have a whole GPU without displacing another
        self._fit_in = cache(self._trials_per_gpu)
        self._said_of_gpus: set[str] = set()
        self._autoscaler = AutoscalerAnswer()
        self._has_begun = False
        self._refreshed = -math.inf
        self._refused_since = self._growing_since = math.inf
        self._announced = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._demand.state([], [])  # the Ray of a notebook outlives the study

    @property
    def at_once(self) -> int:
        return max(1, int(min(self.limit, self.slots)))

    def can_begin(self) -> bool:
        """Whether the first trial can start. Raises if it is known that none ever can."""
        self.refresh(REFRESH_SECONDS / 4)
        self._has_begun = self.slots > 0 and self.nodes.are_inspected()
        now, expected = time.monotonic(), list(self.nodes.expected.values())
        if self._has_begun:
            self._announce()
        elif self._is_local:
            if len(expected) == len(self.nodes.usable):  # or its GPUs are still being tried
                self._refuse("Change `resources`.")
        elif self.share.slots(expected) or not self._autoscaler.has_refused:
            self._refused_since = math.inf
        elif now - self._refused_since > REFUSAL_SECONDS:
            self._refuse("The autoscaler cannot add one. Change `resources`, or its node types.")
        else:
            self._refused_since = min(self._refused_since, now)
        return self._has_begun

    def refresh(self, seconds: float = REFRESH_SECONDS) -> bool:
        """Does nothing and returns False if the last refresh was less than `seconds` ago."""
        if time.monotonic() - self._refreshed < seconds:
            return False
        self._reject(self.nodes.refresh())
        self._describe_gpus()
        usable, left = list(self.nodes.usable.values()), self._trials.left()
        self.share = choose_share(self._resources, usable, left, self._fit_on_gpu)
        self.slots = self.share.slots(usable)
        self.most_slots = max(self.most_slots, self.slots)
        self.spare_gpus = spare_gpus(self._resources, self.share, usable, left)
        self._trials.runs_at_once(self.at_once)
        if not self._is_local:
            self._ask_for_nodes(left)
        if self._has_begun or not (self.slots or self._is_local):
            self._announce()
        self._refreshed = time.monotonic()
        return True

    def share_for(self, trial: Unfinished) -> Share:
        nodes = list(self.nodes.usable.values())
        return self.share.doubled(trial.doublings, trial.host_doublings, nodes)

    def has_room_beyond(self, nodes: Collection[str], share: Share) -> bool:
        """Whether a node other than these can give the share, or is about to join."""
        others = [node for id_, node in self.nodes.usable.items() if id_ not in nodes]
        return share.slots(others) > 0 or 0 <= time.monotonic() - self._growing_since < JOIN_SECONDS

    def avoid(self, node: str, why: str) -> None:
        if node in self.nodes.usable:
            self.nodes.avoided.add(node)
            self._trials.warn(f"{self.nodes.name(node)} gets no more trials: {why}")
            self._refreshed = -math.inf

    def _reject(self, failed: dict[str, str]) -> None:
        """A node that joins late does not end a study that has other nodes of its kind."""
        for node, why in failed.items():
            problem = f"{self.nodes.name(node)} cannot run trials: {why}."
            others, was_for_gpus = self.nodes.expected.values(), node in self.nodes.gpus
            if not (self._has_begun and any(each.gpus or not was_for_gpus for each in others)):
                raise InputError(problem)
            self._trials.warn(f"{problem} The study goes on without it.")

    def _ask_for_nodes(self, left: int) -> None:
        trials, expected = self._trials, list(self.nodes.expected.values())
        share = choose_share(self._resources, expected, left, self._fit_on_gpu)
        slots = share.slots(expected)
        lacking = min(self.limit, left) - max(slots, trials.running())
        count = int(min(lacking, max(FIRST_DEMAND, slots))) if trials.has_work() else 0
        bundles = [share.bundle] * count
        if self._resources.gpus_per_trial is None and not any(node.gpus for node in expected):
            bundles.append({"GPU": 1})  # if there is one to be had, the study moves to GPUs
        self._demand.state(bundles, self.nodes.present)
        self._autoscaler = self._demand.answer()
        is_growing = self._autoscaler.starting or len(expected) > len(self.nodes.usable)
        self._growing_since = min(self._growing_since, time.monotonic()) if is_growing else math.inf

    def _describe_gpus(self) -> None:
        """Each finding is told once, for the first node that has it."""
        for node, gpus in self.nodes.gpus.items():
            if node not in self.nodes.avoided and gpus.choice not in self._said_of_gpus:
                self._said_of_gpus.add(gpus.choice)
                name = self.nodes.name(node)
                self._trials.note(f"On {name}, networks can train on {gpus.choice}.")

    def _fit_on_gpu(self) -> int:
        return self._fit_in(self.nodes.least_gpu_memory())

    def _trials_per_gpu(self, gpu_bytes: int | None) -> int:
        from study.training.memory import trials_per_gpu

        return trials_per_gpu(self._trials.spec, self._trials.dataset, gpu_bytes)

    def _refuse(self, advice: str) -> None:
        raise InputError(
            f"each trial asks for {self.share}, which no node can give: {self._largest()}. {advice}"
        )

    def _largest(self) -> str:
        if not (nodes := self.nodes.expected.values()):
            return "the cluster has no node for trials"
        cpus, gpus = (max(amounts) for amounts in zip(*nodes, strict=True))
        return f"the most that one has are {counted(cpus, 'CPU')} and {counted(gpus, 'GPU')}"

    def _announce(self) -> None:
        if self.slots:
            news = f"Running {self.at_once} at a time, each trial with {self.share}."
        else:
            news = f"Waiting for a node with {self.share}: {self._reason_to_wait()}."
        if news != self._announced:
            self._announced = news
            self._trials.note(news)

    def _reason_to_wait(self) -> str:
        if self.nodes.expected.keys() - self.nodes.usable.keys():
            return "the libraries of new nodes are being checked"
        if self._autoscaler.starting:
            return f"the autoscaler is starting {counted(self._autoscaler.starting, 'node')}"
        if self._autoscaler.failure:
            return f"the autoscaler could not start one ({self._autoscaler.failure})"
        return f"Ray has been asked for one, and so far {self._largest()}"
