"""The finalists with their confirm trials, and which of them need another seed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, mode
from typing import Any

import numpy as np

from reports.analysis import paired
from reports.analysis.calibration import Calibration, calibration
from reports.analysis.intervals import ALPHA, OverSeeds, critical, over_seeds
from reports.analysis.ranking import by_seed, merit, rank_key, scored, validation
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
    chosen_on: list[TrialRecord]  # its search trial, or else its grid trials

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
    def latency_ms(self) -> float | None:
        """Of its best seed, which is the one that would be saved."""
        return self.best_run(self.confirmed[0].objective).latency_ms if self.confirmed else None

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


def still_in_doubt(
    trials_by_configuration: Mapping[str, Sequence[TrialRecord]],
    objective: Objective,
    margin: float,
    max_seeds: int,
) -> set[str]:
    """The finalists that deserve another seed under `confirm.seeds: auto`; none once it is settled.

    A rival is settled when it is shown not to beat the leader by the margin, whatever the seeds
    and the validation rows, or when only more rows could show that. The leader stays while any
    rival does. `max_seeds` only sets how many looks share the error rate; the caller enforces it.
    """
    ranks = {name: rank_key(own, objective) for name, own in trials_by_configuration.items()}
    best = max(ranks.values(), default=None)
    # No number of seeds lifts a finalist that diverged above one that didn't.
    names = [name for name, rank in ranks.items() if best and rank[0] and rank[:2] == best[:2]]
    if len(names) < 2:
        return set()
    names.sort(key=ranks.__getitem__, reverse=True)
    runs = [{t.seed: t for t in scored(trials_by_configuration[name])} for name in names]
    merits = [{seed: merit(trial, objective) for seed, trial in own.items()} for own in runs]
    # The true best could be wrongly dropped against any other finalist, at any look.
    tail = ALPHA / (len(names) - 1) / max(1, max_seeds - 1)
    noise = paired.SeedNoise(merits)

    def is_open(rival: int) -> bool:
        seeds = [seed for seed in runs[0] if seed in runs[rival]]
        if len(seeds) < 2:
            return True
        room = margin - fmean(merits[rival][seed] - merits[0][seed] for seed in seeds)
        variance, degrees = noise.of_pair(0, rival)
        from_seeds = critical(degrees, tail) * (variance / len(seeds)) ** 0.5
        from_rows = _row_slack([(runs[rival][seed], runs[0][seed]) for seed in seeds], tail)
        # Where the rows alone leave it open, seeds matter only while they may change the winner.
        return bool((math.hypot(from_seeds, from_rows) if from_rows < room else from_seeds) >= room)

    rivals = {names[rival] for rival in range(1, len(names)) if is_open(rival)}
    return rivals | {names[0]} if rivals else set()


def _row_slack(pairs: list[tuple[TrialRecord, TrialRecord]], tail: float) -> float:
    """How far other validation rows could move the pairs' mean gap. Zero without replicates."""
    counts = {len(trial.validation_replicates) for pair in pairs for trial in pair}
    if len(counts) != 1 or 0 in counts:
        return 0.0
    gaps = [np.subtract(one.validation_replicates, two.validation_replicates) for one, two in pairs]
    return critical(counts.pop() - 1, tail) * math.sqrt(paired.shared_variance(gaps))
