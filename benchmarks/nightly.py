"""Replays EB-NeRD day by day: the warm refit beside a refit from scratch, and a stale model.

    python -m benchmarks.nightly --data ebnerd

A small DCAP is trained on the first days. Each night, one model goes on from the last night's on
that day's rows, and another is trained from scratch on all rows so far. Both score the next day.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import study

SPACE = {
    "data": {
        "kind": "table",
        "impressions": {
            "shown": "article_ids_inview",
            "clicked": "article_ids_clicked",
            "as": "article",
        },
        "time": "impression_time",
        "request": "impression_id",
        "past": {"keys": ["article", "user_id", ["user_id", "article"]], "delay": "10m"},
    },
    "models": {"dcap": {"layers": 1, "embedding_size": 8}},
    "confirm": {"seeds": 1},
}
COLUMNS = ["impression_id", "impression_time", "article_ids_inview", "article_ids_clicked"]
COLUMNS += ["user_id", "article_id", "device_type", "is_subscriber"]


def write_days(data: Path, folder: Path) -> list[Path]:
    """The log's days begin at seven in the morning."""
    log = pd.concat(pd.read_parquet(p, columns=COLUMNS) for p in sorted(data.glob("behaviors_*")))
    days = (log.impression_time - pd.Timedelta("7h")).dt.date
    folder.mkdir()
    for day, rows in log.groupby(days):
        rows.to_parquet(folder / f"{day}.parquet", index=False)
    return sorted(folder.iterdir())


def nights(days: list[Path], first: int, count: int, scratch: Path) -> Iterator[dict[str, Any]]:
    (log := scratch / "log").mkdir()
    for day in days[:first]:
        (log / day.name).hardlink_to(day)
    run, stale, warm = scratch / "run", scratch / "stale", scratch / "warm"
    study.train_model(SPACE, data=log, out=run, quiet=True)
    study.refit_model(run, out=stale, quiet=True)
    for number in range(first, first + count):
        (log / days[number].name).hardlink_to(days[number])
        refits = {
            "warm": (warm if number > first else stale, {"data": days[number], "warm": True}),
            "from scratch": (run, {}),
            "stale": (None, {}),
        }
        for name, (source, options) in refits.items():
            started = time.process_time()
            if source:
                study.refit_model(source, out=scratch / name, quiet=True, **options)
            seconds, since = time.process_time() - started, days[first : number + 1]
            found = study.evaluate_model(scratch / name, days[number + 1], log=since, quiet=True)
            figures = found.summary["overall"]["model"]
            values = {
                k: figures[k]["value"] for k in ("auc", "request_auc", "logloss", "rate_ratio")
            }
            yield {"next day": days[number + 1].stem, "model": name, **values, "CPU s": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of EB-NeRD")
    parser.add_argument("--first", type=int, default=9, help="the days that the study gets")
    parser.add_argument("--nights", type=int, default=4)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # every day brings unknown articles
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DCAP_STUDY_CACHE"] = scratch  # or a second run would skip the preparing
        days = write_days(arguments.data, Path(scratch, "days"))
        table = pd.DataFrame(nights(days, arguments.first, arguments.nights, Path(scratch)))
    print(table.round(4).to_string(index=False), "\n\nMeans over the days:")
    print(table.drop(columns="next day").groupby("model", sort=False).mean().round(4))


if __name__ == "__main__":
    main()
