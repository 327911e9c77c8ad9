"""Which values of a parameter made a search's trials fail or diverge."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from scipy import stats

from reports.analysis.intervals import ALPHA
from reports.analysis.ranking import is_number
from reports.inputs import Study
from reports.records import TrialRecord

Side = Literal["at", "from", "up to"]


@dataclass(frozen=True)
class Culprit:
    """The values of one parameter at which a model's search trials failed or diverged."""

    name: str
    side: Side
    value: Any
    lost: int  # of the trials with such a value
    trials: int

    def covers(self, value: Any) -> bool:
        if self.side == "at" or not is_number(value):
            return bool(value == self.value)
        return bool(value >= self.value if self.side == "from" else value <= self.value)


def culprit(study: Study, model: str) -> Culprit | None:
    """The values that set the lost trials apart best, unless chance would do as well.

    This is Fisher's exact test, with Bonferroni's correction for the parameters and the sides.
    """
    trials, names = study.of_stage("search", model), study.searched.get(model, {})
    lost = sum(trial.best is None for trial in trials)
    if not 0 < lost < len(trials) or not names:
        return None
    suspects = [each for name in names for each in _suspects(trials, name)]
    inside = [each.lost - 1 for each in suspects], [each.trials for each in suspects]
    chances = stats.hypergeom.sf(inside[0], len(trials), lost, inside[1])
    return suspects[int(chances.argmin())] if chances.min() < ALPHA / 2 / len(names) else None


def _suspects(trials: list[TrialRecord], name: str) -> Iterator[Culprit]:
    values = [trial.params.get(name) for trial in trials]
    of_lost = {repr(v): v for v, trial in zip(values, trials, strict=True) if trial.best is None}
    for value in of_lost.values():
        sides: tuple[Side, ...] = ("at", "from", "up to") if is_number(value) else ("at",)
        for suspect in (Culprit(name, side, value, 0, 0) for side in sides):
            own = [t for v, t in zip(values, trials, strict=True) if suspect.covers(v)]
            yield replace(suspect, lost=sum(t.best is None for t in own), trials=len(own))
