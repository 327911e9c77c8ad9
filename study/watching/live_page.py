"""Keeps report.html current while a study runs.

One thread rewrites a small script with the study's status, which is also its sign of life. Another
rebuilds the page as often as its share of the time allows. Neither touches the driver's plan, and
no error of theirs reaches a trial.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Self

from data.atomic import remove
from reports.records import TrialRecord
from reports.status import Status
from study.errors import StudyError
from study.results.result import load_result, one_writer, write_page
from study.results.status import trials_status
from study.spec.study import StudySpec
from study.stages.clock import Clock
from study.stages.plan import Plan
from study.store.folder import RunFolder, require_in_place, write_file
from study.store.records import Unfinished
from study.watching.console import Console

HEARTBEAT_SECONDS = 3.0  # scripts/status.js gives a study up after several of them
PAGE_SECONDS = 5.0  # the least time between two pages
PREPARING_SECONDS = 15.0  # data that takes longer gets a page before the first trial
# Shares of the study's time. In a long study, they and the heartbeat stay under 2%.
PAGE_SHARE, ESTIMATE_SHARE = 0.012, 0.002
FREE_PAGE_SECONDS = 3.0  # a short study's trials end too quickly for its share


class _Allowance:
    """CPU time for a repeated task: `free` seconds, and a share of the time that has passed."""

    def __init__(self, share: float, free: float = 0.0) -> None:
        self._share, self._free, self._began = share, free, time.monotonic()
        self._spent = self._last_cost = 0.0

    def covers_another(self) -> bool:
        earned = self._free + self._share * (time.monotonic() - self._began)
        return self._spent + self._last_cost <= earned

    @contextmanager
    def spending(self) -> Iterator[None]:
        before = time.thread_time()
        try:
            yield
        finally:
            self._last_cost = time.thread_time() - before
            self._spent += self._last_cost


@dataclass(frozen=True)
class _Snapshot:
    """What the driver last showed. It is replaced whole, so the threads need no lock."""

    activity: str = ""
    basis: tuple[int, ...] = ()  # the counts and the estimate hold until this changes
    records: list[TrialRecord] = field(default_factory=list)
    done: dict[str, int] = field(default_factory=dict)
    planned: dict[str, int] = field(default_factory=dict)
    ends: tuple[float, float] | None = None  # on the monotonic clock
    running: list[Unfinished] = field(default_factory=list)


class LivePage:
    """A context manager around a whole study. It ends after the final report is written."""

    def __init__(self, spec: StudySpec, path: Path, console: Console) -> None:
        self._spec, self._console = spec, console
        self._folder = RunFolder(path)  # unclaimed, so that it never moves a record
        self._began = time.monotonic()
        self._now = _Snapshot("Preparing the data")
        self._trials_on_page: int | None = None  # None while the page is from an earlier run
        self._pages = _Allowance(PAGE_SHARE, FREE_PAGE_SECONDS)
        self._estimates = _Allowance(ESTIMATE_SHARE, free=0.5)
        self._has_claim = self._has_written = self._has_warned = self._is_ending = False
        self._writing = threading.Lock()
        self._over = threading.Event()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        import_module("reports.page.status")  # two threads that import at once can both fail
        self._repeat(self._beat, HEARTBEAT_SECONDS)
        return self

    def __exit__(self, *error: object) -> None:
        self._over.set()
        for thread in self._threads:
            thread.join()
        with suppress(OSError, StudyError):
            require_in_place(self._folder.path)
            if self._has_written and not self._folder.study_file.exists():
                remove(self._folder.page)  # the data was refused, and there is no study
                remove(self._folder.status_script)
            elif self._has_claim:
                self._attempt(lambda: self._write_script(None))

    def preparing(self, step: str, fraction: float | None) -> None:
        share = "" if fraction is None else f", {fraction:.0%}"
        self._now = _Snapshot(f"Preparing the data ({step}{share})")

    @contextmanager
    def following(self, plan: Plan, clock: Clock) -> Iterator[None]:
        """Shows the trials, in a folder that the caller has claimed. Afterwards report.html is left
        to the final report, and the heartbeat goes on until that is written."""
        import_module("reports.outputs")  # the final report needs it anyway
        self._spec = plan.spec  # now with the values that its file left out
        self.show(plan, clock)
        self._has_claim = True
        self._attempt(self._beat)
        self._repeat(self._rebuild, PAGE_SECONDS)
        try:
            yield
        finally:
            self._is_ending = True
            self._now = replace(self._now, activity="Saving the model and the report", running=[])

    def show(self, plan: Plan, clock: Clock) -> None:
        ledger, now = plan.ledger, self._now
        basis = len(ledger.records), clock.slots, len(ledger.running)
        if basis != now.basis and self._estimates.covers_another():
            with self._estimates.spending():
                now = _Snapshot("", basis, list(ledger.records), *plan.counts(), clock.ends())
        self._now = replace(now, running=[ledger.unfinished[each] for each in ledger.running])

    def _status(self) -> Status:
        now, moment = self._now, time.monotonic()
        return trials_status(self._spec, now.records, now.running).model_copy(
            update={
                "is_running": True,
                "at": time.time(),
                "activity": now.activity,
                "done": now.done,
                "planned": now.planned,
                "seconds_left": now.ends and tuple(end - moment for end in now.ends),
            }
        )

    def _write_script(self, status: Status | None) -> None:
        from reports.page.status import edition_of, status_script

        write_file(self._folder.status_script, status_script(status, edition_of(self._folder.page)))

    def _beat(self) -> None:
        from reports.page.status import opening_page

        with self._writing:
            if not self._has_claim and not self._may_write_unclaimed():
                return
            self._write_script(status := self._status())
            if not self._has_written and not self._is_ending:
                if not self._folder.page.exists():  # or it would replace results with less
                    write_file(self._folder.page, opening_page(self._spec.settings.name, status))
                    self._trials_on_page = 0
                self._has_written = True
                self._console.note(f"Live report: {self._folder.page}")

    def _may_write_unclaimed(self) -> bool:
        """Long preparation gets a page too, unless the folder holds a study or other files."""
        return time.monotonic() - self._began > PREPARING_SECONDS and self._folder.is_empty()

    def _rebuild(self) -> None:
        trials = len(self._now.records)
        if trials == self._trials_on_page or not self._pages.covers_another():
            return
        with self._pages.spending(), one_writer(self._folder):
            if self._is_ending:
                return
            write_page(load_result(self._folder), self._status())
        self._trials_on_page = trials
        self._beat()

    def _repeat(self, step: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self._over.wait(seconds):
                self._attempt(step)

        self._threads.append(threading.Thread(target=loop, name="live report", daemon=True))
        self._threads[-1].start()

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                self._console.warn(f"the live report is out of date, but trials go on: {error}")
