"""`make gpu`, with the CPU and Ray's logical GPUs in the place of GPUs."""

import os
import re
from dataclasses import replace
from functools import partial

import psutil
import pytest
import torch

from benchmarks import sharing, step
from benchmarks.gpu import placement, proof
from benchmarks.gpu.placement import Sighting, leftover_problems, placement_problems
from benchmarks.workloads import Workload
from models.catalogue import NETWORKS
from tests.study.studies import CHECKOUT

BALLAST = 2**28
SOUND = [
    Sighting(process, given, start, start + 1, start > 0, "cuda", f"uuid-{given}", 2**20)
    for process, given in enumerate("0011")
    for start in (0, 1)
]


def a_test_file(folder, body):
    (path := folder / "test_stand_in.py").write_text(f"import pathlib\ndef test(): {body}")
    return [str(path), "-p", "no:cacheprovider"]


def test_without_a_gpu_it_says_so_and_exits_with_2(monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    assert proof.main() == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert re.fullmatch("There is no GPU to check: .+\n", output.err)


def test_the_cuda_tests_are_found_and_prove_nothing_without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    [problem] = proof.steps("cuda", 1)["The CUDA tests"](tmp_path)
    assert int(re.fullmatch(r"Skipped tests: (\d+)\.", problem)[1]) > len(NETWORKS)


@pytest.mark.ray
def test_every_other_step_passes_on_two_logical_gpus(monkeypatch, capfd):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    monkeypatch.setenv("DCAP_STUDY_LOGICAL_GPUS", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(placement, "STUDY_SECONDS", 600)
    monkeypatch.setattr(step, "GPU_CASES", {"tiny": Workload((9, 9), {"embedding_size": 4})})
    monkeypatch.setattr(step, "GPU_ROUNDS", 1)
    monkeypatch.setattr(step, "TURN_SECONDS", 0)
    monkeypatch.setattr(sharing, "TRIALS", (1, 2))
    monkeypatch.setattr(sharing, "print_rates", partial(sharing.print_rates, seconds=0))
    steps = proof.steps("cpu", 2)
    del steps["The CUDA tests"]
    status, output = proof.take(steps), capfd.readouterr().out
    assert (status, output.count("Passed in")) == (0, 4), output
    for row in (r"tiny( +\| +[\d.]+×?){4}", r"1 +\| +[\d.]+ \| +1.00×", r"2( +\| +[\d.]+×?){2}"):
        assert re.search(rf"^\| {row} \|$", output, re.MULTILINE), output


def test_the_manual_holds_the_table_that_it_prints():
    manual = (CHECKOUT / "docs/results.md").read_text()
    table = manual[manual.index(f"| {' | '.join(step.GPU_HEADINGS)} |") :].partition("\n\n")[0]
    assert [row.split("|")[1].strip() for row in table.splitlines()[2:]] == list(step.GPU_CASES)


def test_a_failed_step_is_named_and_stops_no_other(capsys):
    steps = {"first": lambda folder: 1 / 0, "second": lambda folder: ["Wrong."]}
    assert proof.take(steps | {"third": lambda folder: []}) == 1
    output = capsys.readouterr().out
    assert "ZeroDivisionError" in output
    assert "These steps failed: first; second. " in output


def test_the_verdict_on_tests_follows_what_they_find(tmp_path):
    needed = tmp_path / "needed"
    selection = a_test_file(tmp_path, f"assert pathlib.Path({str(needed)!r}).exists()")
    assert proof.run_tests(selection, tmp_path) == ["pytest ended with status 1."]
    needed.touch()
    assert proof.run_tests(selection, tmp_path) == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda seen: {"device": "cpu"}, "8 of 8 trials did not train on cuda"),
        (lambda seen: {"gpu": "uuid-0"}, "Trials used 1 of 2 GPUs"),
        (lambda seen: {"given": str(seen.process % 2)}, "Ray's numbers don't match"),
        (lambda seen: {"process": int(seen.given)}, "No two trials ran at once"),
        (lambda seen: {"finished": seen.started}, "No two trials ran at once"),
        (lambda seen: {"after_pruning": False}, "No trial followed a pruned one"),
        (lambda seen: {"held": BALLAST}, "A pruned trial left 256 MiB on GPU uuid-0"),
    ],
)
def test_each_fault_of_placement_is_found(change, problem):
    assert placement_problems(SOUND, "cuda", 2, BALLAST) == []
    faulty = [replace(each, **change(each)) for each in SOUND]
    assert placement_problems(faulty, "cuda", 2, BALLAST)[0].startswith(problem)


def test_what_outlives_ctrl_c_is_found(monkeypatch):
    monkeypatch.setattr(placement, "ENDING_SECONDS", 0)
    monkeypatch.setattr(placement, "_used_on_gpus", lambda: BALLAST)
    process, memory = leftover_problems([psutil.Process()], BALLAST // 2)
    assert process == f"Process {os.getpid()} outlived Ctrl-C."
    assert "the GPUs hold 256 MiB" in memory


def test_a_model_that_scores_otherwise_on_the_cpu_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(proof, "logits_of", lambda *given, real=proof.logits_of: real(*given) + 0.1)
    assert proof.score_on_the_cpu("cpu", tmp_path) == ["The two differ."]
