"""Trains every configuration of the textbook's space once, for `benchmarks.replay`.

    python -m benchmarks.record_curves --data ml-100k

It keeps each whole learning curve, and times an epoch of each configuration on both sides. Lines
that the file already has are kept, so it can be stopped and started again.
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import torch

from benchmarks import textbook_study
from data.prepare import prepare
from models.fast.allocator import keep_freed_memory
from study.scheduling.in_process import local_worker
from study.spec.load import load_spec
from study.stages.plan import Plan
from study.training.messages import Job
from study.training.worker import Worker

CURVES = Path(__file__).with_name("curves.jsonl")
SPACE = {
    "heads": [1, 2, 4, 8, 16],
    "layers": {"min": 1, "max": 5},
    "embedding_size": [16, 32, 64],
    "product": ["inner", "outer", "kernel"],
}
# Both sides have the paper's model and training.
PAPER = {
    "dropout": 0.5,
    "dense_layers": [100, 100],
    "attention_dropout": None,
    "identity_start": None,
    "outer_mean": False,
}
STUDY = {
    "data": {"kind": "movielens"},
    "models": {"dcap": SPACE | PAPER},
    "training": {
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
    # Only the search is compared. A grid on two fixed parameters has no trials, and unlike
    # `grid.seeds: 0` does not make the search cover its cells.
    "grid": {"rows": "dropout", "columns": "batch_size"},
    "confirm": {"seeds": 0},
}
TIMED_BATCHES = 2


def read_curves() -> list[dict]:
    return [json.loads(line) for line in CURVES.read_text().splitlines()] if CURVES.exists() else []


def train(worker: Worker, trial, **params) -> list[float]:
    job = Job(trial.model_copy(update={"params": trial.params | params}), None, None, 1e9)
    *_, last = worker.run(job)
    return [round(point.auc, 5) for point in last.record.curve]


def our_epoch_seconds(worker: Worker, trial, params: dict) -> float:
    started = time.process_time()
    train(worker, trial, **params, max_epochs=1)
    return time.process_time() - started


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


def main(data: str) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    spec = load_spec(STUDY, data)
    dataset, searched = prepare(spec.settings.data), spec.spaces["dcap"].searched
    worker, trial = local_worker(dataset, spec.settings.resources), Plan(spec).start_next()
    lines = read_curves()
    for values in itertools.product(*(each.values for each in searched.values())):
        params = dict(zip(searched, values, strict=True))
        if (line := next((each for each in lines if each["params"] == params), None)) is None:
            lines.append(line := {"params": params, "auc": train(worker, trial, **params)})
        if "epoch_seconds" not in line:
            line["epoch_seconds"] = {
                "ours": round(our_epoch_seconds(worker, trial, params), 3),
                "textbook": round(textbook_epoch_seconds(dataset, params), 3),
            }
            CURVES.write_text("".join(json.dumps(each) + "\n" for each in lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    main(**vars(parser.parse_args()))
