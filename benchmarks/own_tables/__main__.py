"""The starter's saved model beside CatBoost tuned by Optuna and AutoGluon, at equal CPU time.

    python -m benchmarks.own_tables --data FOLDER --out FOLDER --autogluon PYTHON

PYTHON is that of an environment with `autogluon.tabular[lightgbm,catboost,xgboost,fastai]` and
pyarrow. Every side runs on one thread, and none starts Ray. Each result is kept in `--out`, so the
same command goes on where it was stopped. Each data set in `--out` then replaces its own figures in
docs/results/peers.json. Run all sides of a data set on one machine, since CPU times differ.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import study
from benchmarks.own_tables import peers
from benchmarks.own_tables.figures import FIGURES, SIDES, STUDY, as_table, figures_of
from benchmarks.own_tables.peer_rows import write_peer_rows
from benchmarks.own_tables.tables import LABEL, LOGS, TABLES, Log, Table
from data.dataset import Dataset
from data.prepare import prepare
from study.spec.load import load_spec

SOURCES = TABLES | LOGS
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def cpu_seconds() -> float:
    """Of this process, and of those that it has waited for."""
    return sum(os.times()[:4])


def output_of(command: list, log: Path) -> str:
    with log.open("w") as errors:
        options = {"stdout": subprocess.PIPE, "stderr": errors, "env": os.environ | ONE_THREAD}
        ran = subprocess.run(list(map(str, command)), text=True, **options)
    if ran.returncode:
        sys.exit(f"A side failed; see {log}")
    return ran.stdout


def dataset_of(folder: Path) -> Dataset:
    return prepare(load_spec(folder / "run/study.yaml").settings.data)


def run_study(source: Table | Log, folder: Path) -> dict:
    """Its time includes `study.init`, and preparing the data in an empty cache."""
    run, started = folder / "run", cpu_seconds()
    if run.exists():
        sys.exit(f"{run} is from a stopped study, whose time is unknown. Remove {folder}.")
    flags = [*source.study_flags(folder / "starter"), "--out", run, "--in-process"]
    output_of([sys.executable, "-m", "study.run", *flags], folder / f"{STUDY}.log")
    seconds, saved, test = cpu_seconds() - started, study.load_model(run), dataset_of(folder).test
    saved.predict_split("test", scored := folder / "scored.parquet", quiet=True)
    np.save(folder / f"{STUDY}.npy", pd.read_parquet(scored).probability)
    requests = {} if test.requests is None else {"request": test.requests}
    pd.DataFrame({LABEL: test.labels} | requests).to_parquet(folder / "test.parquet")
    return {"cpu_seconds": seconds, "model": saved.label}


def run_peer(side: str, source: Table | Log, folder: Path, arguments: argparse.Namespace) -> dict:
    peer, _, past = side.partition("+")
    rows = folder / f"{side}-rows"
    read = source.rows_as_read(folder / "starter")
    write_peer_rows(read, dataset_of(folder), rows, past=bool(past))
    due = json.loads((folder / f"{STUDY}.json").read_text())["cpu_seconds"]
    python, started = sys.executable, cpu_seconds()
    if peer == "autogluon":
        python, peer = arguments.autogluon, arguments.preset
    command = [python, peers.__file__, peer, rows, due, folder / f"{side}.npy"]
    details = json.loads(output_of(command, folder / f"{side}.log").splitlines()[-1])
    return {"cpu_seconds": cpu_seconds() - started} | details


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--autogluon", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--preset", choices=peers.PRESETS, default=peers.PRESETS[0])
    parser.add_argument("--tables", nargs="+", choices=SOURCES, default=SOURCES)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    arguments = parser.parse_args()
    for name in arguments.tables:
        source, folder = SOURCES[name](arguments.data.absolute()), arguments.out.absolute() / name
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["DCAP_STUDY_CACHE"] = str(folder / "cache")
        for side in dict.fromkeys([STUDY, *arguments.sides]):
            result = folder / f"{side}.json"
            if result.exists() or ("+" in side and name not in LOGS):
                continue
            if side == STUDY:
                result.write_text(json.dumps(run_study(source, folder)))
            else:
                result.write_text(json.dumps(run_peer(side, source, folder, arguments)))
    ended = [name for name in SOURCES if (arguments.out / name / f"{STUDY}.json").exists()]
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    figures |= {name: figures_of(arguments.out / name) for name in ended}
    figures = {name: figures[name] for name in SOURCES if name in figures}
    FIGURES.write_text(json.dumps(figures, indent=1) + "\n")
    print(as_table(figures))


if __name__ == "__main__":
    main()
