"""What `data.past` costs, and what it is worth. Each measurement is a command of its own.

python -m benchmarks.past prepare [--rows 20000000]    # beside the plain table; 8 GB of disk
python -m benchmarks.past rank RUN LABEL               # a study of searchspaces/ebnerd.yaml
python -m benchmarks.past movielens FOLDER             # ml-100k by time, with and without
python -m benchmarks.past random GLOB                  # EB-NeRD with random labels
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from glob import glob
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from data.options import TableOptions
from data.prepare import prepare

BLOCK_ROWS, DAYS = 1_000_000, 30
PAST = {
    "keys": ["item", "user", ["user", "item"]],
    "delay": "10m",
    "history": {"of": "item", "per": "user", "last": 50},
}


def write_log(path: Path, rows: int, busiest_share: float) -> None:
    """Ten columns. One item, and also one user, has `busiest_share` of the rows."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            size = min(BLOCK_ROWS, rows - start)
            seconds = (start + np.arange(size)) * DAYS * 86_400 // rows
            is_other = random.random(size) >= busiest_share
            columns = {
                "time": np.datetime64("2024-01-01T00:00:00") + seconds,
                "user": is_other * random.integers(1, rows // 40, size=size),
                "item": is_other * (50_000 ** random.random(size)).astype(int),
                **{f"c{n}": random.integers(n, size=size) for n in (3, 10, 100, 1000, 10_000)},
                "price": random.lognormal(2, 1, size).round(2),
                "click": (random.random(size) < 0.05).astype(np.int8),
            }
            style = pyarrow.csv.WriteOptions(include_header=not start)
            pyarrow.csv.write_csv(pa.table(columns), file, style)


def prepared(path: Path, past: dict | None) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak GB. It runs in a process of its own, with an empty cache."""
    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        os.environ["DCAP_STUDY_CACHE"] = cache
        started, used = time.perf_counter(), time.process_time()
        prepare(TableOptions(path=str(path), label="click", time="time", past=past))
        seconds, used = time.perf_counter() - started, time.process_time() - used
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, used, int(peak) * 1024 / 1e9


def measure_preparing(rows: int) -> None:
    for count, busiest_share in ((rows // 4, 0.0), (rows, 0.0), (rows // 4, 0.5), (rows, 0.5)):
        with tempfile.TemporaryDirectory() as scratch:
            write_log(path := Path(scratch, "log.csv"), count, busiest_share)
            spawning = multiprocessing.get_context("spawn")
            with ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
                plain, whole = pool.map(prepared, [path] * 2, [None, PAST])
        print(f"{count:,} rows, {busiest_share:.0%} of them with one key")
        for name, (seconds, used, peak) in {"plain": plain, "with the past": whole}.items():
            print(f"  {name}: {seconds:.1f} s, {used:.1f} s of CPU, {peak:.2f} GB", flush=True)


def measure_ranking(run: str, label: str) -> None:
    import torch

    import study

    torch.set_num_threads(1)
    model, random, seconds = study.load_model(run, label=label), np.random.default_rng(0), []
    known = {each.recipe.name: each.vocabulary for each in model._encoder.encoders}
    articles = np.array(known["article"], int)
    context = dict.fromkeys(model.columns, np.nan) | {"impression_time": model.state_end}
    warnings.simplefilter("ignore")  # the context's other columns are missing
    for user in random.choice(np.array(known["user_id"], int), 1000):
        shown = {"user_id": user, "article": random.choice(articles, 500, replace=False)}
        request, started = pd.DataFrame(context | shown), time.process_time()
        model.rank(request, top=10)
        seconds.append(time.process_time() - started)
    median, worst = 1000 * np.percentile(seconds, [50, 99])
    print(f"{label} {model.params}\nmedian {median:.1f} ms of CPU, 99th percentile {worst:.1f} ms")


def trained(data: dict, rows: pd.DataFrame, model: dict) -> dict:
    import study

    space = {"data": {"kind": "table"} | data, "models": model}
    with tempfile.TemporaryDirectory() as out:
        return study.train_model(space, data=rows, out=out, quiet=True).summary


def measure_movielens(folder: str) -> None:
    names = ["user", "movie", "rating", "timestamp"]
    ratings = pd.read_csv(Path(folder, "u.data"), sep="\t", names=names)
    names = ["user", "age", "gender", "occupation", "zip"]
    rows = ratings.merge(
        pd.read_csv(Path(folder, "u.user"), sep="|", names=names, dtype={"zip": str})
    )
    data = {"label": "rating", "positive": "> 3", "time": "timestamp"}
    history = {"of": "movie", "per": "user"}
    for past in (None, *({"delay": each, "history": history} for each in ("1d", "10m", "1m"))):
        best = trained(data | {"past": past}, rows, {"dcap": {}})["best"]
        print(f"delay {past and past['delay']}: test AUC {best['test_auc']}", flush=True)


def measure_random_labels(pattern: str) -> None:
    lists = pd.concat(map(pd.read_parquet, glob(pattern)))  # noqa: PTH207
    rows = lists[["impression_id", "impression_time", "user_id", "article_ids_inview"]]
    rows = rows.explode("article_ids_inview").set_axis(["request", "time", "user", "item"], axis=1)
    rows["click"] = np.random.default_rng(0).random(len(rows)) < 0.086
    data = {"label": "click", "time": "time", "request": "request", "past": PAST | {"delay": 0}}
    print("Test AUC:", trained(data, rows, {"lightgbm": {}})["best"]["test_auc"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["prepare", "rank", "movielens", "random"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", type=int, default=20_000_000)
    arguments = parser.parse_args()
    if arguments.what == "prepare":
        measure_preparing(arguments.rows)
    else:
        measures = {"rank": measure_ranking, "movielens": measure_movielens}
        measures.get(arguments.what, measure_random_labels)(*arguments.words)
