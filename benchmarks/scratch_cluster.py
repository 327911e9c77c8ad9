"""Several Ray nodes on this machine, whose workers can't see the driver's folders."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FakeMultiNodeProvider,
)

CHECKOUT = Path(__file__).resolve().parents[1]
RAY = Path(sys.executable).with_name("ray")
START_ATTEMPTS = 3
_SCALING = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
}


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


def _launcher_file(address: str, worker: Mapping[str, Any]) -> dict[str, Any]:
    """Ray's fake provider starts processes where a real one would start machines."""
    resources = {"object_store_memory": 2**27, **worker["resources"]}
    return {
        "cluster_name": "scratch",
        "max_workers": worker["max_workers"],
        "idle_timeout_minutes": 0.5,  # a busy driver needs time to give a new node its trial
        "provider": {
            # The type `fake_multinode` reads its defaults from a file that Ray's wheel lacks.
            "type": "external",
            "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
            "gcs_address": address,
            "head_node_id": FAKE_HEAD_NODE_ID,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{role}setup_commands": [] for role in ("", "head_", "worker_")},
        **{f"{role}_start_ray_commands": [] for role in ("head", "worker")},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {**worker, "resources": resources, "node_config": {}},
        },
    }


class ScratchCluster:
    def __init__(self, scratch: Path, hidden: Sequence[Path]) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.nodes: list[subprocess.Popen] = []
        self.drivers: list[subprocess.Popen] = []  # these too are killed at the end
        self.environment = os.environ | {
            "RAY_AUTH_MODE": "token",  # older releases of Ray don't assume it when joining
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "DCAP_STUDY_LOGICAL_GPUS": "1",
            "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the workers
            # A worker that Ray starts ahead lacks the study's code, and would never be used.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            # A dead node is noticed in seconds.
            "RAY_health_check_initial_delay_ms": "1000",
            "RAY_health_check_period_ms": "500",
        }
        self.scratch = scratch
        ours = [CHECKOUT / name for name in ("study", "data", "models", "reports")]
        self._hidden = [*ours, *hidden]
        # Without grpc, nodes run as with `ray[tune]` alone. With the dashboard's packages, a node's
        # agent loads for so long that on a busy machine its raylet gives up.
        (scratch / "minimal").mkdir()
        (scratch / "minimal/grpc.py").write_text("raise ModuleNotFoundError")

    def start_head(self, autoscaled: Mapping[str, Any] | None = None) -> None:
        """`autoscaled` is a node type of a launcher file. Ray's own autoscaler then starts such
        nodes as they are needed, as children of the head."""
        port, temp = self.address.rpartition(":")[2], self.scratch / "ray"
        flags = [f"--port={port}", f"--temp-dir={temp}"]
        flags += ["--head", "--num-cpus=0", "--include-dashboard=false"]
        if autoscaled is None:
            self.head = self._start(flags, [], {})
            return
        launcher = self.scratch / "launcher.json"
        launcher.write_text(json.dumps(_launcher_file(self.address, autoscaled)))
        self.head = self._start(
            [*flags, f"--autoscaling-config={launcher}"], self._hidden, _SCALING
        )

    def add_node(self, cpus: int = 1, gpus: int = 0, **variables: str) -> None:
        flags = [f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        self.nodes.append(self._start(flags, self._hidden, variables))

    def autoscaled_nodes(self) -> list[psutil.Process]:
        """The raylet of each node that the autoscaler has started."""
        found = []
        for process in psutil.Process(self.head.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name() == "raylet" and process.ppid() != self.head.pid:
                    found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
        return found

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

    def _start(
        self, flags: list[str], hidden: Sequence[Path], variables: Mapping[str, str]
    ) -> subprocess.Popen:
        shared = ["--block", "--disable-usage-stats", f"--object-store-memory={2**27}"]
        shared.append("--include-log-monitor=false")
        any_port = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        steps = [["mount", "-t", "tmpfs", "none", str(folder)] for folder in hidden]
        steps.append(["exec", str(RAY), "start", *flags, *shared, *any_port])
        script = " && ".join(map(shlex.join, steps))
        paths = filter(None, [variables.get("PYTHONPATH"), str(self.scratch / "minimal")])
        own = {**variables, "PYTHONUNBUFFERED": "1", "PYTHONPATH": os.pathsep.join(paths)}
        # On a busy machine a raylet may give up on its agents, after a time that can't be set.
        for _ in range(START_ATTEMPTS):
            log = self.scratch / f"node-{time.monotonic_ns()}.log"
            with log.open("w") as output:
                process = subprocess.Popen(
                    ["unshare", "--mount", "sh", "-c", script],
                    env=self.environment | own,
                    cwd=self.scratch,
                    start_new_session=True,  # Linux then shares the cores evenly among the nodes
                    stdout=output,
                    stderr=output,
                )
            if _has_started(process, log):
                return process
        raise RuntimeError(log.read_text())


def _has_started(node: subprocess.Popen, log: Path) -> bool:
    wait_for(lambda: "runtime started" in log.read_text() or node.poll(), "a node")
    return not node.poll()


@contextmanager
def scratch_cluster(
    hidden: Sequence[Path], autoscaled: Mapping[str, Any] | None = None
) -> Iterator[ScratchCluster]:
    if not is_isolated():
        raise SystemExit("Start this through tests/loopback-only.")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        cluster = ScratchCluster(Path(scratch), hidden)
        cluster.start_head(autoscaled)
        try:
            yield cluster
        finally:
            for process in [*cluster.drivers, *cluster.nodes, cluster.head]:
                if process.poll() is None:
                    kill_tree(process.pid)
                    process.wait()
