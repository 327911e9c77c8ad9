"""The starter's saved model beside three untuned peers, on five public tables.

    tests/loopback-only python -m benchmarks.own_tables --data FOLDER --out FOLDER

Each study is the file that `study.init` prints, run by `study.run`. The results are
kept in `--out`, so the same command goes on where it was stopped.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.metrics import log_loss, roc_auc_score

import study
from benchmarks.own_tables.peers import PEERS, read_splits
from benchmarks.own_tables.tables import LABEL, TABLES, Table
from study.spec.document import parse_yaml

SAVED, DCAP, DEFAULTS = "saved model", "DCAP alone", "DCAP with its defaults"


def figures(labels: pd.Series, predicted: np.ndarray) -> dict[str, float]:
    return {
        "auc": roc_auc_score(labels, predicted),
        "logloss": log_loss(labels, predicted),
        "rate": predicted.mean() / labels.mean(),
    }


def run_peers(name: str, table: Table, folder: Path) -> dict[str, dict]:
    results, (train, validation, test) = {}, read_splits(table, folder)
    for peer, fit_and_predict in PEERS.items():
        started = time.process_time()
        predicted = fit_and_predict(train, validation, test, table.numeric)
        results[peer] = figures(test[LABEL], predicted) | {"cpu": time.process_time() - started}
    return results


def run_starter(name: str, table: Table, folder: Path) -> dict[str, dict]:
    run, test = folder.with_suffix(".run"), read_splits(table, folder)[2]
    if run.exists():
        sys.exit(f"{run} is from a stopped study, whose time is unknown. Remove it.")
    flags = ["--space", table.starter(folder), "--out", run]
    cpu = cpu_seconds([sys.executable, "-m", "study.run", *flags], folder.with_suffix(".log"))
    saved, dcap = study.load_model(run), study.load_model(run, label="dcap")
    warned = any("predicted" in each for each in study.load_run(run).summary["warnings"])
    details = {"cpu": cpu, "blended": saved.label == "blend", "warned": warned}
    return {
        SAVED: figures(test[LABEL], saved.predict(test)) | details,
        DCAP: figures(test[LABEL], dcap.predict(test)),
    }


def run_defaults(name: str, table: Table, folder: Path) -> dict[str, dict]:
    """DCAP with its defaults, on the starter's `data` block and without any search."""
    data = parse_yaml(table.starter(folder).read_text(), name)["data"]
    space = {"data": data, "models": {"dcap": {}}}
    test, started = read_splits(table, folder)[2], time.process_time()
    run = study.train_model(space, out=folder.with_suffix(".train"), quiet=True).folder
    predicted = study.load_model(run).predict(test)
    return {DEFAULTS: figures(test[LABEL], predicted) | {"cpu": time.process_time() - started}}


def cpu_seconds(command: list, log: Path) -> float:
    """Of the command and all that it starts. Ray doesn't wait for its processes, so this polls."""
    with log.open("w") as output:
        process, used = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT), {}
        while process.poll() is None:
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    used[each] = sum(each.cpu_times()[:2])
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"The study failed; see {log}")
    return sum(used.values())


SIDES = {"peers": run_peers, "starter": run_starter, "defaults": run_defaults}


def print_means(out: Path) -> None:
    rows = pd.DataFrame(
        {"table": path.name.split("-")[0], "model": model} | found
        for path in sorted(out.glob("*.json"))
        for model, found in json.loads(path.read_text()).items()
    )
    means = rows.astype(dict.fromkeys(rows.columns[2:], float)).groupby(["table", "model"])
    print(means.mean().assign(splits=means.size()).round(4).to_string(na_rep=""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    arguments = parser.parse_args()
    for seed in range(arguments.splits):
        for name in arguments.tables:
            table, folder = TABLES[name](arguments.data), arguments.out / f"{name}-{seed}"
            if not folder.exists():
                table.write_split(seed, folder)
            for side in arguments.sides:
                if not (result := folder.with_suffix(f".{side}.json")).exists():
                    result.write_text(json.dumps(SIDES[side](name, table, folder)))
    print_means(arguments.out)


if __name__ == "__main__":
    main()
