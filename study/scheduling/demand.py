"""Tells Ray what the study lacks, so that an autoscaler can add nodes, and reads its answer.

Ray does not tell which kinds of node an autoscaler may start, so the only way to learn is to ask.
"""

from collections.abc import Collection
from typing import Self

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from study.scheduling.nodes import all_but
from study.scheduling.ray_internals import AutoscalerAnswer, autoscaler_answer

Bundle = dict[str, float]


class Demand:
    """It is stated as placement groups, which end with the driver. What `request_resources` asks
    for would outlive a killed driver, and replace the requests of other jobs."""

    def __init__(self) -> None:
        self._stated: tuple[list[Bundle], set[str]] = [], set()
        self._groups: list[PlacementGroup] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.state([], [])  # the Ray of a notebook outlives the study

    def state(self, bundles: list[Bundle], present: Collection[str]) -> None:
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
