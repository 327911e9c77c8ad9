"""`make gpu`, with the CPU and Ray's logical GPUs in the place of cards."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import psutil
import pytest

from benchmarks import sharing, step
from benchmarks.gpu import placement, proof
from benchmarks.gpu.placement import Sighting, leftover_problems, placement_problems
from benchmarks.workloads import Workload
from tests.study.studies import CHECKOUT

BALLAST = 2**28
SOUND = [
    Sighting(process, given, start, start + 1, start > 0, "cuda", f"uuid-{given}", 2**20)
    for process, given in enumerate("0011")
    for start in (0, 1)
]


def a_test_file(folder, body):
    (path := folder / "test_stand_in.py").write_text(f"import pytest\ndef test(): {body}")
    return [str(path), "-p", "no:cacheprovider"]


def test_without_a_gpu_it_says_so_and_exits_with_2():
    ran = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu"],
        cwd=CHECKOUT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout) == (2, "")
    assert re.fullmatch("There is no GPU to check: .+\n", ran.stderr)


@pytest.mark.ray
def test_every_step_passes_on_two_logical_gpus(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    monkeypatch.setenv("DCAP_STUDY_LOGICAL_GPUS", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(placement, "STUDY_SECONDS", 600)
    monkeypatch.setattr(proof, "CUDA_TESTS", a_test_file(tmp_path, "assert True"))
    monkeypatch.setattr(step, "CARD_CASES", {"tiny": Workload((9, 9), {"embedding_size": 4})})
    monkeypatch.setattr(step, "CARD_ROUNDS", 1)
    monkeypatch.setattr(step, "TURN_SECONDS", 0)
    monkeypatch.setattr(sharing, "TRIALS", (1, 2))
    monkeypatch.setattr(sharing, "print_rates", partial(sharing.print_rates, seconds=0))
    status, output = proof.take(proof.steps("cpu", 2)), capfd.readouterr().out
    assert (status, output.count("Passed in")) == (0, 5), output
    for row in (r"tiny( +\| +[\d.]+×?){4}", r"1 +\| +[\d.]+ \| +1.00×", r"2( +\| +[\d.]+×?){2}"):
        assert re.search(rf"^\| {row} \|$", output, re.MULTILINE), output


def test_the_manual_holds_the_table_that_it_prints():
    manual = (CHECKOUT / "docs/performance.md").read_text()
    table = manual[manual.index(f"| {' | '.join(step.CARD_HEADINGS)} |") :].partition("\n\n")[0]
    assert [row.split("|")[1].strip() for row in table.splitlines()[2:]] == list(step.CARD_CASES)


def test_a_failed_step_is_named_and_stops_no_other(capsys):
    steps = {"first": lambda folder: 1 / 0, "second": lambda folder: ["Wrong."]}
    assert proof.take(steps | {"third": lambda folder: []}) == 1
    output = capsys.readouterr().out
    assert "ZeroDivisionError" in output
    assert "These steps failed: first; second. " in output


@pytest.mark.parametrize(
    ("body", "problem"),
    [("assert False", "pytest ended with status 1."), ("pytest.skip()", "Skipped tests: 1.")],
)
def test_a_failed_or_skipped_test_is_no_proof(tmp_path, body, problem):
    assert proof.run_tests(a_test_file(tmp_path, body), tmp_path) == [problem]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda seen: {"device": "cpu"}, "8 of 8 trials did not train on cuda"),
        (lambda seen: {"card": "uuid-0"}, "Trials used 1 of 2 cards"),
        (lambda seen: {"given": str(seen.process % 2)}, "Ray's numbers don't match"),
        (lambda seen: {"process": int(seen.given)}, "No two trials ran at once"),
        (lambda seen: {"finished": seen.started}, "No two trials ran at once"),
        (lambda seen: {"after_pruning": False}, "No trial followed a pruned one"),
        (lambda seen: {"held": BALLAST}, "A pruned trial left 256 MiB on card uuid-0"),
    ],
)
def test_each_fault_of_placement_is_found(change, problem):
    assert placement_problems(SOUND, "cuda", 2, BALLAST) == []
    faulty = [replace(each, **change(each)) for each in SOUND]
    assert placement_problems(faulty, "cuda", 2, BALLAST)[0].startswith(problem)


def test_what_outlives_ctrl_c_is_found(monkeypatch):
    monkeypatch.setattr(placement, "ENDING_SECONDS", 0)
    monkeypatch.setattr(placement, "_used_on_cards", lambda: BALLAST)
    process, memory = leftover_problems([psutil.Process()], BALLAST // 2)
    assert process == f"Process {os.getpid()} outlived Ctrl-C."
    assert "the cards hold 256 MiB" in memory


def test_a_model_that_scores_otherwise_on_the_cpu_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(proof, "logits_of", lambda *given, real=proof.logits_of: real(*given) + 0.1)
    assert proof.score_on_the_cpu("cpu", tmp_path) == ["The two differ."]
