"""The stages as one queue, so that a free worker always gets whichever trial can start."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeVar

from reports.records import TrialRecord, TrialSpec
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.ablation import AblationStage
from study.stages.confirm import ConfirmStage
from study.stages.grid import GridStage
from study.stages.ledger import Ledger
from study.stages.search import SearchStage
from study.stages.stage import Stage
from study.store.records import Unfinished

# Each stage works on the best configurations of the one before it.
STAGES: tuple[type[Stage], ...] = (
    SearchStage,  # Optuna proposes configurations, and ASHA stops the weak ones
    GridStage,  # every cell of the grid is trained, to show which of its axes matter
    ConfirmStage,  # the finalists are trained on fresh seeds, and scored on the test split
    AblationStage,  # the winner is trained without `data.past`, to show what that was worth
)

_AnyStage = TypeVar("_AnyStage", bound=Stage)


class Plan:
    """A study's stages and its ledger. `plan[GridStage]` gives the stage of that class."""

    def __init__(
        self,
        spec: StudySpec,
        records: Iterable[TrialRecord] = (),
        unfinished: Iterable[Unfinished] = (),
        next_number: int = 1,
    ) -> None:
        self.spec, self.ledger = spec, Ledger(spec, records, unfinished)
        self.stages = [kind(self.ledger) for kind in STAGES if kind.applies_to(spec)]
        for previous, stage in pairwise(self.stages):
            stage.previous = previous
        self._next_number = next_number

    def __getitem__(self, kind: type[_AnyStage]) -> _AnyStage:
        return next(stage for stage in self.stages if isinstance(stage, kind))

    def has_work(self) -> bool:
        return self._next_turn() is not None

    def is_over(self) -> bool:
        """Whether nothing is running or can start. A time budget may have cut stages short."""
        return not self.ledger.running and not self.has_work()

    def is_complete(self) -> bool:
        return not self.trials_left()

    def start_next(self) -> TrialSpec | None:
        if (turn := self._next_turn()) is None:
            return None
        stage, space = turn
        wanted = stage.next_trial(space)
        key = stage.name, wanted.candidate.configuration, wanted.seed
        paused = (t for t in self.ledger.paused() if (t.stage, t.configuration, t.seed) == key)
        if (trial := next(paused, None)) is None:
            trial = TrialSpec(
                trial=self._next_number,
                stage=stage.name,
                architecture=space.name,
                objective=self.spec.settings.objective,
                seed=wanted.seed,
                origin=wanted.origin,
                audited=wanted.audited,
                unit=space.family.unit,
                **wanted.candidate._asdict(),
            )
            self._next_number += 1
            self.ledger.unfinished[trial.trial] = Unfinished(spec=trial)
        self.ledger.running[trial.trial] = trial
        return trial

    def pause(self, number: int) -> None:
        del self.ledger.running[number]

    def finish(self, record: TrialRecord) -> None:
        del self.ledger.running[record.trial], self.ledger.unfinished[record.trial]
        self.ledger.add(record)
        for stage in self.stages:
            stage.reconsider()

    def stage_of(self, trial: TrialSpec) -> Stage:
        return next(stage for stage in self.stages if stage.name == trial.stage)

    def counts(self) -> tuple[dict[str, int], dict[str, int]]:
        """The trials done and the trials planned, by stage."""
        every, active = self.spec.spaces.values(), self.ledger.active_spaces()
        done = {stage.name: sum(map(stage.done, every)) for stage in self.stages}
        planned = {each.name: done[each.name] + sum(map(each.left, active)) for each in self.stages}
        return done, planned

    def trials_left(self) -> int:
        spaces = self.ledger.active_spaces()
        return sum(stage.left(space) for stage in self.stages for space in spaces)

    def _next_turn(self) -> tuple[Stage, ModelSpace] | None:
        """Earlier stages go first. Within a stage, the models take turns."""
        spaces = self.ledger.active_spaces()
        for stage in self.stages:
            rounds = [] if stage.cut_short else [stage.next_round(space) for space in spaces]
            if ready := [each for each in rounds if each is not None]:
                return stage, spaces[rounds.index(min(ready))]
        return None
