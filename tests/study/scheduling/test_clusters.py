"""Studies on several nodes, whose workers see neither our code nor our files."""

import re
import subprocess
import sys
import time
import tomllib
from importlib import metadata

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config

from benchmarks.chaos import chaos
from benchmarks.scratch_cluster import free_port, is_isolated, kill_tree, scratch_cluster, wait_for
from study.commands.shell import INTERRUPTED
from study.spec.document import parse_yaml
from tests.programs import require, unavailable
from tests.study.studies import (
    CHECKOUT,
    FAULTY,
    call,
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


class Study:
    """A study that runs on a cluster while the test watches and interferes."""

    def __init__(self, cluster, folder, models, **changes):
        folder.mkdir()
        self.run, self._log = folder / "run", folder / "log"
        space = saved(folder, tiny(models, confirm={"seeds": 1}, **changes))
        flags = ["--space", space, "--out", self.run, "--address", cluster.address]
        with self._log.open("w") as log:
            self._driver = start("run", *flags, env=cluster.environment, stdout=log)
        cluster.drivers.append(self._driver)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def records(self):
        return records_of(self.run)

    def until(self, condition, what):
        def holds():
            assert self._driver.poll() is None, self.output
            time.sleep(0.5)
            return condition()

        try:
            wait_for(holds, what)
        except TimeoutError as error:
            pytest.fail(f"{error}:\n{self.output}")

    def end(self, status=0):
        if status == INTERRUPTED:
            self._driver.terminate()
        assert self._driver.wait(400) == status, self.output
        assert "Traceback" not in self.output
        return self.output


def endless(**options):
    mine = {"model": FAULTY, "width": {"min": 1, "max": 999}, "pause": 0.05}
    search = {"trials": 999, "stop_early": False, "asha": None}
    return {"models": {"mine": mine | options}, "search": search}


def gpus(records):
    return {re.sub(r"process \d+, ", "", each.worker) for each in records}


@pytest.fixture
def hidden(isolated, tmp_path, shared_cache):
    return [tmp_path, shared_cache, CHECKOUT / "tests"]


@pytest.mark.ray
def test_trials_spread_over_the_gpus_and_get_the_memory_that_they_lack(tmp_path, hidden):
    with scratch_cluster(hidden) as cluster:
        cluster.add_node(cpus=6, gpus=3)
        study = Study(cluster, tmp_path / "spread", **endless(), resources={"max_concurrent": 4})
        study.until(lambda: len({each.worker for each in study.records}) == 4, "four workers")
        assert len(gpus(study.records)) == 3  # four halves would have filled two GPUs
        cluster.add_node(cpus=2, gpus=1)
        study.until(lambda: len(gpus(study.records)) == 4, "the new node")
        output = study.end(INTERRUPTED)
        assert re.findall("Running (.*)", output) == [
            "4 at a time, each trial with 1 CPU and 0.5 GPU.",
            "4 at a time, each trial with 1 CPU and 1 GPU.",
        ]
        assert {each.state for each in study.records} == {"complete"}

        cluster.kill_node(cluster.nodes[-1])
        faults = ("big", "too big", "big on the host")
        models = {fault: {"model": FAULTY, "fault": fault} for fault in faults}
        study = Study(cluster, tmp_path / "memory", models, resources={"gpus_per_trial": 0.5})
        output = study.end()
        big, too_big, on_host = study.records
        assert (big.state, big.attempts) == (on_host.state, on_host.attempts) == ("complete", 2)
        assert "host memory with 1 CPU and 0.5 GPU, and gets 2 CPUs and 0.5 GPU" in output
        assert (too_big.state, too_big.out_of_memory) == ("failed", True)
        assert "and 1 GPU, which is the most" in too_big.error
        assert (study.run / "model/weights.safetensors").exists()


@pytest.mark.ray
def test_a_study_grows_a_cluster_from_zero_and_lets_it_shrink(tmp_path, hidden):
    def workers():
        return {each.worker for each in study.records}

    node_type = {"resources": {"CPU": 1, "GPU": 1}, "max_workers": 2}
    with scratch_cluster(hidden, autoscaled=node_type) as cluster:
        too_large = {"cpus_per_trial": 2, "gpus_per_trial": 0}
        refused = Study(cluster, tmp_path / "refused", **endless(), resources=too_large)
        assert "The autoscaler cannot add one." in refused.end(2)
        assert not cluster.autoscaled_nodes()

        study = Study(cluster, tmp_path / "growing", **endless())
        study.until(lambda: len(workers()) >= 2, "two nodes")
        before = workers()
        kill_tree(cluster.autoscaled_nodes()[0].pid)
        study.until(lambda: workers() - before, "a node in the place of the lost one")
        output = study.end(INTERRUPTED)
        assert "Waiting for a node with 1 CPU: " in output
        assert "Running 2 at a time, each trial with 1 CPU and 1 GPU." in output
        assert {(each.state, each.worker[-5:]) for each in study.records} == {("complete", "GPU 0")}
        wait_for(lambda: not cluster.autoscaled_nodes(), "the nodes to be given up")


@pytest.mark.ray
def test_faulty_nodes_are_named_and_cost_the_search_no_trial(tmp_path, hidden):
    with scratch_cluster(hidden) as cluster:
        old_torch = cluster.scratch / "site/torch-1.0.dist-info"
        old_torch.mkdir(parents=True)
        (old_torch / "METADATA").write_text("Name: torch\nVersion: 1.0+cpu\n")
        mismatch = f"torch is 1.0 there and {metadata.version('torch').split('+')[0]} on the driver"

        cluster.add_node()
        cluster.add_node(BROKEN_NODE="1")
        study = Study(cluster, tmp_path / "faulty", **endless(fault="bad node"))
        study.until(lambda: study.records, "a trial")
        cluster.add_node(PYTHONPATH=str(old_torch.parent))
        study.until(lambda: mismatch in study.output, "the late node to be left out")
        study.until(lambda: "gets no more trials" in study.output, "the broken node to be avoided")
        avoided = len(study.records)
        study.until(lambda: len(study.records) > avoided + 3, "the study to go on")
        cluster.add_node(gpus=1, DCAP_STUDY_LOGICAL_GPUS="0", CUDA_VISIBLE_DEVICES="99")
        output = study.end(2)
        assert re.search("error: node .* it has a GPU, but torch .*gpus_per_trial: 0", output)
        cluster.kill_node(cluster.nodes[-1])
        assert "on other nodes. The last error was: ValueError: the model is broken" in output
        assert output.count("Warning: node") == 2
        assert {each.state for each in study.records} == {"complete"}
        assert len({each.worker.split(",")[0] for each in study.records}) == 1

        study = Study(cluster, tmp_path / "mismatched", **endless())
        assert re.match(
            f"error: node .* cannot run trials: {mismatch}", study.end(2).splitlines()[-1]
        )
        assert not list(study.run.glob("running/*")) + study.records


@pytest.mark.usefixtures("isolated")
@pytest.mark.ray
def test_no_kill_costs_a_finished_trial(tmp_path, shared_cache):
    outcome = chaos(kills=4, seed=0, folder=tmp_path, hidden=[shared_cache])
    assert outcome["kills"] == {"driver": 2, "worker": 1, "node": 1}
    assert not any(outcome["faults"].values()), outcome


@pytest.mark.usefixtures("isolated")
@pytest.mark.ray
def test_the_manual_leads_from_ray_up_to_a_report(tmp_path):
    require(sshd="openssh-server", ssh="openssh-client", rsync="rsync")
    script = CHECKOUT / "tests/study/scheduling/launcher_scenario.py"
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


def cluster_file(name):
    return parse_yaml((CHECKOUT / f"cluster/{name}.yaml").read_bytes(), name)


@pytest.mark.parametrize("name", ["local", "aws"])
def test_launcher_files_meet_rays_schema(name):
    validate_config(prepare_config(cluster_file(name)))


def test_aws_machines_have_our_image_and_are_deleted():
    config = prepare_config(cluster_file("aws"))  # with Ray's defaults
    assert config["provider"]["cache_stopped_nodes"] is False
    assert all("ImageId" in each["node_config"] for each in config["available_node_types"].values())


def test_every_way_to_a_node_carries_the_whole_package():
    wheel = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    wheel = wheel["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"]}
    needed |= {"pyproject.toml", "constraints.txt", "README.md"}
    copies = re.findall(r"^COPY (.*) \S+$", (CHECKOUT / "cluster/Dockerfile").read_text(), re.M)
    assert set(" ".join(copies).split()) == needed
    for name in ("local", "aws"):
        assert set(cluster_file(name)["file_mounts"].values()) == needed


def test_the_kuberay_job_has_a_token_and_writes_to_its_volume():
    job = cluster_file("rayjob")["spec"]
    cluster = job["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ray=={cluster['rayVersion']}" in (CHECKOUT / "constraints.txt").read_text().split()
    [head] = cluster["headGroupSpec"]["template"]["spec"]["containers"]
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
