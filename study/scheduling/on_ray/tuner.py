"""A study as Ray Tune sees it: a searcher, a scheduler, and one bounded `Tuner` after another.

The searcher and the scheduler keep no results, since the study's records are the truth. So a study
never restores a `Tuner`, which does not survive `kill -9`: it starts a new one.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from study.scheduling.on_ray.connection import Connection, connected
from study.scheduling.on_ray.crashes import Crash
from study.scheduling.on_ray.dispatcher import Dispatcher
from study.scheduling.on_ray.internals import (
    dismiss,
    environment,
    every_death_reported,
    no_trackers_imported,
)
from study.scheduling.on_ray.placement import Placement
from study.scheduling.on_ray.shared_data import SharedData
from study.scheduling.on_ray.trainable import JobRunner
from study.scheduling.trials import Trials
from study.signals import StopRequest, on_stop_signals

# A Tuner remembers all its trials, which calls for a bound. But it ends its workers when it ends,
# and each takes seconds to start again, which a Tuner for each round of a stage would pay often.
TRIALS_PER_WORKER = 200
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "inf",  # nothing reads Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
}


class _StudyOver(Exception):
    """Ends a Tuner at once. After a `tune.Stopper`, it would first write a snapshot."""


def run_on_ray(trials: Trials, address: str | None) -> None:
    stop = StopRequest()
    try:
        # ray.init installs a signal handler of its own, so ours is installed again after it.
        with on_stop_signals(stop), connected(address) as connection, on_stop_signals(stop):
            _run_tuners(trials, connection, stop)
    except SystemExit:  # raised by Ray's handler, on a SIGTERM while Ray is starting
        raise KeyboardInterrupt from None
    if stop.made:
        raise KeyboardInterrupt


def _run_tuners(trials: Trials, connection: Connection, stop: StopRequest) -> None:
    def end_if_over() -> None:
        if stop.made or trials.is_over():
            raise _StudyOver

    with (
        Placement(trials, connection.is_local) as placement,
        environment(_TUNE_SETTINGS),
        every_death_reported(),
        no_trackers_imported(),
        suppress(_StudyOver),
    ):
        while not placement.can_begin():
            end_if_over()
            time.sleep(0.1)
        dispatcher = Dispatcher(
            trials, placement, SharedData.of(trials.dataset, connection.is_local)
        )
        while True:
            end_if_over()
            bound = TRIALS_PER_WORKER * placement.at_once
            _tuner(dispatcher, bound, connection.scratch, end_if_over).fit()


def _tuner(
    dispatcher: Dispatcher, bound: int, scratch: Path, end_if_over: Callable[[], None]
) -> tune.Tuner:
    scheduler = PruningScheduler(dispatcher)
    return tune.Tuner(
        JobRunner,
        tune_config=tune.TuneConfig(
            search_alg=StudySearcher(dispatcher),
            scheduler=scheduler,
            num_samples=bound,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,  # Windows limits a path's length
        ),
        run_config=tune.RunConfig(
            name="study",
            storage_path=str(scratch / "tune"),
            callbacks=[_BetweenEvents(dispatcher, scheduler, end_if_over), _NoProgressLines()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    )


class _NotSaved:
    """A Tuner pickles its parts for `Tuner.restore`, and ours hold the whole study."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class StudySearcher(_NotSaved, Searcher):
    """Suggests the study's next trial: Optuna's proposal in a search, and later the planned ones.

    Ray's `OptunaSearch` takes one space, repeats configurations, and tells Optuna that a pruned
    trial was complete.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self._dispatcher.next_config(trial_id)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """Makes room for the next suggestion. Optuna reads the outcome from the trial's record."""
        self._dispatcher.forget(trial_id)


class PruningScheduler(_NotSaved, ASHAScheduler):
    """ASHA with the study's rule in the place of Ray's brackets, which hold one model's rungs, stop
    a trial however small its gap, and are lost with the driver."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher
        self._trials: dict[str, Trial] = {}
        self._controller: Any = None
        self.error: Exception | None = None

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """If one were raised from a hook, Tune would change its type."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._controller, self._trials[trial.trial_id] = tune_controller, trial

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """A trial that is chosen here would take a free worker though its own is starting."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._keeping_errors():
            if self._dispatcher.goes_on(trial.trial_id, result):
                return self.CONTINUE
            if not self._dispatcher.holds_back(trial.trial_id):
                return self.STOP
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._keeping_errors():
            # `trial.get_error()` reads a copy of this file, which only a snapshot makes.
            self._dispatcher.crashed(trial.trial_id, Crash.of(Path(trial.error_file).read_text()))

    def stop_those_held_back(self) -> None:
        for trial_id, keep_worker in self._dispatcher.released():
            if keep_worker:
                self._controller.stop_trial(self._trials[trial_id])
            else:
                dismiss(self._controller, self._trials[trial_id])


class _BetweenEvents(_NotSaved, tune.Callback):
    """Tune calls it at least ten times a second."""

    def __init__(
        self, dispatcher: Dispatcher, scheduler: PruningScheduler, end_if_over: Callable[[], None]
    ) -> None:
        self._dispatcher, self._scheduler, self._end_if_over = dispatcher, scheduler, end_if_over

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        try:
            if self._scheduler.error:
                raise self._scheduler.error
            self._end_if_over()
            self._dispatcher.follow_the_cluster()
            self._scheduler.stop_those_held_back()
        except Exception:
            self._dispatcher.kill_workers()  # Tune would wait 10 seconds for the busy ones
            raise


class _NoProgressLines(TrialProgressCallback):
    """Tune adds the parent class unless it is given one, and that prints even with `verbose=0`."""

    def on_trial_complete(self, *arguments: Any, **details: Any) -> None:
        pass
