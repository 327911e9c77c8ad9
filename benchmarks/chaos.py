"""One study under seeded, random kills of its driver, workers and nodes.

tests/loopback-only python -m benchmarks.chaos
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.scratch_cluster import ScratchCluster, scratch_cluster, wait_for
from data.prepare import prepare
from study.scheduling.in_process import local_worker
from study.store.folder import RunFolder
from study.store.records import TrialSpec
from study.training.messages import Job

VICTIMS = ("worker", "driver", "node")


def study_file(kills: int) -> dict:
    """Long enough to outlast the kills, which fall in all three stages."""
    return {
        "data": {"kind": "synthetic", "rows": 12_000},
        "models": {"dcap": {"heads": [1, 2], "layers": [1, 2], "embedding_size": 8}},
        "training": {
            "learning_rate": {"min": 3e-3, "max": 3e-2, "log": True},
            "batch_size": 128,
            "max_epochs": 5,
        },
        "search": {"trials": 2 * kills, "asha": {"grace_epochs": 2, "reduction_factor": 2}},
        "grid": {"seeds": 1 + kills // 5},
        "confirm": {"seeds": kills},
        "resources": {"checkpoint_seconds": 0, "retries": kills},
    }


class Chaos:
    def __init__(self, cluster: ScratchCluster, folder: Path, kills: int, seed: int) -> None:
        self.cluster, self.random = cluster, random.Random(seed)
        self.run, self.log, self.space = (
            folder / "run",
            folder / "driver.log",
            folder / "chaos.yaml",
        )
        self.space.write_text(json.dumps(study_file(kills)))
        self.planned = 3 * kills + 4 * (1 + kills // 5)
        self.seen: dict[str, bytes] = {}
        self.kills: list[tuple[str, str]] = []
        self.start_driver()

    def start_driver(self) -> None:
        flags = ["--space", self.space, "--out", self.run, "--address", self.cluster.address]
        with self.log.open("a") as log:
            self.driver = subprocess.Popen(
                [sys.executable, "-m", "study.run", *flags],
                env=self.cluster.environment,
                stdout=log,
                stderr=log,
            )

    def finished(self) -> int:
        """Also remembers each record as it first appeared."""
        if self.driver.poll():
            raise RuntimeError(f"the driver failed:\n{self.log.read_text()}")
        for path in self.run.glob("trials/[0-9]*.json"):
            if path.name not in self.seen:
                self.seen[path.name] = path.read_bytes()
        return len(self.seen)

    def kill(self, victim: str, after_trials: int) -> None:
        wait_for(lambda: self.finished() >= after_trials and self.cluster.workers(), "progress")
        time.sleep(self.random.uniform(0, 0.3))
        self.finished()
        self.kills.append((victim, json.loads(self.seen[max(self.seen)])["stage"]))
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
            self.start_driver()
        elif victim == "worker":
            self.random.choice(self.cluster.workers()).kill()
        else:
            self.cluster.kill_node(self.random.choice(self.cluster.nodes))
            self.cluster.add_node()

    def outcome(self) -> dict:
        if self.driver.wait(600):
            raise RuntimeError(f"the driver failed:\n{self.log.read_text()}")
        now = {path.name: path.read_bytes() for path in self.run.glob("trials/*.json")}
        records = RunFolder(self.run).records()
        announced = Counter(re.findall(r"^Trial (\d+) \(", self.log.read_text(), re.MULTILINE))
        recorded = Counter((each.stage, each.configuration, each.seed) for each in records)
        return {
            "kills": dict(Counter(victim for victim, _ in self.kills)),
            "kills by stage": dict(Counter(stage for _, stage in self.kills)),
            "planned": self.planned,
            "recorded": len(records),
            "lost": sum(now.get(name) != content for name, content in self.seen.items()),
            "repeated": sum(n - 1 for n in [*announced.values(), *recorded.values()]),
            "failed": sum(each.state == "failed" for each in records),
            "tried again": sum(each.attempts > 1 for each in records),
            "unlike an unbroken run": unlike_unbroken(RunFolder(self.run)),
            "checkpoints left": len(list(self.run.glob("running/[0-9]*"))),
        }


def unlike_unbroken(folder: RunFolder) -> int:
    """Trains every trial again in this process, and counts the learning curves that differ."""
    spec, _ = folder.read_study()
    one_thread = spec.settings.resources.model_copy(update={"cpus_per_trial": 1})
    worker, different = local_worker(prepare(spec.settings.data), one_thread), 0
    for record in folder.records():
        trial = TrialSpec(**record.model_dump(include=set(TrialSpec.model_fields)))
        curves = (update.record.curve for update in worker.run(Job(trial, None, None, 1e9)))
        different += not any(curve == record.curve for curve in curves)
    return different


def chaos(kills: int, seed: int, folder: Path, hidden: list[Path]) -> dict:
    with scratch_cluster([folder, *hidden]) as cluster:
        cluster.add_node()
        cluster.add_node()
        study = Chaos(cluster, folder, kills, seed)
        victims = [VICTIMS[index % len(VICTIMS)] for index in range(kills)]
        study.random.shuffle(victims)
        try:
            for index, victim in enumerate(victims):
                study.kill(victim, 1 + index * (study.planned - 5) // kills)
            return study.outcome()
        finally:
            study.driver.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(chaos(arguments.kills, arguments.seed, Path(scratch), []), indent=2))
