"""The steps of `make gpu`. Each returns the problems that it found."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import torch

import study
from benchmarks import sharing, step
from benchmarks.gpu.placement import check_placement
from benchmarks.scratch_cluster import CHECKOUT
from benchmarks.timing import describe_machine
from data.prepare import prepare
from reports.analysis import metrics
from study.spec.load import load_spec
from study.store.folder import RunFolder
from study.store.kept_models import read_kept
from study.store.model_folder import Mixture
from study.training.batches import Rows, logits_of
from study.training.building import assemble
from study.training.gpus import find_gpus

Step = Callable[[Path], list[str] | None]  # takes an empty folder

CUDA_TESTS = (
    "tests/study/training/test_cuda.py",
    "tests/study/training/test_training.py",
    "-k",
    "cuda",
)
TEST_SECONDS = 300
FAILED, NO_GPU = 1, 2


def main() -> int:
    gpus = find_gpus()
    if not gpus.usable:
        print(f"There is no GPU to check: {gpus.problem}.", file=sys.stderr)
        return NO_GPU
    print(f"Checking {gpus}.")
    return take(steps("cuda", len(gpus.usable)))


def steps(device: str, gpus: int) -> dict[str, Step]:
    """With "cpu" and Ray's logical GPUs, the same steps run on a machine that has no GPU."""
    return {
        "The CUDA tests": partial(run_tests, CUDA_TESTS),
        "Trials on each GPU, pruning and Ctrl-C": partial(check_placement, device, gpus),
        "A trained model, scored on the CPU": partial(score_on_the_cpu, device),
        "A step beside plain PyTorch": lambda folder: _print_steps(device),
        "Trials that share a GPU": lambda folder: sharing.print_rates(device),
    }


def take(named: Mapping[str, Step]) -> int:
    """Takes every step, also after one has failed, and returns the exit status."""
    began, failed = time.monotonic(), []
    for name, each in named.items():
        print(f"\n## {name}\n", flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                problems = each(Path(scratch)) or []
            except Exception as error:
                problems = [f"{type(error).__name__}: {error}"]
        verdict = "FAILED" if problems else "Passed"
        print(*problems, f"{verdict} in {time.monotonic() - started:.0f} s.", sep="\n", flush=True)
        failed += [name] if problems else []
    ending = f"These steps failed: {'; '.join(failed)}" if failed else "Every step passed"
    print(f"\n{ending}. It took {time.monotonic() - began:.0f} s.")
    return FAILED if failed else 0


def run_tests(selection: Sequence[str], folder: Path) -> list[str]:
    """A skipped test proves nothing, though pytest's status would call it a success."""
    results = folder / "results.xml"
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", f"--junitxml={results}", *selection]
    if status := subprocess.run(command, cwd=CHECKOUT, timeout=TEST_SECONDS).returncode:
        return [f"pytest ended with status {status}."]
    skipped = ElementTree.parse(results).findall(".//skipped")
    return [f"Skipped tests: {len(skipped)}."] if skipped else []


def score_on_the_cpu(device: str, folder: Path) -> list[str]:
    space = {
        "data": {"kind": "synthetic", "rows": 5000},
        "models": {"dcap": {}},
        "training": {"learning_rate": 0.02, "batch_size": 256, "max_epochs": 2},
        "confirm": {"seeds": 1},
        "resources": {"gpus_per_trial": float(device == "cuda")},
    }
    run = RunFolder(study.train_model(space, out=folder, quiet=True).folder)
    [record], dataset = run.records(), prepare(load_spec(space).settings.data)
    model = assemble(Mixture.of(read_kept(run, record, trusted=False)), dataset.fields)
    logits = logits_of(model, Rows(dataset.test, torch.device("cpu")).in_order())
    there, here = record.test.logloss, metrics.logloss(dataset.test.labels, logits)
    print(f"The test logloss is {there:.6f} on {record.device}, and {here:.6f} on the CPU.")
    problems = [] if abs(here - there) < 1e-5 else ["The two differ."]
    if record.device.startswith("CPU") != (device == "cpu"):
        problems.append(f"The model was not trained on {device}.")
    return problems


def _print_steps(device: str) -> None:
    print(f"{describe_machine(device)}\n")
    step.print_gpu_table(device)
    print()
