"""Several Ray nodes on this machine, whose workers can't see the driver's folders."""

import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
RAY = Path(sys.executable).with_name("ray")


def is_isolated() -> bool:
    """`ray start` may only run where no other host can be reached, as in tests/loopback-only."""
    is_up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    return is_up == ["lo"] and os.geteuid() == 0


def wait_for(condition: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class ScratchCluster:
    def __init__(self, scratch: Path, hidden: Sequence[Path]) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.nodes: list[subprocess.Popen] = []
        self.environment = os.environ | {
            "RAY_AUTH_MODE": "token",  # older releases of Ray don't assume it when joining
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            # A dead node is noticed in seconds.
            "RAY_health_check_initial_delay_ms": "1000",
            "RAY_health_check_period_ms": "500",
        }
        self._scratch = scratch
        ours = [CHECKOUT / name for name in ("study", "data", "models", "reports")]
        self._hidden = [*ours, *hidden]

    def start_head(self) -> None:
        port, temp = self.address.rpartition(":")[2], self._scratch / "ray"
        flags = [f"--port={port}", f"--temp-dir={temp}", f"--ray-client-server-port={free_port()}"]
        self.head = self._start(["--head", "--num-cpus=0", "--include-dashboard=false", *flags], [])

    def add_node(self, cpus: int = 1, gpus: int = 0) -> None:
        flags = [f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        self.nodes.append(self._start(flags, self._hidden))

    def kill_node(self, node: subprocess.Popen) -> None:
        kill_tree(node.pid)
        node.wait()
        self.nodes.remove(node)

    def workers(self) -> list[psutil.Process]:
        found = []
        for node in self.nodes:
            for process in psutil.Process(node.pid).children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] if "JobRunner" in "".join(process.cmdline()) else []
        return found

    def _start(self, flags: list[str], hidden: Sequence[Path]) -> subprocess.Popen:
        shared = ["--block", "--disable-usage-stats", f"--object-store-memory={2**27}"]
        any_port = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        steps = [["mount", "-t", "tmpfs", "none", str(folder)] for folder in hidden]
        steps.append(["exec", str(RAY), "start", *flags, *shared, *any_port])
        script = " && ".join(map(shlex.join, steps))
        log = self._scratch / f"node-{time.monotonic_ns()}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", script],
                env=self.environment | {"PYTHONUNBUFFERED": "1"},
                cwd=self._scratch,
                stdout=output,
                stderr=output,
            )
        wait_for(lambda: "runtime started" in log.read_text() or process.poll(), "a node")
        if process.poll():
            raise RuntimeError(log.read_text())
        return process


@contextmanager
def scratch_cluster(hidden: Sequence[Path]) -> Iterator[ScratchCluster]:
    if not is_isolated():
        raise SystemExit("Start this through tests/loopback-only.")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        cluster = ScratchCluster(Path(scratch), hidden)
        cluster.start_head()
        try:
            yield cluster
        finally:
            for node in [*cluster.nodes, cluster.head]:
                kill_tree(node.pid)
                node.wait()
