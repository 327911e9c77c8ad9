"""Runs a study's trials under Ray Tune, until none is left or it is told to stop."""

import os
from contextlib import suppress
from unittest.mock import patch

from ray import tune
from ray.tune.execution.tune_controller import TuneController

from study.scheduling.connection import Connection, connected
from study.scheduling.dispatcher import Dispatcher
from study.scheduling.hooks import JobScheduler, JobSearcher, NoProgressLines, Ticker
from study.scheduling.placement import Placement
from study.scheduling.trainable import JobRunner, SharedData
from study.signals import StopRequest, on_stop_signals
from study.stages.driver import Driver

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
}


class _Leave(BaseException):
    """Leaves Tune at once. Ending the connection then ends the workers."""


class _LeaveTidily(Exception):
    """Has Tune end its workers first, which takes seconds."""


def _forget_ended_trials(controller: TuneController, **how: object) -> None:
    """Takes the place of Tune's snapshots, which our records make needless. Tune would keep every
    trial in memory for them."""
    controller._trials[:] = [each for each in controller._trials if each.status != each.TERMINATED]
    controller._stopped_trials.clear()
    controller._trials_to_cache.clear()


def run_on_ray(driver: Driver, address: str | None) -> None:
    stop = StopRequest()
    try:
        # Twice, since ray.init installs a handler of its own.
        with on_stop_signals(stop), connected(address) as connection, on_stop_signals(stop):
            _tune(driver, connection, stop)
    except SystemExit:  # from that handler
        raise KeyboardInterrupt from None
    if stop.made:
        raise KeyboardInterrupt


def _tune(driver: Driver, connection: Connection, stop: StopRequest) -> None:
    placement = Placement(driver, connection.is_local)
    dispatcher = Dispatcher(driver, placement, SharedData.of(driver.dataset, connection.is_local))
    scheduler = JobScheduler(dispatcher)

    def tick() -> None:
        scheduler.between_steps()
        if stop.made or driver.is_over():
            raise _Leave if connection.is_ours else _LeaveTidily
        placement.refresh()
        dispatcher.explain_a_long_wait()

    with (
        patch.dict(os.environ, _TUNE_SETTINGS),
        patch.object(TuneController, "checkpoint", _forget_ended_trials),
        suppress(_Leave, _LeaveTidily),
    ):
        tune.run(
            JobRunner,
            name="study",
            num_samples=-1,
            search_alg=JobSearcher(dispatcher),
            scheduler=scheduler,
            callbacks=[Ticker(dispatcher, tick), NoProgressLines()],
            reuse_actors=True,
            storage_path=str(connection.scratch / "tune"),
            verbose=0,
        )
