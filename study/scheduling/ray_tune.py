"""Runs a study's trials under Ray Tune. Tune's hooks pass each decision on to the dispatcher."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.scheduling.connection import Connection, connected
from study.scheduling.crashes import Crash
from study.scheduling.demand import Demand
from study.scheduling.dispatcher import Dispatcher
from study.scheduling.placement import Placement
from study.scheduling.ray_internals import (
    NoProgressLines,
    dismiss,
    environment,
    error_text,
    every_death_reported,
    kill_workers,
    results_released,
    without_snapshots,
)
from study.scheduling.trainable import JobRunner, SharedData
from study.signals import StopRequest, on_stop_signals
from study.stages.driver import Driver

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
}


class _StudyOver(Exception):
    """Ends `tune.run`. After a `tune.Stopper`, Tune would fail for lack of a snapshot."""


def run_on_ray(driver: Driver, address: str | None) -> None:
    stop = StopRequest()
    try:
        # ray.init installs a signal handler of its own, so ours is installed again after it.
        with on_stop_signals(stop), connected(address) as connection, on_stop_signals(stop):
            _tune(driver, connection, stop)
    except SystemExit:  # raised by Ray's handler, on a SIGTERM while Ray is starting
        raise KeyboardInterrupt from None
    if stop.made:
        raise KeyboardInterrupt


def _tune(driver: Driver, connection: Connection, stop: StopRequest) -> None:
    def end_if_over() -> None:
        if stop.made or driver.clock.is_over():
            raise _StudyOver

    with Demand() as demand, suppress(_StudyOver):
        placement = Placement(driver, demand, connection.is_local)
        while not placement.can_begin():
            end_if_over()
            time.sleep(0.1)
        data = SharedData.of(driver.dataset, connection.is_local)
        _run_jobs(Dispatcher(driver, placement, data), connection.scratch, end_if_over)


def _run_jobs(dispatcher: Dispatcher, scratch: Path, end_if_over: Callable[[], None]) -> None:
    scheduler = _JobScheduler(dispatcher)

    def before_step() -> None:
        scheduler.raise_deferred_error()
        end_if_over()
        dispatcher.follow_the_cluster()
        scheduler.end_released_trials()

    with (
        environment(_TUNE_SETTINGS),
        without_snapshots(),
        every_death_reported(),
        results_released(),
    ):
        tune.run(
            JobRunner,
            name="study",
            num_samples=-1,
            search_alg=_JobSearcher(dispatcher),
            scheduler=scheduler,
            callbacks=[_Events(dispatcher, before_step), NoProgressLines()],
            reuse_actors=True,
            storage_path=str(scratch / "tune"),
            verbose=0,
        )


class _JobSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self._dispatcher.next_config(trial_id)

    def on_trial_complete(self, *arguments: Any, **details: Any) -> None:
        """There is nothing to do, since the scheduler has passed on every result."""


class _JobScheduler(FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher
        self._trials: dict[str, Trial] = {}
        self._controller: Any = None
        self._error: Exception | None = None

    @contextmanager
    def _deferring_errors(self) -> Iterator[None]:
        """Keeps an error for later. Raised in a hook, Tune would change its type."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """With no choice made here, Tune starts trials in order and doesn't scan past ones."""

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._controller, self._trials[trial.trial_id] = tune_controller, trial

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._deferring_errors():
            if self._dispatcher.receive(trial.trial_id, result["message"].take()):
                return self.CONTINUE
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._deferring_errors():
            del self._trials[trial.trial_id]
            self._dispatcher.crashed(trial.trial_id, Crash.of(error_text(trial)))

    def raise_deferred_error(self) -> None:
        if self._error:
            raise self._error

    def end_released_trials(self) -> None:
        for tune_id, keep_worker in self._dispatcher.released():
            trial = self._trials.pop(tune_id)
            if keep_worker:
                self._controller.stop_trial(trial)
            else:
                dismiss(self._controller, trial)


class _Events(tune.Callback):
    """Calls `before_step` at least ten times a second. If that raises, Tune ends."""

    def __init__(self, dispatcher: Dispatcher, before_step: Callable[[], None]) -> None:
        self._dispatcher, self._before_step = dispatcher, before_step

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        try:
            self._before_step()
        except Exception:
            kill_workers(trials)
            raise

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._dispatcher.started(trial.trial_id)
