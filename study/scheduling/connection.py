"""Starts a Ray of the study's own, or joins a cluster."""

import logging
import os
import secrets
import shlex
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from study.errors import InputError, StudyError
from study.packages import bundle
from study.scheduling.jobs import is_ray_job

CONNECT_SECONDS = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "configure_logging": False}


@dataclass(frozen=True)
class Connection:
    scratch: Path
    is_local: bool  # one node, which sees our files and will never grow
    is_ours: bool  # made for this study, so that its end ends every worker


@contextmanager
def connected(address: str | None) -> Iterator[Connection]:
    """Without an address, a study stays on this machine, whatever RAY_ADDRESS says."""
    if address is None and is_ray_job():
        address = os.environ.get("RAY_ADDRESS", "auto")
    address = None if address == "local" else address
    with ExitStack() as stack:
        stack.enter_context(_silenced())
        # Ray's sockets go here, and a socket's path may have about 100 characters.
        parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
        folder = tempfile.TemporaryDirectory(prefix="dcap", dir=parent, ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(folder))
        if ray.is_initialized():
            yield Connection(scratch, is_local=False, is_ours=False)
            return
        if address is None:
            stack.enter_context(_kept_on_this_machine())
        stack.callback(ray.shutdown)
        if address is None:
            _start(scratch)
        else:
            _join(address, scratch)
        yield Connection(scratch, is_local=address is None, is_ours=True)


@contextmanager
def _silenced() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train")]
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@contextmanager
def _kept_on_this_machine() -> Iterator[None]:
    """Listeners on loopback only, and no API server, which would probe cloud metadata addresses."""
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would leave one in the home folder
    }
    with (
        patch.dict(os.environ, settings),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(Node, "start_api_server"),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()


def _start(scratch: Path) -> None:
    # Ray heeds a container's quota, but not the cores that `taskset` or Slurm have allotted.
    allotted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cpus = None if allotted == os.cpu_count() else allotted
    try:
        with patch.object(sys, "executable", _python_for_a_shell(scratch)):
            ray.init(
                "local", num_cpus=cpus, include_dashboard=False, _temp_dir=str(scratch), **_QUIET
            )
    except (OSError, RuntimeError, ValueError) as error:
        raise StudyError(f"Ray did not start: {error}") from None


def _python_for_a_shell(scratch: Path) -> str:
    """Ray hands the path to bash unquoted, so with a space in it no worker would ever start."""
    if os.name != "posix" or shlex.quote(sys.executable) == sys.executable:
        return sys.executable
    (scratch / "python").symlink_to(sys.prefix)
    return str(scratch / "python" / os.path.relpath(sys.executable, sys.prefix))


def _join(address: str, scratch: Path) -> None:
    if address != "auto":
        _require_listener(address)
    try:
        ray.init(address, runtime_env={"py_modules": [str(bundle(scratch))]}, **_QUIET)
    except Exception as error:  # Ray has no one type for a missing cluster or a wrong token
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def _require_listener(address: str) -> None:
    """Ray itself would try for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"--address should be `auto` or the head's HOST:PORT, but is {address}. From a "
            "machine outside the cluster, use `ray submit` or `ray job submit`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
