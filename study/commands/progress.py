"""A study's progress in words, and as the table that a terminal shows while trials run."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from reports.wording import counted, short
from study.spec.study import StudySpec
from study.store.records import TrialRecord, Unfinished, best_point

MAX_ROWS = 16


@dataclass(frozen=True)
class Snapshot:
    spec: StudySpec
    done: dict[str, int]
    planned: dict[str, int]
    running: list[Unfinished]
    leader: TrialRecord | None
    ends: float  # on the monotonic clock; infinite until a trial has been timed

    def time_left(self) -> str:
        if math.isinf(self.ends):
            return "time left not yet known"
        return f"about {duration(self.ends - time.monotonic())} left"

    def best_so_far(self) -> str:
        if self.leader is None or self.leader.best is None:
            return "none yet"
        best = self.leader.best
        return (
            f"AUC {best.auc:.4f}, Logloss {best.logloss:.4f} in trial {self.leader.trial} "
            f"({configuration_text(self.spec, self.leader.model, self.leader.params)})"
        )

    def __rich__(self) -> Group:
        table = Table("trial", "stage", "configuration", "epoch", "AUC", "Logloss", box=box.SIMPLE)
        for each in self.running[:MAX_ROWS]:
            trial, best = each.spec, best_point(each.curve, each.spec.objective)
            figures = ["starting"]
            if best:
                figures = [f"{each.curve[-1].epoch:g}", f"{best.auc:.4f}", f"{best.logloss:.4f}"]
            name = Text(configuration_text(self.spec, trial.model, trial.params))
            table.add_row(str(trial.trial), trial.stage, name, *figures)
        if len(self.running) > MAX_ROWS:
            table.add_row("", "", f"and {len(self.running) - MAX_ROWS} more")
        heading = (
            f"{self.spec.settings.name}: {counts_text(self.done, self.planned)}; {self.time_left()}"
        )
        return Group(Text(heading, "bold"), table, Text(f"Best so far: {self.best_so_far()}"))


def counts_text(done: Mapping[str, int], planned: Mapping[str, int]) -> str:
    return ", ".join(f"{stage} {done[stage]}/{count}" for stage, count in planned.items() if count)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02d} min"
    return f"{minutes} min {seconds:02d} s" if minutes else f"{seconds} s"


def configuration_text(spec: StudySpec, label: str, params: Mapping[str, Any]) -> str:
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
