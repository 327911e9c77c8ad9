"""Every use of Ray beyond its public interface, each with the public way that fails.

They are why pyproject.toml bounds Ray's version. test_tuners.py has or names a test for
each, which must pass before that bound is moved.
"""

import os
import secrets
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.air._internal import usage
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.exceptions import RayActorError, RayTaskError
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.util.placement_group import PlacementGroup

START_ATTEMPTS = 3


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
        # This process read the first setting when it imported Ray, perhaps before our code ran.
        # `_node_ip_address` does not keep the listeners on loopback.
        stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # A local study needs no autoscaler and shows no logs, and both slow Ray's start. Only
        # `ray start` can leave them out, and it starts the API server.
        for starter in ("start_monitor", "start_log_monitor"):
            stack.enter_context(_replaced(Node, starter, lambda node: None))
        # Ray keeps the first token that it has read, whatever the variable says later.
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        stack.callback(ray.shutdown)
        with _replaced(sys, "executable", _python_for_a_shell(scratch)):
            _start_head(_temp_dir=str(scratch), **options)
        yield


def _start_head(**options: Any) -> None:
    """On a busy machine Ray gives up on its own agents, after a time that can't be set."""
    heads: list[Node] = []
    # The API server contacts cloud metadata addresses. Neither `include_dashboard=False` nor
    # turning off the usage statistics stops that.
    with _replaced(Node, "start_api_server", lambda head, **how: heads.append(head)):
        for attempt in range(1, START_ATTEMPTS + 1):
            try:
                ray.init("local", include_dashboard=False, **options)
                return
            except Exception as error:  # Ray raises this very type
                while heads:  # `ray.shutdown` does not know a head that failed to start
                    heads.pop().kill_all_processes(check_alive=False, wait=True)
                if attempt == START_ATTEMPTS or "timed out during startup" not in str(error):
                    raise RuntimeError(error) from error
                ray.shutdown()


def _python_for_a_shell(scratch: Path) -> str:
    """Ray passes Python's path to bash unquoted, so with a space in it no worker would start."""
    if os.name != "posix" or shlex.quote(sys.executable) == sys.executable:
        return sys.executable
    (scratch / "python").symlink_to(sys.prefix)
    return str(scratch / "python" / os.path.relpath(sys.executable, sys.prefix))


@dataclass(frozen=True)
class AutoscalerAnswer:
    starting: int = 0  # nodes
    failure: str = ""  # why the latest launch failed
    has_refused: bool = False


def autoscaler_answer(groups: Collection[PlacementGroup]) -> AutoscalerAnswer:
    """What `ray status` would show, which has no public interface. Ray's older autoscaler, and a
    cluster without one, give an empty answer."""
    reply = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())
    state = reply.autoscaling_state
    starting = len(state.pending_instances) + sum(n.count for n in state.pending_instance_requests)
    failed = max(state.failed_instance_requests, key=lambda each: each.failed_ts, default=None)
    refused = {each.details.partition(":")[0] for each in state.infeasible_gang_resource_requests}
    # Where nodes are added by hand, the autoscaler only watches, and calls all else infeasible.
    is_managed = any(node.instance_id for node in reply.cluster_resource_state.node_states)
    all_refused = bool(groups) and all(group.id.hex() in refused for group in groups)
    has_refused = is_managed and all_refused and not starting
    return AutoscalerAnswer(starting, failed.reason if failed else "", has_refused)


@contextmanager
def every_death_reported() -> Iterator[None]:
    """Tune ends with a RuntimeError when Ray kills a worker for lack of memory, since it expects
    only two types of error. This passes every other type on as the death of the worker.

    `FailureConfig` does not reach that error. Catching it and starting another Tuner would end
    the trials of every other worker too.
    """
    original = RayActorManager._actor_task_failed

    def task_failed(
        manager: RayActorManager, tracked_actor_task: Any, exception: Exception
    ) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        original(manager, tracked_actor_task, exception)

    with _replaced(RayActorManager, "_actor_task_failed", task_failed):
        yield


@contextmanager
def no_trackers_imported() -> Iterator[None]:
    """To count callbacks for its usage statistics, even where they are off, Tune imports MLflow,
    Weights & Biases and Comet if they are installed. That costs the driver seconds and memory."""
    with _replaced(usage, "tag_callbacks", lambda callbacks: False):
        yield


def dismiss(controller: TuneController, trial: Trial) -> None:
    """Ends a trial and its worker. The public `stop_trial` keeps the worker for the next trial,
    even a dead one. For a trial that has not started, it goes on reserving a worker, and from then
    on Tune reuses none that has other resources."""
    if trial.status == Trial.PENDING and trial in controller._staged_trials:
        controller._unstage_trial_with_resources(trial)
    controller._schedule_trial_stop(trial, exception=InterruptedError())
