"""Progress on stderr: one live table in a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.console
import rich.progress
from rich.live import Live

from data.progress import Progress
from study.commands.progress import Snapshot, configuration_text, counts_text, outcome
from study.store.records import TrialRecord

if TYPE_CHECKING:
    from study.stages.clock import Clock
    from study.stages.plan import Plan

# Outside a terminal, a line after this long a silence shows that the work is still going on.
QUIET_SECONDS = 30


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
        self._snapshot: Snapshot | None = None
        self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        self._rich.print(text, soft_wrap=True)
        self._last_line = time.monotonic()

    def warn(self, text: str) -> None:
        self.note(f"Warning: {text}")

    def _has_been_quiet(self) -> bool:
        return time.monotonic() - self._last_line > QUIET_SECONDS

    @contextmanager
    def preparing(self) -> Iterator[Progress]:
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
            if step not in tasks:
                tasks[step] = bar.add_task(step, total=None if fraction is None else 1)
            bar.update(tasks[step], completed=fraction)
            if not self._is_terminal and self._has_been_quiet():
                self.note(step if fraction is None else f"{step}: {fraction:.0%}")

        if self._is_terminal:
            with bar:
                yield report
        else:
            yield report

    @contextmanager
    def training(self) -> Iterator[None]:
        if not self._is_terminal:
            yield
            return
        with Live(console=self._rich, refresh_per_second=2, transient=True) as self._live:
            yield
        self._live = None

    def show(self, plan: "Plan", clock: "Clock") -> None:
        ledger = plan.ledger
        running = [ledger.unfinished[number] for number in ledger.running]
        self._snapshot = Snapshot(
            plan.spec, *plan.counts(), running, ledger.best_trial, clock.end()
        )
        if self._live:
            self._live.update(self._snapshot)

    def validated(self, record: TrialRecord) -> None:
        if not self._live and self._has_been_quiet():
            point = record.curve[-1]
            self.note(f"Trial {record.trial} is at epoch {point.epoch:g}, AUC {point.auc:.4f}")

    def finished(self, record: TrialRecord) -> None:
        if (now := self._snapshot) is None or (self._live and record.best):
            return
        name = configuration_text(now.spec, record.model, record.params)
        star = " Best so far." if record is now.leader else ""
        self.note(
            f"Trial {record.trial} ({record.stage}, {name}): {outcome(record)}.{star} "
            f"[{counts_text(now.done, now.planned)}; {now.time_left()}]"
        )
