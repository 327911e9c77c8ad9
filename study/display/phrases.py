"""Trials and durations in words."""

from collections.abc import Mapping
from typing import Any

from reports.wording import counted, short
from study.spec.study import StudySpec
from study.store.records import TrialRecord


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02d} min"
    return f"{minutes} min {seconds:02d} s" if minutes else f"{seconds} s"


def configuration(spec: StudySpec, label: str, params: Mapping[str, Any]) -> str:
    """A model's label and the values of its searched parameters."""
    values = (f"{name}={short(params[name])}" for name in spec.spaces[label].searched)
    return " ".join([label, *values])


def outcome(record: TrialRecord) -> str:
    if record.best is None:
        return f"{record.state}: {record.error}"
    return (
        f"{record.state}, validation AUC {record.best.auc:.4f}, Logloss {record.best.logloss:.4f} "
        f"({counted(record.epochs, 'epoch')}, {duration(record.seconds)})"
    )
