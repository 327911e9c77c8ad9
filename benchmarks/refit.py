"""Scores a study's saved model and its refit on the next period of MovieLens-100K.

    python -m benchmarks.refit --data ml-100k

Each study gets the ratings up to a point in time, and splits them 80/10/10 by time. The next
10,000 ratings are the later file. The refit is also scored without its correction.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import logit

import study
from reports.analysis import metrics
from study.store.model_folder import read_card, read_saved
from study.training.building import assemble

ENDS, LATER_ROWS = (60_000, 70_000, 80_000, 90_000), 10_000
MODELS = {"dcap": {"layers": 1, "heads": 1}, "lightgbm": {}}
TABLE = {
    "kind": "table",
    "label": "rating",
    "positive": "> 3",
    "categorical": ["user", "movie", "gender", "occupation"],
    "numeric": ["age"],
    "ignore": ["time", "zip"],
    "split": {"by": "time", "column": "time"},
}


def ratings_by_time(folder: Path) -> pd.DataFrame:
    ratings = pd.read_csv(folder / "u.data", sep="\t", names=["user", "movie", "rating", "time"])
    names = ["user", "age", "gender", "occupation", "zip"]
    users = pd.read_csv(folder / "u.user", sep="|", names=names)
    return ratings.merge(users).sort_values("time", kind="stable")


def without_corrections(folder: Path) -> study.SavedModel:
    model, mixture = study.load_model(folder), read_saved(folder, read_card(folder), trusted=False)
    members = [
        replace(each, facts=each.facts.model_copy(update={"correction": None}))
        for each in mixture.members
    ]
    bare = replace(mixture, members=members, correction=None)
    model._module = assemble(bare, model._encoder.fields)
    return model


def compare(
    space: dict[str, Any], log: pd.DataFrame, later: pd.DataFrame, labels: pd.Series
) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        run, out = Path(scratch, "run"), Path(scratch, "refit")
        study.train_model(space | {"confirm": {"seeds": 1}}, data=log, out=run, quiet=True)
        models = {
            "the study's": study.load_model(run),
            "refit": study.refit_model(run, data=log, out=out, quiet=True),
            "refit, uncorrected": without_corrections(out / "model"),
        }
    for name, model in models.items():
        predicted = model.predict(later).to_numpy()
        yield {
            "saved": name,
            "AUC": metrics.auc(labels.to_numpy(), predicted),
            "Logloss": metrics.logloss(labels.to_numpy(), logit(predicted)),
            "predicted ÷ observed": predicted.mean() / labels.mean(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of MovieLens-100K")
    ratings, rows = ratings_by_time(parser.parse_args().data), []
    for label, options in MODELS.items():
        for end in ENDS:
            space, later = {"data": TABLE, "models": {label: options}}, ratings[end:][:LATER_ROWS]
            found = compare(space, ratings[:end], later, (later.rating > 3).astype("uint8"))
            rows += [{"model": label, "rows": end} | each for each in found]
    table = pd.DataFrame(rows)
    print(table.round(4).to_string(index=False), "\n\nMeans over the periods:")
    print(table.drop(columns="rows").groupby(["model", "saved"], sort=False).mean().round(4))


if __name__ == "__main__":
    main()
