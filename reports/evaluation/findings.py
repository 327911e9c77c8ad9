"""An evaluation's figures, and the verdicts that follow from them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from reports.analysis.intervals import ALPHA, critical
from reports.analysis.streamed import Measured

Verdict = Literal["better", "worse", "within chance"]


@dataclass(frozen=True)
class UnknownShare:
    field: str
    share: float
    in_validation: float | None  # a model of format 1 doesn't store it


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

    def summary(self) -> dict[str, Any]:
        segments = [{"segment": name} | _flat(each) for name, each in self.segments.items()]
        return asdict(self) | {"overall": _flat(self.overall), "segments": segments}

    def verdict(self, figure: str) -> Verdict | None:
        """On the model against the baseline, if the rows are enough for an interval."""
        difference = self.overall.figures["difference"][figure]
        if difference.low is None:
            return None
        if not difference.excludes(0):
            return "within chance"
        return "better" if (difference.value > 0) == (figure == "auc") else "worse"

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


def _flat(measured: Measured) -> dict[str, Any]:
    document: dict[str, Any] = asdict(measured)
    figures, calibration = document.pop("figures"), document.pop("calibration")
    del document["degrees"]
    return {**document, **figures, "calibration": calibration}
