"""Trains every configuration of a space on several seeds, for `benchmarks.replay`.

    python -m benchmarks.record_curves recipe --data frappe.test.libfm --seeds 6 --processes 8
    python -m benchmarks.record_curves recipe --data frappe.test.libfm --time

The first command keeps each whole learning curve, and trains on a GPU if there is one. Curves that
the file already has are kept, so it can be stopped and started again, also with more seeds. The
second adds the time of an epoch where it is missing, which is always CPU time on one thread.
"""

import argparse
import gc
import itertools
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import textbook_study
from data.dataset import Dataset
from data.prepare import prepare
from models.fast.allocator import keep_freed_memory
from study.scheduling.in_process import local_worker
from study.spec.load import load_spec
from study.spec.sections import Resources
from study.spec.study import StudySpec
from study.stages.plan import Plan
from study.store.folder import write_file
from study.training.messages import Job

TIMED_EPOCHS, TIMED_BATCHES = 3, 2


class Space(NamedTuple):
    """Every searched value is listed, so that whatever a search proposes has its own curves."""

    name: str
    data: dict
    model: dict
    training: dict

    @property
    def study(self) -> dict:
        """A search alone, without the later stages."""
        training = self.training | {"cooccurrence_prior": 0}  # as the curves were recorded
        blocks = {"data": self.data, "models": {"dcap": self.model}, "training": training}
        return blocks | {"grid": {"axes": []}, "confirm": {"seeds": 0}}

    @property
    def file(self) -> Path:
        return Path(__file__).with_name("curves") / f"{self.name}.jsonl"

    def lines(self) -> list[dict]:
        """Each has `params`, a curve for each seed under `auc`, and `epoch_seconds`."""
        text = self.file.read_text() if self.file.exists() else ""
        return [json.loads(line) for line in text.splitlines()]

    def write(self, lines: list[dict]) -> None:
        write_file(self.file, "".join(json.dumps(each) + "\n" for each in lines))


# The textbook script's space, on MovieLens-100K, with the paper's model and training.
ARCHITECTURE = Space(
    "architecture",
    data={"kind": "movielens"},
    model={
        "heads": [1, 2, 4, 8, 16],
        "layers": {"min": 1, "max": 5},
        "embedding_size": [16, 32, 64],
        "product": ["inner", "outer", "kernel"],
        "dropout": 0.5,
        "dense_layers": [100, 100],
        "attention_dropout": None,
        "identity_start": None,
        "outer_mean": False,
    },
    training={
        "learning_rate": 1e-3,
        "adam_beta1": 0.9,
        "adam_beta2": 0.999,
        "weight_decay": 1e-6,
        "embedding_decay": None,
        "batch_size": textbook_study.BATCH,
        "weight_average": 0,
        "rare_id_dropout": 0,
        "validate_every": 1,
        "patience": textbook_study.PATIENCE,
        "max_epochs": textbook_study.MAX_EPOCHS,
    },
)
# The training recipe, on Frappe's table.
RECIPE = Space(
    "recipe",
    data={"kind": "table", "label": "0", "split": {"fractions": [0.6, 0.35, 0.05]}},
    model={
        "embedding_size": 8,
        "layers": 1,
        "heads": 1,
        "dense_layers": [32],
        "dropout": [0.0, 0.25, 0.5],
    },
    training={
        "learning_rate": [1e-3, 2.5e-3, 6.3e-3, 1.6e-2, 4e-2, 1e-1],
        "embedding_decay": [1e-5, 3.2e-5, 1e-4, 3.2e-4, 1e-3, 3.2e-3, 1e-2],
        "batch_size": 512,
        "weight_average": 0.98,
        "max_epochs": 20,
    },
)
# Shape and recipe together, on a sample of EB-NeRD's news log with each row's past.
LOG = Space(
    "log",
    data={
        "kind": "table",
        "impressions": {"shown": "article_ids_inview", "clicked": "article_ids_clicked"},
        "time": "impression_time",
        "request": "impression_id",
        "sample": 0.08,
        "split": {"by": "time", "column": "impression_time", "fractions": [0.5, 0.45, 0.05]},
        "past": {"keys": ["item", ["item", "user_id"]], "delay": "10m"},
        "categorical": ["item", "user_id", "device_type"],
        "ignore": [
            *("article_id", "session_id", "is_sso_user", "is_subscriber", "gender", "postcode"),
            *("age", "read_time", "scroll_percentage", "next_read_time", "next_scroll_percentage"),
        ],
    },
    model={
        "embedding_size": [4, 16],
        "layers": [1, 2],
        "heads": 1,
        "dense_layers": [32],
        "dropout": [0.0, 0.4],
    },
    training={
        "learning_rate": [1e-3, 4e-3, 1.6e-2, 6.4e-2],
        "embedding_decay": [1e-5, 1e-4, 1e-3, 1e-2],
        "batch_size": 512,
        "weight_average": 0.98,
        "max_epochs": 20,
    },
)
# Size and recipe, on a sample of MovieLens-100K. It is held out: no rule is chosen by it.
RATINGS = Space(
    "ratings",
    data={"kind": "movielens", "sample": 0.3, "split": {"fractions": [0.6, 0.35, 0.05]}},
    model={
        "embedding_size": [4, 16],
        "layers": 1,
        "heads": 1,
        "dense_layers": [32],
        "dropout": [0.0, 0.3],
    },
    training={
        "learning_rate": [1e-3, 3e-3, 9e-3, 2.7e-2, 8.1e-2],
        "embedding_decay": [3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2],
        "batch_size": 512,
        "weight_average": 0.98,
        "max_epochs": 20,
    },
)
SPACES = {space.name: space for space in (ARCHITECTURE, RECIPE, LOG, RATINGS)}


