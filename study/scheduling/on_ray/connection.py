"""Starts Ray on this machine, joins a cluster, or uses the Ray that the caller has started."""

import logging
import os
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from study.errors import InputError, StudyError
from study.packages import bundle
from study.scheduling import is_ray_job
from study.scheduling.on_ray.internals import local_ray

CONNECT_SECONDS = 10
_QUIET: dict[str, Any] = {"log_to_driver": False, "configure_logging": False}


@dataclass(frozen=True)
class Connection:
    scratch: Path
    is_local: bool  # one node, which sees our files and will never grow


@contextmanager
def connected(address: str | None) -> Iterator[Connection]:
    """Without an address, a study stays on this machine, whatever RAY_ADDRESS says."""
    if address is None and is_ray_job():
        address = os.environ.get("RAY_ADDRESS", "auto")
    address = None if address == "local" else address
    with ExitStack() as stack:
        stack.enter_context(_silenced())
        scratch = Path(stack.enter_context(_scratch_folder()))
        is_local = address is None and not ray.is_initialized()
        if is_local:
            try:
                stack.enter_context(local_ray(scratch, num_cpus=_allotted_cpus(), **_QUIET))
            except (OSError, RuntimeError, ValueError) as error:
                raise StudyError(f"Ray did not start: {error}") from None
        elif address and not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(address, scratch)
        yield Connection(scratch, is_local)


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    # Ray's sockets go here, and a socket's path may have about 100 characters.
    default = "/tmp" if os.name == "posix" else tempfile.gettempdir()
    parent = Path(os.environ.get("RAY_TMPDIR") or default).absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="dcap", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(
            f"Ray cannot keep its files in {parent}: {error.strerror}. Set RAY_TMPDIR to a folder "
            "that you can write to."
        ) from None


@contextmanager
def _silenced() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train")]
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _allotted_cpus() -> int | None:
    """Ray heeds a container's quota, but not the cores that `taskset` or Slurm have allotted."""
    allotted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return None if allotted == os.cpu_count() else allotted


def _join(address: str, scratch: Path) -> None:
    if address != "auto":
        _require_listener(address)
    try:
        ray.init(address, runtime_env={"py_modules": [str(bundle(scratch))]}, **_QUIET)
    except Exception as error:  # Ray has no one type for a missing cluster or a wrong token
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None


def _require_listener(address: str) -> None:
    """Fails quickly where Ray itself would keep trying for minutes."""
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
