"""Studies on several nodes, whose workers see neither our code nor our files."""

import re
import subprocess
import sys

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config

from benchmarks.chaos import chaos
from benchmarks.scratch_cluster import free_port, is_isolated, scratch_cluster, wait_for
from study.spec.document import parse_yaml
from tests.programs import require, unavailable
from tests.study.studies import (
    CHECKOUT,
    FAULTY,
    call,
    finish,
    records_of,
    saved,
    start,
    tiny,
)


@pytest.fixture
def isolated():
    require(ip="iproute2", unshare="util-linux", mount="mount")
    if not is_isolated() or " " in sys.executable:
        unavailable("run it through tests/loopback-only, with no space in Python's path")


@pytest.mark.usefixtures("isolated")
@pytest.mark.ray
def test_gpus_are_shared_and_a_late_node_gets_trials(tmp_path, shared_cache):
    run = tmp_path / "run"

    def run_study(models, **changes):
        space = saved(tmp_path, tiny(models, confirm={"seeds": 1}, **changes))
        flags = ["--space", space, "--out", run, "--address", cluster.address]
        return start("run", *flags, env=cluster.environment)

    def places():
        return {re.sub(r"process \d+, ", "", each.worker) for each in records_of(run)}

    with scratch_cluster([tmp_path, shared_cache, CHECKOUT / "tests"]) as cluster:
        cluster.add_node(cpus=2, gpus=2)
        mine = {"mine": {"model": FAULTY, "width": {"min": 1, "max": 999}, "pause": 0.02}}
        driver = run_study(mine, search={"trials": 999, "asha": None})
        wait_for(lambda: len(places()) == 2 or driver.poll(), "both GPUs")
        cluster.add_node(cpus=1, gpus=1)
        wait_for(lambda: len(places()) == 3 or driver.poll(), "the new node")
        driver.terminate()
        output = finish(driver, 130)
        assert "Running 3 at a time, each trial with 1 CPU and 1 GPU." in output
        assert output.count("finds no CUDA") == 1
        assert sorted(place[-5:] for place in places()) == ["GPU 0", "GPU 0", "GPU 1"]
        assert {each.state for each in records_of(run)} == {"complete"}

        run = tmp_path / "memory"
        models = {fault: {"model": FAULTY, "fault": fault} for fault in ("big", "too big")}
        finish(run_study(models, resources={"gpus_per_trial": 0.5}))
        big, too_big = records_of(run)
        assert (big.state, big.attempts) == ("complete", 2)
        assert (too_big.state, too_big.attempts, too_big.out_of_memory) == ("failed", 2, True)
        assert "and 1 GPU, which is the most" in too_big.error
        assert (run / "model/weights.safetensors").exists()


@pytest.mark.usefixtures("isolated")
@pytest.mark.ray
def test_no_kill_costs_a_finished_trial(tmp_path, shared_cache):
    outcome = chaos(kills=3, seed=0, folder=tmp_path, hidden=[shared_cache])
    assert outcome["kills"] == {"driver": 1, "worker": 1, "node": 1}
    assert outcome["recorded"] == outcome["planned"]
    for count in ("lost", "repeated", "failed", "unlike an unbroken run", "checkpoints left"):
        assert outcome[count] == 0, outcome


@pytest.mark.usefixtures("isolated")
@pytest.mark.ray
def test_the_manual_leads_from_ray_up_to_a_report(tmp_path):
    require(sshd="openssh-server", ssh="openssh-client", rsync="rsync")
    script = CHECKOUT / "tests/study/launcher_scenario.py"
    ran = subprocess.run(
        [CHECKOUT / "tests/loopback-only", sys.executable, script, tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stdout
    for name in ("laptop/runs/movielens", "laptop/runs/clicks", "head/runs/job"):
        run = tmp_path / name
        assert [each.state for each in records_of(run) if each.stage == "confirm"] == ["complete"]
        assert "<html" in (run / "report.html").read_text()


@pytest.mark.parametrize("name", ["local", "aws"])
def test_launcher_files_meet_rays_schema(name):
    config = parse_yaml((CHECKOUT / f"cluster/{name}.yaml").read_bytes(), name)
    validate_config(prepare_config(config))


def test_the_kuberay_job_writes_to_its_volume():
    job = parse_yaml((CHECKOUT / "cluster/rayjob.yaml").read_bytes(), "job")["spec"]
    [head] = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert f"--out {head['volumeMounts'][0]['mountPath']}/" in job["entrypoint"]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (f"127.0.0.1:{free_port()}", "no Ray cluster answers"),
        ("ray://127.0.0.1:10001", "use `ray submit` or `ray job submit`"),
        ("head", "HOST:PORT"),
    ],
    ids=["nobody there", "ray client", "no port"],
)
def test_a_wrong_address_is_refused(tmp_path, capsys, address, message):
    flags = ["--space", saved(tmp_path, tiny()), "--out", tmp_path / "run", "--address", address]
    assert call("run", *flags) == 2
    assert message in capsys.readouterr().err