class Recorder:
    def __init__(self, spec: StudySpec, dataset: Dataset, resources: Resources) -> None:
        self._worker, self._trial = local_worker(dataset, resources), Plan(spec).start_next()
        gc.freeze()  # or every trial's collection would walk through all that is imported

    def curve(self, params: dict, seed: int) -> list[float]:
        trial = self._trial.model_copy(update={"params": self._trial.params | params, "seed": seed})
        *_, last = self._worker.run(Job(trial, None, None, 1e9))
        self._worker.free_memory()
        if last.record.state != "complete":
            raise SystemExit(f"{params} {last.record.state}: {last.record.error}")
        return [round(point.auc, 5) for point in last.record.curve]

    def epoch_seconds(self, params: dict) -> float:
        started = time.process_time()
        epochs = len(self.curve(params | {"max_epochs": TIMED_EPOCHS}, seed=0))
        return (time.process_time() - started) / epochs


def textbook_epoch_seconds(dataset, params: dict) -> float:
    """Times the textbook's own epoch on a few batches, and scales it to all rows."""
    share = TIMED_BATCHES * textbook_study.BATCH / len(dataset.train)
    training, validation = (
        tuple(tensor[: round(share * len(tensor))] for tensor in textbook_study.tensors(split))
        for split in (dataset.train, dataset.validation)
    )
    sizes = [field.size for field in dataset.fields]
    epochs = textbook_study.epochs(params, sizes, training, validation, seed=0)
    next(epochs)  # the first also builds the model
    started = time.process_time()
    next(epochs)
    return (time.process_time() - started) / share


def _start_process(spec: StudySpec, dataset: Dataset) -> None:
    global _recorder
    _recorder = Recorder(spec, dataset, spec.settings.resources)


def _curve(job: tuple[dict, int]) -> list[float]:
    line, seed = job
    return _recorder.curve(line["params"], seed)


def record(space: Space, spec: StudySpec, dataset: Dataset, seeds: int, processes: int) -> None:
    searched, lines = spec.spaces["dcap"].searched, space.lines()
    values = [each.values for each in searched.values()]
    every = (dict(zip(searched, each, strict=True)) for each in itertools.product(*values))
    known = [line["params"] for line in lines]
    lines += [{"params": params, "auc": []} for params in every if params not in known]
    jobs = [(line, seed) for seed in range(seeds) for line in lines if seed >= len(line["auc"])]
    # Forked processes need not import torch again. That is safe while this one has not used CUDA.
    forks = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(processes, forks, _start_process, (spec, dataset)) as pool:
        for (line, seed), curve in zip(jobs, pool.map(_curve, jobs), strict=True):
            line["auc"].append(curve)
            space.write(lines)
            if line is lines[-1]:
                print(f"{space.name} has {seed + 1} seeds.", flush=True)


def time_epochs(space: Space, spec: StudySpec, dataset: Dataset) -> None:
    """Real numbers, such as the learning rate, are taken not to change the time."""
    recorder, lines, timed = Recorder(spec, dataset, Resources(gpus_per_trial=0)), space.lines(), {}
    recorder.curve({"max_epochs": 1}, seed=0)  # the first trial also loads the kernels
    for line in (each for each in lines if "epoch_seconds" not in each):
        params = line["params"]
        shape = tuple(value for value in params.values() if type(value) is not float)
        if shape not in timed:
            timed[shape] = {"ours": recorder.epoch_seconds(params)}
            if space is ARCHITECTURE:
                timed[shape]["textbook"] = textbook_epoch_seconds(dataset, params)
        line["epoch_seconds"] = {side: round(each, 3) for side, each in timed[shape].items()}
        space.write(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SPACES)
    parser.add_argument("--data", required=True)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    chosen = SPACES[options.name]
    study = load_spec(chosen.study, options.data)
    if options.time:
        time_epochs(chosen, study, prepare(study.settings.data))
    else:
        record(chosen, study, prepare(study.settings.data), options.seeds, options.processes)
