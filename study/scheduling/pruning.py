"""Ray's ASHA, one per model, knowing all that the run folder knows."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from study.spec.study import StudySpec
from study.store.records import TrialRecord, TrialSpec, Unfinished, Validation, merit

# A rung at 0.1 × 3 epochs lies a hair above a validation at 0.3.
_TOLERANCE = 1e-6
_NO_CONTROLLER: Any = None


class Pruner:
    def __init__(
        self, spec: StudySpec, records: Iterable[TrialRecord], unfinished: Iterable[Unfinished]
    ) -> None:
        asha = spec.settings.search.asha
        self._schedulers = {
            label: ASHAScheduler(
                time_attr="epoch",
                metric="merit",
                mode="max",
                max_t=space.largest("max_epochs"),
                grace_period=asha.grace_epochs,  # type: ignore[arg-type]
                reduction_factor=asha.reduction_factor,
                stop_last_trials=False,
            )
            for label, space in spec.spaces.items()
            if asha and spec.rungs(space)
        }
        past: list[tuple[TrialSpec | TrialRecord, list[Validation]]] = []
        past += [(record, record.curve) for record in records]
        past += [(each.spec, each.curve) for each in unfinished]
        for trial, curve in past:
            for length in range(1, len(curve) + 1):
                self.should_stop(trial, curve[:length])

    def should_stop(self, trial: TrialSpec | TrialRecord, curve: Sequence[Validation]) -> bool:
        """Enters the curve's last point. A trial is judged once at each rung, by its best yet."""
        scheduler = self._schedulers.get(trial.model)
        if scheduler is None or trial.stage != "search" or not curve:
            return False
        # Our number, not Tune's id, names a trial, since it outlasts crashes and retries.
        entry: Any = SimpleNamespace(trial_id=trial.trial)
        best = max(merit(point, trial.objective) for point in curve)
        result = {"epoch": curve[-1].epoch + _TOLERANCE, "merit": best}
        scheduler.on_trial_add(_NO_CONTROLLER, entry)
        decision = scheduler.on_trial_result(_NO_CONTROLLER, entry, result)
        scheduler.on_trial_remove(_NO_CONTROLLER, entry)
        return decision == TrialScheduler.STOP and not trial.audited
