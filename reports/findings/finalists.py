"""The finalists, each with its confirm trials and its calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reports.inputs import HeldOutScores, Objective, Study, Trial
from reports.ranking import by_seed, merit, rank_key, scored, validation
from reports.statistics.seeds import OverSeeds, over_seeds


@dataclass(frozen=True)
class Calibration:
    """How well predicted probabilities match observed rates, averaged over seeds."""

    predicted_over_observed: float
    error: float  # expected calibration error
    chance_error: float  # the mean error of a perfectly calibrated model on as many rows


@dataclass(frozen=True)
class Finalist:
    name: str  # the model's label, numbered where it has several finalists
    model: str
    params: dict[str, Any]
    varied: dict[str, Any]  # the part of `params` that the study chose
    is_winner: bool
    confirmed: list[Trial]  # one per seed
    lost: list[Trial]  # confirm trials that diverged or failed
    chosen_on: list[Trial]  # the search trial, or else the grid trials, that made it a finalist

    @property
    def evaluations(self) -> dict[int, HeldOutScores]:
        return {trial.seed: trial.test for trial in self.confirmed if trial.test}

    @property
    def diverged(self) -> bool:
        return any(trial.state == "diverged" for trial in self.lost)

    def best_run(self, objective: Objective) -> Trial:
        """The confirm trial that is best by validation: for the winner, the saved model."""
        return max(self.confirmed, key=lambda trial: merit(trial, objective))

    def validation(self, metric: Objective) -> OverSeeds:
        """The score on the confirm seeds, or the score that selected it until those have run."""
        return over_seeds(validation(t, metric) for t in self.confirmed or self.chosen_on)

    def when_chosen(self, metric: Objective) -> OverSeeds:
        """The validation score that made it a finalist, which is biased by that selection."""
        return over_seeds(validation(trial, metric) for trial in self.chosen_on)

    def test(self, figure: str) -> OverSeeds:
        """The mean and spread over seeds of an attribute of `HeldOutScores`."""
        values = (getattr(evaluation, figure) for evaluation in self.evaluations.values())
        return over_seeds(value for value in values if value is not None)

    @property
    def parameters(self) -> int | None:
        return next((t.parameters for t in self.confirmed + self.chosen_on), None)

    @property
    def seconds(self) -> float | None:
        return over_seeds(t.seconds for t in self.confirmed or self.chosen_on).mean

    @property
    def rows_per_second(self) -> float | None:
        return over_seeds(filter(None, (t.scored_rows_per_second for t in self.confirmed))).mean

    @property
    def calibration(self) -> Calibration | None:
        seeds = []
        for own in filter(None, (test.calibration for test in self.evaluations.values())):
            rows, predicted, observed = np.array([(b.rows, b.predicted, b.observed) for b in own]).T
            by_chance = np.sqrt(2 / np.pi * predicted * (1 - predicted) / rows)
            errors = (np.average(e, weights=rows) for e in (abs(predicted - observed), by_chance))
            seeds.append((rows @ predicted / (rows @ observed), *errors))
        return Calibration(*np.mean(seeds, axis=0).tolist()) if seeds else None


def finalists(study: Study) -> list[Finalist]:
    """The winner first, then the rest by validation. Test scores don't affect the order."""
    found = [
        _finalist(study, model, configuration, f"{model} #{rank}" if len(top) > 1 else model)
        for model, top in study.finalists.items()
        for rank, configuration in enumerate(top, start=1)
    ]

    def standing(finalist: Finalist) -> tuple[bool, bool, tuple[bool, bool, float]]:
        trials = (finalist.confirmed or finalist.chosen_on) + finalist.lost
        return finalist.is_winner, bool(finalist.confirmed), rank_key(trials, study.objective)

    return sorted(found, key=standing, reverse=True)


def _finalist(study: Study, model: str, configuration: str, name: str) -> Finalist:
    own = [trial for trial in study.trials if trial.configuration == configuration]
    runs = by_seed(study.of_stage("confirm")).get(configuration, {}).values()
    return Finalist(
        name=name,
        model=model,
        params=own[0].params if own else {},
        varied=study.varied(own[0]) if own else {},
        is_winner=configuration == study.winner,
        confirmed=[trial for trial in runs if trial.test and trial.best],
        lost=[trial for trial in runs if trial.best is None],
        chosen_on=scored(t for t in own if t.stage == "search")
        or scored(t for t in own if t.stage == "grid"),
    )
