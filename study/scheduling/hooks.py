"""The places where Tune asks us what to do. They pass the question on to the dispatcher."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.scheduling.dispatcher import Dispatcher


class JobSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        return self._dispatcher.next_config(trial_id)

    def on_trial_complete(self, *arguments: Any, **details: Any) -> None:
        """The scheduler has passed on every result already."""


class JobScheduler(FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dispatcher = dispatcher
        self._ended: dict[str, Callable[[], None]] = {}
        self._error: Exception | None = None

    @contextmanager
    def _deferring_errors(self) -> Iterator[None]:
        """Tune would turn our error into the text of one of its own."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune then starts waiting trials in order, without a scan of all past ones."""

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with self._deferring_errors():
            if self._dispatcher.receive(trial.trial_id, result["update"].take()):
                return self.CONTINUE
        self._ended[trial.trial_id] = lambda: tune_controller.stop_trial(trial)
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with self._deferring_errors():
            why = str(trial.get_error()).strip().splitlines()[-1]
            is_memory = OutOfMemoryError.__name__ in str(trial.get_error())
            self._dispatcher.crashed(trial.trial_id, why, is_memory)

    def between_steps(self) -> None:
        if self._error:
            raise self._error
        if (tune_id := self._dispatcher.release()) is not None:
            self._ended.pop(tune_id)()


class NoProgressLines(TrialProgressCallback):
    """Left out, Tune would add the parent class, which remembers every trial."""

    def log_result(self, *arguments: Any, **details: Any) -> None:
        pass

    on_trial_complete = log_result


class Ticker(tune.Callback):
    """Calls `tick` at least ten times a second."""

    def __init__(self, dispatcher: Dispatcher, tick: Callable[[], None]) -> None:
        self._dispatcher, self._tick = dispatcher, tick

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        self._tick()

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._dispatcher.started(trial.trial_id)
