"""The finalists, each with its confirm trials and its calibration."""

from dataclasses import dataclass
from statistics import mode
from typing import Any

from reports.analysis.intervals import OverSeeds, over_seeds
from reports.analysis.ranking import by_seed, merit, rank_key, scored, validation
from reports.findings.calibration import Calibration, calibration
from reports.inputs import Study
from reports.records import Evaluation, Objective, TrialRecord


@dataclass(frozen=True)
class Finalist:
    name: str  # the model's label, numbered where it has several finalists
    model: str
    configuration: str
    params: dict[str, Any]
    varied: dict[str, Any]  # the part of `params` that the study chose
    is_winner: bool
    confirmed: list[TrialRecord]  # one per seed
    lost: list[TrialRecord]  # confirm trials that diverged or failed
    chosen_on: list[
        TrialRecord
    ]  # the search trial, or else the grid trials, that made it a finalist

    @property
    def evaluations(self) -> dict[int, Evaluation]:
        return {trial.seed: trial.test for trial in self.confirmed if trial.test}

    @property
    def diverged(self) -> bool:
        return any(trial.state == "diverged" for trial in self.lost)

    def best_run(self, objective: Objective) -> TrialRecord:
        """The confirm trial that is best by validation: for the winner, the saved model."""
        return max(self.confirmed, key=lambda trial: merit(trial, objective))

    def validation(self, metric: Objective) -> OverSeeds:
        """The score on the confirm seeds, or the score that selected it until those have run."""
        return over_seeds(validation(t, metric) for t in self.confirmed or self.chosen_on)

    def when_chosen(self, metric: Objective) -> OverSeeds:
        """The validation score that made it a finalist, which is biased by that selection."""
        return over_seeds(validation(trial, metric) for trial in self.chosen_on)

    def test(self, figure: str) -> OverSeeds:
        """The mean and spread over seeds of an attribute of `Evaluation`."""
        values = (getattr(evaluation, figure) for evaluation in self.evaluations.values())
        return over_seeds(value for value in values if value is not None)

    @property
    def parameters(self) -> int | None:
        return next((t.parameters for t in self.confirmed + self.chosen_on), None)

    @property
    def is_trees(self) -> bool:
        return any(trial.unit == "tree" for trial in self.confirmed + self.chosen_on)

    @property
    def device(self) -> str:
        """Where most of its seeds ran. Its times are from those alone, as a mean over a GPU and a
        CPU would describe neither."""
        return mode([trial.device for trial in self.confirmed or self.chosen_on] or [""])

    @property
    def seconds(self) -> float | None:
        runs = self.confirmed or self.chosen_on
        return over_seeds(t.seconds for t in runs if t.device == self.device).mean

    @property
    def rows_per_second(self) -> float | None:
        speeds = (t.scored_rows_per_second for t in self.confirmed if t.device == self.device)
        return over_seeds(filter(None, speeds)).mean

    @property
    def calibration(self) -> Calibration | None:
        return calibration(self.evaluations.values())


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


def unconfirmed_runner_up(study: Study, winner: Finalist) -> Finalist | None:
    """The best other configuration in the stage that chose the winner."""
    if not winner.chosen_on:
        return None
    rivals = by_seed(scored(study.of_stage(winner.chosen_on[0].stage)))
    rivals.pop(winner.configuration)
    runs = (list(own.values()) for own in rivals.values())
    best = max(runs, key=lambda own: rank_key(own, study.objective), default=None)
    return _finalist(study, best[0].model, best[0].configuration, best[0].model) if best else None


def _finalist(study: Study, model: str, configuration: str, name: str) -> Finalist:
    own = [trial for trial in study.trials if trial.configuration == configuration]
    runs = by_seed(study.of_stage("confirm")).get(configuration, {}).values()
    return Finalist(
        name=name,
        model=model,
        configuration=configuration,
        params=own[0].params if own else {},
        varied=study.varied(own[0]) if own else {},
        is_winner=configuration == study.winner,
        confirmed=[trial for trial in runs if trial.test and trial.best],
        lost=[trial for trial in runs if trial.best is None],
        chosen_on=scored(t for t in own if t.stage == "search")
        or scored(t for t in own if t.stage == "grid"),
    )
