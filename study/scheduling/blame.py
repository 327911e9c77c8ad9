"""Tells a node's fault from a configuration's, by how the same trial fares on other nodes."""

from collections import defaultdict

from reports.records import TrialSpec

MOST_NODES_TRIED = 3
# A node is faulty once this many trials in a row have failed on it, and then run elsewhere.
FAILURES_TO_AVOID = 3


class Blame:
    """Each model is followed by itself: trees can still train on a node whose GPU is broken."""

    def __init__(self) -> None:
        self._tried: dict[int, set[str]] = defaultdict(set)  # trial -> nodes on which it failed
        self._sound: set[tuple[str, str]] = set()  # node and model, if the last such trial ran well
        # node -> trial -> model, for the failures since that model last ran well there
        self._failures: dict[str, dict[int, str]] = defaultdict(dict)
        self._cleared: set[int] = set()  # trials that failed and then ran well on another node

    def nodes_tried(self, number: int) -> frozenset[str]:
        return frozenset(self._tried.get(number, ()))

    def failed(self, trial: TrialSpec, node: str) -> bool:
        """Returns whether the trial itself is at fault, so that another node would not help."""
        tried, was_sound = self._tried[trial.trial], (node, trial.model) in self._sound
        tried.add(node)
        self._sound.discard((node, trial.model))
        self._failures[node][trial.trial] = trial.model
        return len(tried) >= (2 if was_sound else MOST_NODES_TRIED)

    def ran_well(self, trial: TrialSpec, node: str) -> list[str]:
        """Returns the nodes that this shows to be faulty."""
        self._sound.add((node, trial.model))
        failures = self._failures[node].items()
        self._failures[node] = {number: model for number, model in failures if model != trial.model}
        if suspects := self._tried.pop(trial.trial, set()) - {node}:
            self._cleared.add(trial.trial)
        return [
            each
            for each in suspects
            if len(self._cleared & self._failures[each].keys()) >= FAILURES_TO_AVOID
        ]
