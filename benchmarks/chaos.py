"""One study with every stage, under seeded, random kills of its driver, workers and nodes.

tests/loopback-only python -m benchmarks.chaos [--kills 100]
"""

import argparse
import json
import math
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import median

import psutil

import study
from benchmarks.scratch_cluster import ScratchCluster, scratch_cluster, wait_for
from data.prepare import prepare
from reports.records import TrialSpec
from study.scheduling.in_process import local_worker
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.training.messages import Job

VICTIMS = ("worker", "driver", "node", "worker", "worker")  # a worker is the quickest to replace
# The steps after the last trial are too brief to hit by chance. So the driver kills itself just
# before it would put one of these in place: first the model, then the blend, then each output.
OUTPUTS = ("trials.csv", "summary.json", "best.yaml")
LAST_WRITES = ("model", "blend.json", *OUTPUTS)
DRIVER = """
import os, runpy, sys
fatal = sys.argv.pop(1)
def hook(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == fatal:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
runpy.run_module("study.run", run_name="__main__")
"""


def study_file(kills: int) -> dict:
    """Tiny trials, about two for each kill. With so small a margin, `auto` keeps adding seeds."""
    rate = {"learning_rate": {"min": 3e-3, "max": 0.1, "log": True}}
    trees = {"training": {**rate, "max_epochs": 20, "validate_every": 5}}
    asha = {"grace_epochs": 2, "reduction_factor": 2}
    return {
        "data": {"kind": "synthetic", "rows": 3000, "users": 40, "items": 30},
        "models": {
            "dcap": {"heads": [1, 2], "layers": [1, 2], "embedding_size": 8, "dense_layers": [16]},
            "lightgbm": trees,
            "catboost": trees | {"depth": 3},
        },
        "training": {**rate, "batch_size": 128, "max_epochs": 4},
        "margin": 1e-4,
        "ensemble": True,
        "search": {"trials": 2 + kills // 4, "stop_early": False, "asha": asha},
        "grid": {"max_seeds": 2 + kills // 8},
        "confirm": {"top": 1 + kills // 50, "max_seeds": 3 + kills // 20},
        "resources": {"checkpoint_seconds": 0, "retries": kills},
    }


class Chaos:
    def __init__(self, cluster: ScratchCluster, folder: Path, kills: int, seed: int) -> None:
        self.cluster, self.random, self.wanted = cluster, random.Random(seed), kills
        self.run, self.log = RunFolder(folder / "run"), folder / "driver.log"
        self.space = folder / "chaos.yaml"
        self.space.write_text(json.dumps(study_file(kills)))
        self.seen: dict[str, bytes] = {}
        self.kills: list[tuple[str, str]] = []  # the victim, and the stage
        self.start_driver()

    def start_driver(self, fatal_write: str = LAST_WRITES[0]) -> None:
        flags = ["--space", self.space, "--out", self.run.path, "--address", self.cluster.address]
        with self.log.open("a") as log:
            self.driver = subprocess.Popen(
                [sys.executable, "-c", DRIVER, fatal_write, *flags],
                env=self.cluster.environment,
                stdout=log,
                stderr=log,
            )

    def expect(self, status: int) -> None:
        self.reaches(math.inf)
        if self.driver.returncode != status:
            raise RuntimeError(f"the driver's status was not {status}:\n{self.log.read_text()}")

    def finished(self) -> int:
        """Also remembers each record as it first appeared."""
        for path in self.run.path.glob("trials/[0-9]*.json"):
            if path.name not in self.seen:
                self.seen[path.name] = path.read_bytes()
        return len(self.seen)

    def usual_trial_seconds(self) -> float:
        return median(json.loads(each)["seconds"] for each in self.seen.values())

    def plan(self) -> Plan:
        return Plan(self.run.read_study()[0], self.run.records())

    def kill_during_trials(self, count: int) -> None:
        """Spreads the kills over the most trials that can still come. Fewer may come."""
        victims, due = list(islice(cycle(VICTIMS), count)), 1
        self.random.shuffle(victims)
        while victims and self.reaches(due):
            time.sleep(self.random.uniform(0, self.usual_trial_seconds()))
            self.kill(victims.pop())
            spaces = (plan := self.plan()).ledger.active_spaces()
            most = sum(s.fewest_and_most_left(each)[1] for s in plan.stages for each in spaces)
            due = self.finished() + max(1, most // (len(victims) + 1) - 1)

    def reaches(self, trials: float) -> bool:
        """Waits for that many finished trials. Returns False if the driver ends first."""

        def has_come() -> bool:
            return self.finished() >= trials or self.driver.poll() is not None

        try:
            wait_for(has_come, "progress", 600)
        except TimeoutError:
            raise RuntimeError(f"the study has stalled:\n{self.log.read_text()}") from None
        return self.driver.returncode is None

    def kill(self, victim: str) -> None:
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
            self.start_driver()
        elif victim == "node":
            doomed = self.random.choice(self.cluster.nodes)
            # Without the pause, most trials would run while its successor starts.
            self.driver.send_signal(signal.SIGSTOP)
            self.cluster.add_node()
            self.driver.send_signal(signal.SIGCONT)
            self.cluster.kill_node(doomed)
        else:
            try:
                self.random.choice(self.cluster.workers()).kill()
            except (IndexError, psutil.NoSuchProcess):
                return  # the last trial has just ended
        self.note(victim, json.loads(self.seen[max(self.seen)])["stage"])

    def note(self, victim: str, stage: str) -> None:
        self.kills.append((victim, stage))
        print(f"Kill {len(self.kills)}: {victim}, {stage}, {len(self.seen)} done", file=sys.stderr)

    def kill_during_the_ending(self) -> None:
        """Makes all the kills that are left."""
        writes = list(islice(chain(LAST_WRITES, cycle(OUTPUTS)), self.wanted - len(self.kills)))
        for name, next_name in zip(writes, [*writes[1:], ""], strict=True):
            self.expect(-signal.SIGKILL)
            self.note("driver", "report" if name in OUTPUTS else name)
            self.start_driver(next_name)
        self.expect(0)

    def outcome(self) -> dict:
        now = {path.name: path.read_bytes() for path in self.run.path.glob("trials/*.json")}
        records = self.run.records()
        announced = Counter(re.findall(r"^Trial (\d+) \(", self.log.read_text(), re.MULTILINE))
        recorded = Counter((each.stage, each.configuration, each.seed) for each in records)
        return {
            "kills": dict(Counter(victim for victim, _ in self.kills)),
            "kills by stage": dict(Counter(stage for _, stage in self.kills)),
            "trials": dict(Counter(each.stage for each in records)),
            "tried again": sum(each.attempts > 1 for each in records),
            "blend members": len(self.run.read_blend().members),
            "faults": {
                "missing": self.plan().trials_left(),
                "lost": sum(now.get(name) != content for name, content in self.seen.items()),
                "repeated": sum(n - 1 for n in [*announced.values(), *recorded.values()]),
                "failed": sum(each.state == "failed" for each in records),
                "unlike an unbroken run": unlike_unbroken(self.run),
                "results unlike an unbroken ending": self.unlike_an_unbroken_ending(),
                "checkpoints left": len(list(self.run.path.glob("running/*"))),
            },
        }

    def unlike_an_unbroken_ending(self) -> int:
        """Fits the blend and saves the model again, from the same trials."""
        left_out = shutil.ignore_patterns(*LAST_WRITES)
        copy = shutil.copytree(self.run.path, self.run.path.with_name("copy"), ignore=left_out)
        study.run_study(self.space, out=copy, in_process=True, quiet=True)

        def results(run: RunFolder) -> tuple[object, ...]:
            study.load_model(run.path)  # checks each file against the checksums in model.json
            blend = run.read_blend().model_dump(exclude={"scored_rows_per_second", "latency_ms"})
            return blend, (run.model / "model.json").read_text()

        return sum(a != b for a, b in zip(results(self.run), results(RunFolder(copy)), strict=True))


def unlike_unbroken(folder: RunFolder) -> int:
    """Trains every trial again in this process, and counts those whose learning curve, calibration
    or test figures differ."""
    settings = folder.read_study()[0].settings
    one_thread = settings.resources.model_copy(update={"cpus_per_trial": 1})
    worker, different = local_worker(prepare(settings.data), one_thread), 0
    for record in folder.records():
        trial = TrialSpec(**record.model_dump(include=set(TrialSpec.model_fields)))
        again = (
            each.record for each in worker.run(Job(trial, None, None, 1e9, settings.calibrate))
        )
        wanted = record.curve, record.correction, record.test
        different += not any((each.curve, each.correction, each.test) == wanted for each in again)
    return different


def chaos(kills: int, seed: int, folder: Path, hidden: list[Path]) -> dict:
    with scratch_cluster([folder, *hidden]) as cluster:
        cluster.add_node()
        cluster.add_node()
        havoc = Chaos(cluster, folder, kills, seed)
        try:
            havoc.kill_during_trials(kills - max(1, min(len(LAST_WRITES), kills - 3)))
            havoc.kill_during_the_ending()
        finally:
            havoc.driver.kill()
    return havoc.outcome()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the run and the driver's log")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(arguments.keep or scratch).absolute()).mkdir(exist_ok=True)
        outcome = chaos(arguments.kills, arguments.seed, folder, [])
    print(json.dumps(outcome, indent=2))
    sys.exit(any(outcome["faults"].values()))
