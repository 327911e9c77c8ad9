"""Every use of Ray beyond its public interface, each with its reason.

They are why pyproject.toml bounds Ray's version. tests/study/test_ray_internals.py has a test for
each, which must pass before that bound is moved.
"""

import os
import secrets
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.state import state
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import ASHAScheduler


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables, from which Ray reads many of its settings, for a while."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)  # fails at once in a Ray that has renamed it
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def local_ray(scratch: Path, **options: Any) -> Iterator[None]:
    """Starts a Ray that sends nothing off this machine, and keeps its files in `scratch`."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # every process listens on loopback only
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would leave one in the home folder
    }
    tokens = AuthenticationTokenLoader.instance()
    with ExitStack() as stack:
        stack.enter_context(environment(settings))
        # This process read the first setting when it imported Ray.
        stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # The API server contacts cloud metadata addresses, even with usage statistics turned off.
        stack.enter_context(_replaced(Node, "start_api_server", lambda *args, **kwargs: None))
        # Ray keeps the first token that it has read, and a second study would reuse it.
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        stack.callback(ray.shutdown)
        with _replaced(sys, "executable", _python_for_a_shell(scratch)):
            ray.init("local", include_dashboard=False, _temp_dir=str(scratch), **options)
        yield


def _python_for_a_shell(scratch: Path) -> str:
    """Ray passes Python's path to bash unquoted, so with a space in it no worker would start."""
    if os.name != "posix" or shlex.quote(sys.executable) == sys.executable:
        return sys.executable
    (scratch / "python").symlink_to(sys.prefix)
    return str(scratch / "python" / os.path.relpath(sys.executable, sys.prefix))


def autoscaler_groups() -> list[tuple[Mapping[str, float], int]]:
    """The resources and the greatest number of each kind of node that the autoscaler may start.

    Ray's public interface shows only the nodes that exist.
    """
    config = state.get_cluster_config()
    groups = config.node_group_configs if config else []
    return [(group.resources, group.max_count) for group in groups]


@contextmanager
def without_snapshots() -> Iterator[None]:
    """Tune saves snapshots of all its trials, and keeps ended trials in memory for them.

    That can't be turned off, and makes the driver larger and slower with every trial. The run
    folder already has the records, so the step that saves the snapshot drops ended trials instead.
    """

    def drop_ended_trials(controller: TuneController, **how: object) -> None:
        controller._trials[:] = [t for t in controller._trials if t.status != t.TERMINATED]
        controller._stopped_trials.clear()
        controller._trials_to_cache.clear()

    with _replaced(TuneController, "checkpoint", drop_ended_trials):
        yield


class NoProgressLines(TrialProgressCallback):
    """Tune adds the parent class unless it is given one, and the parent remembers every trial."""

    def log_result(self, *arguments: Any, **details: Any) -> None:
        pass

    on_trial_complete = log_result


def kill_workers(trials: Iterable[Trial]) -> None:
    """Tune itself waits 10 seconds for busy workers when it ends, which a time budget can't."""
    for trial in trials:
        if trial.temporary_state.ray_actor is not None:
            ray.kill(trial.temporary_state.ray_actor)


def latest_rung(scheduler: ASHAScheduler, trial_id: int) -> tuple[float, float, int]:
    """The rung at which ASHA last judged a trial, the cut that it applied, and how many trials set
    that cut. ASHA itself says only whether to stop. tests/study/test_pruning.py tests this one."""
    bracket: Any = scheduler._brackets[0]
    epoch, scores = next(rung for rung in bracket._rungs if trial_id in rung[1])
    earlier = {other: score for other, score in scores.items() if other != trial_id}
    return epoch, float(bracket.cutoff(earlier)), len(earlier)
