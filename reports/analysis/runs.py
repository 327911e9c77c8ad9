"""Several runs against each other. Only those that share their test rows get an interval."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from reports.analysis import paired
from reports.analysis.comparisons import Blended, Outcome, outcome_of, seeds_may_decide
from reports.analysis.finalists import Finalist
from reports.analysis.findings import Findings
from reports.analysis.ranking import CEILING
from reports.records import Evaluation, Objective, direction

Family = Literal["winners", "saved models"]
Obstacle = Literal["no winner", "rows", "labels", "resamples", "data"]  # what differs, or lacks

# Replicates of unrelated resamples correlate by about 1 / √count. Shared ones exceed this many.
LEAST_CORRELATION = 5


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    found: Findings
    settings: dict[str, Any]  # of its study file, by dotted key

    @property
    def winner(self) -> Finalist | None:
        """None until it has been scored on test."""
        return next((finalist for finalist in self.found.confirmed if finalist.is_winner), None)

    @property
    def test_rows(self) -> float:
        return _counts(self.found.saved.test)[0] if self.found.saved else 0


@dataclass(frozen=True)
class RunPair:
    family: Family
    first: Run
    second: Run
    outcome: Outcome | Literal["unpaired"]
    differences: dict[Objective, paired.Estimate] = field(default_factory=dict)
    obstacle: Obstacle | None = None  # why it is unpaired


@dataclass(frozen=True)
class RunComparison:
    runs: list[Run]
    metrics: list[Objective]  # those that every run has
    objective: Objective
    margin: float
    pairs: list[RunPair]

    @property
    def family(self) -> Family:
        """The one that gives a pair its verdict. A blend has no seeds to be judged over."""
        has_blend = any(isinstance(run.found.recommended, Blended) for run in self.runs)
        return "saved models" if has_blend else "winners"

    @property
    def verdicts(self) -> list[RunPair]:
        """One for each pair of runs."""
        return [p for p in self.pairs if p.family == self.family or p.outcome == "unpaired"]

    @property
    def best(self) -> list[Run]:
        """By validation, of each group of runs that share their rows."""
        paired_runs = [(p.first, p.second) for p in self.verdicts if p.outcome != "unpaired"]
        behind = {min(pair[::-1], key=self._merit) for pair in paired_runs}
        return [r for r in self.runs if r not in behind and any(r in pair for pair in paired_runs)]

    def _merit(self, run: Run) -> float:
        model = run.found.recommended
        assert model
        return direction(self.objective) * (model.validation(self.objective).mean or 0.0)

    def seeds_may_decide(self, pair: RunPair) -> bool:
        is_open = pair.family == "winners" and pair.outcome == "inconclusive"
        return is_open and seeds_may_decide(pair.differences[self.objective], self.margin)


def compare(runs: list[Run]) -> RunComparison:
    """Judges by the first run's objective and margin, or by AUC if another lacks that figure."""
    first = runs[0].found.study
    metrics = [m for m in first.metrics if all(m in run.found.study.metrics for run in runs)]
    objective = first.objective if first.objective in metrics else "auc"
    found = RunComparison(runs, metrics, objective, first.margin, [])
    groups: list[list[Run]] = []
    for run in runs:
        own = next((g for g in groups if not any(obstacle(each, run) for each in g)), None)
        if own is None:
            groups.append(own := [])
        own.append(run)
    for group in (group for group in groups if group[1:]):
        found.pairs.extend(_pairs(found, "winners", group))
        found.pairs.extend(_pairs(found, "saved models", group))
    for one, other in itertools.combinations(runs, 2):
        if not any(one in group and other in group for group in groups):
            reason = obstacle(one, other) or "data"
            found.pairs.append(RunPair("winners", one, other, "unpaired", obstacle=reason))
    return found


def obstacle(first: Run, second: Run) -> Obstacle | None:
    """Why two runs can't be paired; None if they share their test rows and resamples.

    Equal fingerprints settle it. Another encoding of the same rows has another fingerprint, so the
    test figures must show it: equal counts, and replicates that rise and fall together.
    """
    tests = []
    for run in (first, second):
        if run.found.saved is None:
            return "no winner"
        tests.append(run.found.saved.test)
    one, other = tests
    counts = [_counts(test) for test in tests]
    if counts[0][0] != counts[1][0]:
        return "rows"
    if not np.allclose(counts[0], counts[1], rtol=1e-9):
        return "labels"
    units = {test.resampled_units for test in tests} - {None}
    replicates = len(one.auc_replicates)
    if (
        one.resampled != other.resampled
        or len(units) > 1
        or replicates != len(other.auc_replicates)
    ):
        return "resamples"
    prints = [run.found.study.dataset.get("fingerprint") for run in (first, second)]
    if prints[0] and prints[0] == prints[1]:
        return None
    covariance = np.cov(one.auc_replicates, other.auc_replicates)
    least = LEAST_CORRELATION * math.sqrt(covariance[0, 0] * covariance[1, 1] / replicates)
    return None if covariance[0, 1] > least else "data"


def _counts(test: Evaluation) -> tuple[float, float, float]:
    """The rows, their weight, and the weight of the positives."""
    bins = test.calibration
    weights = np.array([each.weight or each.rows for each in bins], dtype=np.float64)
    positives = weights @ np.array([each.observed for each in bins])
    return sum(each.rows for each in bins), float(weights.sum()), float(positives)


def _pairs(found: RunComparison, family: Family, group: list[Run]) -> list[RunPair]:
    tests = [_tests(run, family) for run in group]
    units = tests[0][0].resampled_units
    gaps = {}
    for metric in found.metrics:
        contenders = [[paired.bootstrapped(test, metric) for test in own] for own in tests]
        gaps[metric] = paired.unmatched_differences(contenders, units)
    pairs = []
    for (i, j), gap in gaps[found.objective].items():
        outcome = outcome_of(gap, found.objective, found.margin)
        diverged = any(run.winner and run.winner.diverged for run in (group[i], group[j]))
        if family == "winners" and (gap.seed_error is None or diverged):
            outcome = "inconclusive"
        differences = {m: gaps[m][i, j].within(-CEILING[m], CEILING[m]) for m in found.metrics}
        pairs.append(RunPair(family, group[i], group[j], outcome, differences))
    return pairs


def _tests(run: Run, family: Family) -> list[Evaluation]:
    """A saved model is the one that it is, and so has no noise between seeds."""
    assert run.winner and run.found.saved
    if family == "saved models":
        return [run.found.saved.test]
    return list(run.winner.evaluations.values())


def differing_settings(runs: list[Run]) -> dict[str, dict[str, Any]]:
    """The keys in which the study files, or the winners, differ, with the value of each run that
    has one."""
    settings = [
        run.settings | {f"winner's {key}": value for key, value in run.winner.params.items()}
        if run.winner
        else run.settings
        for run in runs
    ]
    by_key = {
        key: {run.name: own[key] for run, own in zip(runs, settings, strict=True) if key in own}
        for key in dict.fromkeys(key for own in settings for key in own)
    }
    return {
        key: own
        for key, own in by_key.items()
        if len({repr(own.get(run.name)) for run in runs}) > 1
    }
