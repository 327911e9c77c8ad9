"""Ray's ASHA scheduler, one per model, with its rungs filled from the run folder's curves."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from study.scheduling.ray_internals import latest_rung
from study.spec.study import StudySpec
from study.stages.pruning import Cut
from study.store.records import TrialSpec, Validation, merit

# In floating point, a rung at 0.1 × 3 epochs lies just above a validation at epoch 0.3.
_TOLERANCE = 1e-6
_NO_CONTROLLER: Any = None


class RayAsha:
    def __init__(self, spec: StudySpec, past: Iterable[tuple[TrialSpec, list[Validation]]]) -> None:
        asha = spec.settings.search.asha
        self._schedulers = {
            label: ASHAScheduler(
                time_attr="epoch",
                metric="merit",
                mode="max",
                max_t=space.largest("max_epochs"),
                grace_period=spec.rungs(space)[0],  # type: ignore[arg-type]
                reduction_factor=asha.reduction_factor,
                stop_last_trials=False,
            )
            for label, space in spec.spaces.items()
            if asha and spec.rungs(space)
        }
        for trial, curve in past:
            for length in range(1, len(curve) + 1):
                self.missed_cut(trial, curve[:length])

    def missed_cut(self, trial: TrialSpec, curve: Sequence[Validation]) -> Cut | None:
        """Reports the curve's last point. ASHA judges a trial's best score, once per rung."""
        scheduler = self._schedulers.get(trial.model)
        if scheduler is None or not curve:
            return None
        # Tune gives a retried trial a new id, so ASHA is given our trial number.
        entry: Any = SimpleNamespace(trial_id=trial.trial)
        best = max(merit(point, trial.objective) for point in curve)
        result = {"epoch": curve[-1].epoch + _TOLERANCE, "merit": best}
        scheduler.on_trial_add(_NO_CONTROLLER, entry)
        decision = scheduler.on_trial_result(_NO_CONTROLLER, entry, result)
        scheduler.on_trial_remove(_NO_CONTROLLER, entry)
        if decision != TrialScheduler.STOP:
            return None
        return Cut(best, *latest_rung(scheduler, trial.trial))
