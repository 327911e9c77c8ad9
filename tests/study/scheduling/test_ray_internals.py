"""Each use of Ray's internals, against a real Ray. test_local_ray.py has two more: that a local
Ray keeps to this machine, and that it starts from a Python with a space in its path.
test_clusters.py covers the autoscaler's answers, and trials that are dismissed."""

import inspect
import json
import subprocess
import sys

import pytest
from ray._private.node import Node

from tests.study.studies import FAULTY, tiny

pytestmark = pytest.mark.ray

# Runs two studies in one process, and prints what Tune held and did.
PROBE = """
import json, os, sys, time, psutil, ray, study
from ray.tune.progress_reporter import TrialProgressCallback
from ray._private.node import Node
from study.scheduling import ray_internals, ray_tune

seen = {"most trials held": 0, "progress lines": 0, "most heads": 0, "most objects": 0}
on_step_begin, kill_workers = ray_tune._Events.on_step_begin, ray_tune.kill_workers

def count_trials(self, iteration, trials, **info):
    seen["most trials held"] = max(seen["most trials held"], len(trials))
    objects = len(ray._private.worker.global_worker.core_worker.get_all_reference_counts())
    seen["most objects"] = max(seen["most objects"], objects)
    on_step_begin(self, iteration, trials, **info)

def note_the_end(trials):
    heads = sum(each.name() == "gcs_server" for each in psutil.Process().children())
    seen["most heads"] = max(seen["most heads"], heads)
    seen["autoscaler"] = vars(ray_internals.autoscaler_answer([]))
    seen["ended"] = time.monotonic()
    seen["busy at the end"] = sum(each.status == "RUNNING" for each in trials)
    kill_workers(trials)

def time_out_once(node, original=Node.start_ray_processes):
    Node.start_ray_processes = original
    raise Exception("The current node timed out during startup.")

def count_line(*arguments, **details):
    seen["progress lines"] += 1

def run_tune(*arguments, original=ray_tune._tune):
    original(*arguments)
    seen["seconds to leave"] = time.monotonic() - seen["ended"]

def is_over(clock, original=study.stages.clock.Clock.is_over):
    return original(clock) or os.path.exists("steps")

ray_tune._Events.on_step_begin, ray_tune.kill_workers = count_trials, note_the_end
ray_tune._tune, TrialProgressCallback.log_result = run_tune, count_line
study.stages.clock.Clock.is_over, Node.start_ray_processes = is_over, time_out_once
before = dict(os.environ), sys.executable, Node.start_api_server
for number, space in enumerate(json.loads(sys.argv[1])):
    seen[f"trials {number}"] = len(study.run_study(space, out=str(number), quiet=True).trials)
seen["token left"] = "RAY_AUTH_TOKEN" in os.environ.keys() - before[0].keys()
seen["restored"] = before[1:] == (sys.executable, Node.start_api_server)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, one = tmp_path_factory.mktemp("probe"), {"resources": {"max_concurrent": 1}}
    many = tiny({"fm": {"embedding_size": {"min": 1, "max": 64}}}, search={"trials": 12}, **one)
    stuck = {"model": FAULTY, "fault": "hang", "marker": str(folder / "steps")}
    command = [sys.executable, "-c", PROBE, json.dumps([many, tiny({"stuck": stuck}, **one)])]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_every_override(seen):
    """One test, since the probe is slow and tests may run in different processes."""
    assert seen["trials 0"] == 14
    assert seen["most trials held"] <= 3
    assert seen["most objects"] < seen["trials 0"]  # each trial sends several results
    assert seen["progress lines"] == 0
    assert seen["autoscaler"] == {"starting": 0, "failure": "", "has_refused": False}
    assert (seen["trials 1"], seen["busy at the end"]) == (0, 1)  # so the second token worked
    assert seen["seconds to leave"] < 10  # the time for which Tune itself would wait
    assert seen["most heads"] == 1  # the one that timed out has gone
    assert "timed out during startup" in inspect.getsource(Node.__init__)
    assert seen["restored"]
    assert not seen["token left"]
