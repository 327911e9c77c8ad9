"""Progress on stderr: one live table in a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import rich.console
import rich.progress
from rich import box
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from data.progress import Progress
from reports.records import TrialRecord, Validation, best_point
from reports.wording.phrases import METRICS, counted, score, time_range

if TYPE_CHECKING:
    from reports.records import Objective
    from study.stages.clock import Clock
    from study.stages.plan import Plan

# Outside a terminal, a line after this long a silence shows that the work is still going on.
QUIET_SECONDS = 30
MAX_ROWS = 16


class Console:
    def __init__(self, quiet: bool = False) -> None:
        self._rich = rich.console.Console(
            stderr=True,
            quiet=quiet,
            markup=False,
            emoji=False,
            highlight=False,
            force_jupyter=False,
        )
        self._is_terminal = sys.stderr.isatty() and not self._rich.is_dumb_terminal and not quiet
        self._live: Live | None = None
        self._draw: Callable[[], Group] = Group
        self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        self._rich.print(text, soft_wrap=True)
        self._last_line = time.monotonic()

    def warn(self, text: str) -> None:
        self.note(f"Warning: {text}")

    def _has_been_quiet(self) -> bool:
        return time.monotonic() - self._last_line > QUIET_SECONDS

    @contextmanager
    def preparing(self, watcher: Progress | None = None) -> Iterator[Progress]:
        bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._rich,
            transient=True,
        )
        tasks: dict[str, rich.progress.TaskID] = {}

        def report(step: str, fraction: float | None) -> None:
            if watcher:
                watcher(step, fraction)
            if step not in tasks:
                tasks[step] = bar.add_task(step, total=None if fraction is None else 1)
            bar.update(tasks[step], completed=fraction)
            if not self._is_terminal and self._has_been_quiet():
                self.note(step if fraction is None else f"{step}: {fraction:.0%}")

        with bar if self._is_terminal else nullcontext():
            yield report

    @contextmanager
    def training(self) -> Iterator[None]:
        if self._is_terminal:
            self._live = Live(
                console=self._rich,
                refresh_per_second=2,
                transient=True,
                get_renderable=lambda: self._draw(),
            )
        with self._live or nullcontext():
            yield
        self._live = None

    def show(self, plan: "Plan", clock: "Clock") -> None:
        if not self._live:
            return
        # rich draws from another thread, so all but the countdown is worked out here.
        heading, ends = f"{plan.spec.settings.name}: {counts_text(*plan.counts())}", clock.ends()
        table, best = _table(plan), Text(f"Best so far: {_best_so_far(plan)}")
        self._draw = lambda: Group(Text(f"{heading}; {_time_left(ends)}", "bold"), table, best)

    def validated(self, record: TrialRecord) -> None:
        if not self._live and self._has_been_quiet():
            point = record.curve[-1]
            progress = f"{record.unit} {point.epoch:g}"
            self.note(f"Trial {record.trial} is at {progress}, {_figures(point, record.objective)}")

    def finished(self, record: TrialRecord, plan: "Plan", clock: "Clock") -> None:
        self.show(plan, clock)
        if self._live and record.best:
            return
        name = plan.spec.spaces[record.model].described(record.params)
        star = " Best so far." if record is plan.ledger.best_trial else ""
        self.note(
            f"Trial {record.trial} ({record.stage}, {name}): {_outcome(record)}.{star} "
            f"[{counts_text(*plan.counts())}; {_time_left(clock.ends())}]"
        )


def _table(plan: "Plan") -> Table:
    metrics = _metrics(plan.spec.settings.objective)
    headings = "trial", "stage", "configuration", "at", *(METRICS[each] for each in metrics)
    table = Table(*headings, box=box.SIMPLE)
    running = [plan.ledger.unfinished[number] for number in plan.ledger.running]
    for each in running[:MAX_ROWS]:
        trial, best = each.spec, best_point(each.curve, each.spec.objective)
        figures = ["starting"]
        if best:
            progress = f"{trial.unit} {each.curve[-1].epoch:g}"
            figures = [progress, *(score(getattr(best, metric)) for metric in metrics)]
        name = Text(plan.spec.spaces[trial.model].described(trial.params))
        table.add_row(str(trial.trial), trial.stage, name, *figures)
    if len(running) > MAX_ROWS:
        table.add_row("", "", f"and {len(running) - MAX_ROWS} more")
    return table


def _best_so_far(plan: "Plan") -> str:
    leader = plan.ledger.best_trial
    if leader is None or leader.best is None:
        return "none yet"
    return (
        f"{_figures(leader.best, leader.objective)} in trial {leader.trial} "
        f"({plan.spec.spaces[leader.model].described(leader.params)})"
    )


def _time_left(ends: tuple[float, float] | None) -> str:
    if ends is None:
        return "an unknown time left"
    return f"{time_range(*(end - time.monotonic() for end in ends))} left"


def counts_text(done: Mapping[str, int], planned: Mapping[str, int]) -> str:
    return ", ".join(f"{stage} {done[stage]}/{count}" for stage, count in planned.items() if count)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02d} min"
    return f"{minutes} min {seconds:02d} s" if minutes else f"{seconds} s"


def _outcome(record: TrialRecord) -> str:
    if record.best is None:
        return f"{record.state}: {record.error}"
    return (
        f"{record.state}, validation {_figures(record.best, record.objective)} "
        f"({counted(record.epochs, record.unit)}, {duration(record.seconds)})"
    )


def _metrics(objective: "Objective") -> "list[Objective]":
    return ["auc", "logloss"] if objective in ("auc", "logloss") else [objective, "auc", "logloss"]


def _figures(point: Validation, objective: "Objective") -> str:
    metrics = _metrics(objective)
    return ", ".join(f"{METRICS[each]} {score(getattr(point, each))}" for each in metrics)
