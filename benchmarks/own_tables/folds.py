"""Whether folds pay on small tables, whose validation split is noisy.

    python -m benchmarks.own_tables.folds --data FOLDER

Both ways train DCAP, logistic regression and LightGBM four times, calibrate and blend them, and
see the same 80% of the rows. One trains four seeds on one split. The other trains one seed on each
of four splits with other validation rows, and averages the four saved models. The third row is the
first way after `study.refit` on those 80%.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

import study
from benchmarks.own_tables.tables import LABEL, TABLES
from models.fast.allocator import keep_freed_memory
from study.spec.left_out import with_recipe
from study.spec.load import load_spec

FOLDS, SPLITS = 4, 3


def fixed_study(starter: Path, training_rows: int) -> dict:
    spec = load_spec(starter, overrides={"models.catboost": False, "search.trials": 0})
    spec = with_recipe(spec, training_rows)
    chosen = {
        "dcap": {"embedding_size": 16},
        "lr": {},
        "lightgbm": {"extra_trees": True, "feature_fraction": 0.4},
    }
    document = spec.written(str)
    for label, values in chosen.items():
        fixed = spec.fixed_at(label, spec.spaces[label].params(values))
        document["models"][label] = fixed.written(str)["models"][label]
    # A frame's last rows are its test split here. The study chooses nothing by them.
    split = {"by": "order", "fractions": [7 / 9, 1 / 9, 1 / 9]}
    return document | {"data": document["data"] | {"path": None, "split": split}}


def compare(name: str, data: Path, seed: int, folder: Path) -> dict[str, tuple[float, float]]:
    table = TABLES[name](data)
    table.write_split(seed, folder)
    train, validation, test = table.read_splits(folder)
    seen, document = pd.concat([train, validation]), fixed_study(table.starter(folder), len(train))

    def run(fold: int, seeds: int) -> Path:
        rolled = seen.iloc[np.roll(np.arange(len(seen)), fold * len(validation))]
        rows = pd.concat([rolled, test[: len(validation)]])
        keys = {"confirm.seeds": seeds, "search.seed": 10 * fold}
        out = folder / f"{fold}-{seeds}"
        return study.run_study(
            document, data=rows, overrides=keys, out=out, in_process=True, quiet=True
        ).folder

    one_split, folds = run(0, FOLDS), [run(fold, 1) for fold in range(FOLDS)]
    predictions = {
        "seeds": study.load_model(one_split).predict(test),
        "folds": expit(np.mean([logit(study.load_model(f).predict(test)) for f in folds], axis=0)),
        "refit": study.refit_model(one_split, data=seen, out=folder / "refit", quiet=True).predict(
            test
        ),
    }
    labels = test[LABEL]
    return {way: (roc_auc_score(labels, p), log_loss(labels, p)) for way, p in predictions.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    torch.set_num_threads(1)
    keep_freed_memory()
    rows = []
    for name in ("avazu", "criteo"):
        for seed in range(SPLITS):
            with tempfile.TemporaryDirectory() as scratch:
                found = compare(name, data, seed, Path(scratch, name))
            print(name, seed, found, flush=True)
            rows += [(name, way, *each) for way, each in found.items()]
    frame = pd.DataFrame(rows, columns=["table", "way", "auc", "logloss"])
    print(frame.groupby(["table", "way"], sort=False).mean().round(4))
