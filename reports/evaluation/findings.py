"""An evaluation's figures, and the verdicts that follow from them."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from reports.analysis.intervals import ALPHA, critical
from reports.analysis.streamed import Measured, StreamedEstimate
from reports.records import Objective

Verdict = Literal["better", "worse", "within chance"]
# Two fits of one model differ in their rates by a few percent, and either may be the nearer one.
RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class UnknownShare:
    field: str
    share: float
    in_validation: float | None  # a model of format 1 doesn't store it


@dataclass(frozen=True)
class Check:
    """Whether a model may replace the one that it was compared with."""

    figure: Objective
    margin: float
    is_worse: bool
    rate_is_further_off: bool

    @property
    def passed(self) -> bool:
        return not (self.is_worse or self.rate_is_further_off)


def check(overall: Measured, objective: Objective, margin: float) -> Check:
    """Judges by AUC if the rows don't define the objective."""
    figure = objective if objective in overall.figures["difference"] else "auc"
    gap = overall.figures["difference"][figure]
    is_worse = _verdict(gap, figure) == "worse" and abs(gap.value) > margin
    return Check(figure, margin, is_worse, _rate_is_further_off(overall))


def _rate_is_further_off(overall: Measured) -> bool:
    """In logarithms, |new| > |old| where new − old and new + old have the same sign. The observed
    rate's chance error cancels in the first, and counts twice in the second."""
    if "rate_ratio" not in overall.figures["difference"]:
        return False
    new, old, gap = (overall.figures[s]["rate_ratio"] for s in ("model", "baseline", "difference"))
    if not (new.low and new.high and old.low and old.high and gap.excludes(0)):
        return False
    is_clear = new.low * old.low > 1 if gap.value > 0 else new.high * old.high < 1
    further = abs(math.log(new.value)) - abs(math.log(old.value))
    return is_clear and further > math.log1p(RATE_TOLERANCE)


def _verdict(difference: StreamedEstimate, figure: str) -> Verdict | None:
    if difference.low is None:
        return None
    if not difference.excludes(0):
        return "within chance"
    return "better" if (difference.value < 0) == (figure == "logloss") else "worse"


@dataclass(frozen=True)
class Evaluated:
    model: str
    input: str  # as the user named it
    path: str | None  # the same from any folder; a DataFrame has none
    # The columns that were used, by their names.
    label: str
    group: str | None
    request: str | None
    weight: str | None
    baseline: str | None
    by: str | None
    positive: Any  # the positive label or labels, or a threshold, if one was needed
    negative_rate: float
    overall: Measured
    segments: dict[str, Measured]
    unknown: list[UnknownShare]
    warnings: list[str]
    unit: str | None = None  # in words, what the rows share that the intervals take to be alike
    against: str | None = None  # the saved model that is the baseline, in place of a column
    check: Check | None = None

    def summary(self) -> dict[str, Any]:
        segments = [{"segment": name} | flat(each) for name, each in self.segments.items()]
        checked = self.check and asdict(self.check) | {"passed": self.check.passed}
        return asdict(self) | {
            "overall": flat(self.overall),
            "segments": segments,
            "check": checked,
        }

    def verdict(self, figure: str) -> Verdict | None:
        """On the model against the baseline, if the rows are enough for an interval."""
        return _verdict(self.overall.figures["difference"][figure], figure)

    def is_behind_by_segment(self) -> dict[str, bool]:
        """For each segment with an interval, whether its AUC is clearly below the baseline's.

        The segments share one level (Bonferroni), or among many some would always seem behind.
        """
        gaps = {
            name: (gap.value, gap.high - gap.value, own.degrees)
            for name, own in self.segments.items()
            if (gap := own.figures.get("difference", {}).get("auc")) and gap.high is not None
        }
        return {
            name: -gap > half_width * critical(degrees, ALPHA / 2 / len(gaps)) / critical(degrees)
            for name, (gap, half_width, degrees) in gaps.items()
        }


def flat(measured: Measured) -> dict[str, Any]:
    document: dict[str, Any] = asdict(measured)
    figures, calibration = document.pop("figures"), document.pop("calibration")
    del document["degrees"]
    return {**document, **figures, "calibration": calibration}
