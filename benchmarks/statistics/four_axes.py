"""Whole grids of four axes, planned and stopped by the real stage, on made-up scores."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from benchmarks.statistics import MARGIN, PAPER_NOISE, TUNED_NOISE, Random, seeded
from benchmarks.statistics.axes import REPLICATES, RowNoise
from reports.analysis.grid.cells import controlled_cells
from reports.analysis.grid.verdicts import judge
from reports.analysis.intervals import ALPHA, ROUNDING
from reports.records import TrialRecord, Validation
from study.spec.load import load_spec
from study.stages.grid import GridStage
from study.stages.plan import Plan

AXES = {
    "layers": [1, 2, 3, 4, 5],
    "heads": [1, 2, 4, 8, 16],
    "embedding_size": [16, 32, 64],
    "product": ["inner", "outer", "kernel"],
}
EPOCHS = 8


class Rates(NamedTuple):
    wrong_verdicts: float  # `differs` for values that are alike, or `equivalent` for a margin
    studies_with_one: float
    decided: float  # of the verdicts
    trials: float


@dataclass(frozen=True)
class Scenario:
    name: str
    noise: float  # between seeds
    rows: RowNoise = field(default_factory=RowNoise)
    gaps: dict[str, float] = field(default_factory=dict)  # between an axis's first and last value
    # What a configuration loses through its learning rate, or has yet to gain at its last epoch.
    misfit: Callable[[dict], float] = lambda params: 0.0
    lag: Callable[[dict], float] = lambda params: 0.0
    least_decided: float = 0.0
    most_trials: float = np.inf

    def rates(self, runs: int) -> Rates:
        training = {"learning_rate": [0.01, 0.003], "max_epochs": EPOCHS}
        document = {"data": {"kind": "synthetic"}, "models": {"dcap": AXES}, "training": training}
        spec, random = load_spec(document | {"search": {"trials": 0}}), seeded(self.name)
        return Rates(*np.mean([self._run(Plan(spec), random) for _ in range(runs)], axis=0))

    def is_met_by(self, rates: Rates) -> bool:
        is_useful = rates.decided >= self.least_decided and rates.trials <= self.most_trials
        return rates.wrong_verdicts <= ALPHA and is_useful

    def _run(self, plan: Plan, random: Random) -> Rates:
        stage, space, ledger = plan[GridStage], plan.spec.grid_space, plan.ledger
        # What the real validation rows, and then each resample, add to a cell or to a value.
        by_rows = defaultdict(lambda: random.standard_normal(1 + REPLICATES))
        while missing := stage.missing(space):
            for wanted in missing:
                params = wanted.candidate.params
                moves = self.rows.trial * random.standard_normal(1 + REPLICATES)
                moves += self.rows.cell * by_rows[wanted.candidate.configuration]
                moves += self.rows.value * sum(by_rows[name, params[name]] for name in AXES)
                score = self._truth(params) + random.normal(0, self.noise) + moves[0]
                curve = self._curve(score, self.lag(params))
                record = TrialRecord.model_construct(
                    **wanted.candidate._asdict(),
                    trial=len(ledger.records),
                    stage="grid",
                    seed=wanted.seed,
                    objective="auc",
                    state="complete",
                    curve=curve,
                    best=curve[-1],
                    validation_replicates=curve[-1].auc + moves[1:] if any(self.rows) else [],
                )
                ledger.add(record)
            stage.reconsider()
        maps = (controlled_cells(ledger.records, each) for each in stage.layouts(space))
        axes = [axis for cells in maps for axis in judge(cells, "auc", MARGIN).axes]
        wrong = [self._is_wrong(axis.name, axis.verdict) for axis in axes]
        decided = np.mean([axis.verdict != "inconclusive" for axis in axes])
        return Rates(np.mean(wrong), any(wrong), decided, len(ledger.records))

    def _truth(self, params: dict) -> float:
        """An axis's middle values lie halfway, which is the hardest case for `equivalent`."""
        ends = (
            gap / 2 * ((params[name] == AXES[name][0]) - (params[name] == AXES[name][-1]))
            for name, gap in self.gaps.items()
        )
        return 0.81 + sum(ends) - self.misfit(params)

    def _curve(self, score: float, lag: float) -> list[Validation]:
        """The lag halves over the second half of the epochs."""
        epochs = (EPOCHS - 2, EPOCHS)
        aucs = (score - lag * 2 ** (2 - 2 * epoch / EPOCHS) for epoch in epochs)
        return [
            Validation(epoch=epoch, train_loss=0, auc=auc, logloss=0)
            for epoch, auc in zip(epochs, aucs, strict=True)
        ]

    def _is_wrong(self, name: str, verdict: str) -> bool:
        gap = self.gaps.get(name, 0.0)
        return (
            verdict == "differs" if not gap else verdict == "equivalent" and gap > MARGIN - ROUNDING
        )


def scenarios() -> Iterator[Scenario]:
    large, few = RowNoise(0.00025, 0.00005, 0.00005), RowNoise(0.002, 0.0005, 0.0005)
    yield Scenario("100,000 rows: alike", 0.00015, large, least_decided=0.9, most_trials=60)
    real = {"embedding_size": 0.003, "product": 0.002}
    yield Scenario("100,000 rows: two axes matter", 0.00015, large, real, least_decided=0.9)
    yield Scenario("100,000 rows: all a margin apart", 0.00015, large, dict.fromkeys(AXES, MARGIN))
    yield Scenario("noise 0.0012: alike", PAPER_NOISE, RowNoise(0.0003))
    yield Scenario("3,000 rows: alike", 0.002, few, most_trials=66)
    yield Scenario("3,000 rows: all 0.01 apart", 0.002, few, dict.fromkeys(AXES, 0.01))

    def wants_a_lower_rate(params: dict) -> float:
        return 0.004 * ((params["embedding_size"] == 64) == (params["learning_rate"] == 0.01))

    def is_slow(params: dict) -> float:
        return 0.004 * (params["embedding_size"] == 64)

    quiet = TUNED_NOISE, RowNoise(0.0001)
    yield Scenario("alike, but size 64 needs a lower rate", *quiet, misfit=wants_a_lower_rate)
    yield Scenario("alike, but size 64 needs more epochs", *quiet, lag=is_slow)
