"""Follows how many trials the cluster has room for, with which share, and asks for more nodes."""

import math
import time
from collections.abc import Collection
from functools import cache

from models import catalogue
from reports.wording.phrases import counted
from study.errors import InputError
from study.scheduling.demand import Demand
from study.scheduling.inspection import LIBRARIES
from study.scheduling.nodes import Nodes
from study.scheduling.ray_internals import AutoscalerAnswer
from study.scheduling.shares import Share, choose_share, spare_cards
from study.spec.sections import Resources
from study.stages.driver import Driver
from study.store.records import Unfinished

REFRESH_SECONDS = 2
# An autoscaler takes some rounds to notice a demand, and the machines that it has yet to set up.
REFUSAL_SECONDS = 12
# A failed trial waits this long for a node that is on its way. A pod may stay pending for ever.
JOIN_SECONDS = 300
FIRST_DEMAND = 4  # trials to ask room for on an empty cluster; after that, as many again as fit


class Placement:
    def __init__(self, driver: Driver, demand: Demand, is_local: bool) -> None:
        self._driver, self._demand, self._is_local = driver, demand, is_local
        spaces = driver.plan.spec.spaces.values()
        extras = {name for space in spaces for name in catalogue.extra_libraries(space.name)}
        self.nodes = Nodes([*LIBRARIES, *sorted(extras)], is_local, driver.plan.spec.wants_gpus)
        self.share = Share(1, 0, 1)
        self.slots = 0  # for trials of that share, whatever `limit` says
        self.most_slots = 0  # so far
        self.limit = self._resources.max_concurrent or math.inf
        self.spare_cards = 0  # trials that can have a whole card without displacing another
        self._fit_on_card = cache(self._trials_per_card)
        self._said_of_cards: set[str] = set()
        self._autoscaler = AutoscalerAnswer()
        self._has_begun = False
        self._refreshed = -math.inf
        self._refused_since = self._growing_since = math.inf
        self._announced = ""

    @property
    def _resources(self) -> Resources:
        """If torch can use none of the GPUs, trials take CPUs, and no GPU is asked for."""
        asked, nodes = self._driver.plan.spec.settings.resources, self.nodes
        in_vain = nodes.with_useless_gpus and not any(each.gpus for each in nodes.usable.values())
        on_cpus = in_vain or not self._driver.plan.spec.wants_gpus
        return asked.model_copy(update={"gpus_per_trial": 0}) if on_cpus else asked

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
        self._describe_cards()
        usable, left = list(self.nodes.usable.values()), self._driver.plan.trials_left()
        self.share = choose_share(self._resources, usable, left, self._fit_on_gpu)
        self.slots = self.share.slots(usable)
        self.most_slots = max(self.most_slots, self.slots)
        self.spare_cards = spare_cards(self._resources, self.share, usable, left)
        self._driver.clock.slots = max(1, int(min(self.limit, self.slots)))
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
            self._driver.console.warn(f"{self.nodes.name(node)} gets no more trials: {why}")
            self._refreshed = -math.inf

    def _reject(self, failed: dict[str, str]) -> None:
        """A node that joins with other software does not end a study that has other nodes."""
        for node, why in failed.items():
            problem = f"{self.nodes.name(node)} cannot run trials: {why}"
            if not (self._has_begun and self.nodes.expected):
                raise InputError(f"{problem}. Every node needs the driver's Python and libraries.")
            self._driver.console.warn(f"{problem}. The study goes on without it.")

    def _ask_for_nodes(self, left: int) -> None:
        plan, expected = self._driver.plan, list(self.nodes.expected.values())
        share = choose_share(self._resources, expected, left, self._fit_on_gpu)
        slots = share.slots(expected)
        lacking = min(self.limit, left) - max(slots, len(plan.ledger.running))
        count = int(min(lacking, max(FIRST_DEMAND, slots))) if plan.has_work() else 0
        bundles = [share.bundle] * count
        if self._resources.gpus_per_trial is None and not any(node.gpus for node in expected):
            bundles.append({"GPU": 1})  # if there is one to be had, the study moves to GPUs
        self._demand.state(bundles, self.nodes.present)
        self._autoscaler = self._demand.answer()
        is_growing = self._autoscaler.starting or len(expected) > len(self.nodes.usable)
        self._growing_since = min(self._growing_since, time.monotonic()) if is_growing else math.inf

    def _describe_cards(self) -> None:
        """Each finding is told once, for the first node that has it."""
        for node, cards in self.nodes.cards.items():
            if cards.choice not in self._said_of_cards:
                self._said_of_cards.add(cards.choice)
                name = self.nodes.name(node)
                self._driver.console.note(f"On {name}, networks can train on {cards.choice}.")

    def _fit_on_gpu(self) -> int:
        return self._fit_on_card(self.nodes.least_card_memory())

    def _trials_per_card(self, card_bytes: int | None) -> int:
        from study.training.memory import trials_per_card

        return trials_per_card(self._driver.plan.spec, self._driver.dataset, card_bytes)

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
            news = f"Running {self._driver.clock.slots} at a time, each trial with {self.share}."
        else:
            news = f"Waiting for a node with {self.share}: {self._reason_to_wait()}."
        if news != self._announced:
            self._announced = news
            self._driver.console.note(news)

    def _reason_to_wait(self) -> str:
        if self.nodes.expected.keys() - self.nodes.usable.keys():
            return "the libraries of new nodes are being checked"
        if self._autoscaler.starting:
            return f"the autoscaler is starting {counted(self._autoscaler.starting, 'node')}"
        if self._autoscaler.failure:
            return f"the autoscaler could not start one ({self._autoscaler.failure})"
        return f"Ray has been asked for one, and so far {self._largest()}"
