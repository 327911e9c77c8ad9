"""The table that a terminal shows while trials run."""

import math
import time
from dataclasses import dataclass

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from reports.inputs import Stage
from study.display.phrases import configuration, duration
from study.spec.study import StudySpec
from study.store.records import TrialRecord, Unfinished, best_point

MAX_ROWS = 16


@dataclass(frozen=True)
class Progress:
    spec: StudySpec
    done: dict[Stage, int]
    planned: dict[Stage, int]
    running: list[Unfinished]
    leader: TrialRecord | None
    ends: float  # on the monotonic clock; infinite until a trial has been timed

    def counts(self) -> str:
        stages = (stage for stage, planned in self.planned.items() if planned)
        return ", ".join(f"{stage} {self.done[stage]}/{self.planned[stage]}" for stage in stages)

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
            f"({configuration(self.spec, self.leader.model, self.leader.params)})"
        )

    def __rich__(self) -> Group:
        table = Table("trial", "stage", "configuration", "epoch", "AUC", "Logloss", box=box.SIMPLE)
        for each in self.running[:MAX_ROWS]:
            trial, best = each.spec, best_point(each.curve, each.spec.objective)
            figures = ["starting"]
            if best:
                figures = [f"{each.curve[-1].epoch:g}", f"{best.auc:.4f}", f"{best.logloss:.4f}"]
            name = Text(configuration(self.spec, trial.model, trial.params))
            table.add_row(str(trial.trial), trial.stage, name, *figures)
        if len(self.running) > MAX_ROWS:
            table.add_row("", "", f"and {len(self.running) - MAX_ROWS} more")
        heading = f"{self.spec.settings.name}: {self.counts()}; {self.time_left()}"
        return Group(Text(heading, "bold"), table, Text(f"Best so far: {self.best_so_far()}"))
