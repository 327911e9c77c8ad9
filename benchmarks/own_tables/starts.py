"""Chooses the starter's first DCAP configurations, by validation AUC on the five tables.

    python -m benchmarks.own_tables.starts --data FOLDER

It trains a spread of a wider space than the starter's on each table, and adds the scores to
starts.jsonl. Those that are in the file already are not trained again. Its split has a seed that
the benchmark doesn't use, and 29% of the rows for validation, so that the choice is less noisy.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
import torch

from benchmarks.own_tables.tables import TABLES
from data.prepare import prepare
from models.fast.allocator import keep_freed_memory
from reports.records import TrialSpec
from study.scheduling.in_process import local_worker
from study.spec.load import load_spec
from study.spec.space import ModelSpace
from study.training.messages import Job

SCORES = Path(__file__).with_name("starts.jsonl")
CANDIDATES, STARTS, SPLIT_SEED = 24, 3, 100
WIDER = {
    "models.dcap.dropout": {"min": 0, "max": 0.3},
    "training.learning_rate": {"min": 2e-3, "max": 2e-2, "log": True},
    "training.embedding_decay": {"min": 1e-5, "max": 3e-3, "log": True},
    "training.rare_id_dropout": {"min": 0.3, "max": 20, "log": True},
    "training.weight_average": [0.9, 0.98, 0.99],
}


def chosen(space: ModelSpace, without: str | None = None) -> list[dict]:
    """The candidates in `space` with the best mean AUC over the tables."""
    rows = pd.DataFrame(_recorded()).query("table != @without")
    means = rows.groupby(rows.params.map(json.dumps)).auc.mean().sort_values(ascending=False)
    ranked = map(json.loads, means.index)
    return [c for c in ranked if all(v in space.searched[k] for k, v in c.items())][:STARTS]


def _recorded() -> list[dict]:
    return list(map(json.loads, SCORES.read_text().splitlines())) if SCORES.exists() else []


def _rounded(value: object) -> object:
    return float(f"{value:.2g}") if isinstance(value, float) else value


def record(name: str, data: Path, folder: Path) -> None:
    table = TABLES[name](data)
    table.write_split(SPLIT_SEED, folder, validation=0.29)
    spec = load_spec(table.starter(folder), overrides=WIDER)
    space = spec.spaces["dcap"]
    worker = local_worker(prepare(spec.settings.data), spec.settings.resources)
    done = [each["params"] for each in _recorded() if each["table"] == name]
    for drawn in space.spread(CANDIDATES):
        if (values := {key: _rounded(drawn[key]) for key in space.searched}) in done:
            continue
        trial = TrialSpec(
            trial=1,
            stage="search",
            model="dcap",
            architecture="dcap",
            seed=0,
            params=space.params(values),
            configuration="",
            objective="auc",
        )
        *_, last = worker.run(Job(trial, None, None, checkpoint_seconds=1e9))
        auc = round(last.record.best.auc, 5) if last.record.best else 0.5
        with SCORES.open("a") as file:
            print(json.dumps({"table": name, "auc": auc, "params": values}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        for name in TABLES:
            record(name, arguments.data, Path(scratch, name))
        dcap = load_spec(Path(scratch, f"{name}.yaml")).spaces["dcap"]
    print(*map(json.dumps, chosen(dcap)), sep="\n")
