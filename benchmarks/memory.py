"""The peak memory of the driver and a worker, beside what `--dry-run` foretold (Linux).

tests/loopback-only python -m benchmarks.memory [--ids 10000000] [--only TEXT]
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.peak_memory import resident_peak
from benchmarks.scratch_cluster import wait_for
from benchmarks.timing import MarkdownTable
from benchmarks.workloads import BATCH, PAPER_DCAP, PAPER_TRAINING

GIB = 2**30
FIELDS = 20


def many_ids(folder: Path, ids: int, **training: object) -> dict:
    """The paper's DCAP on a table in which each value occurs once or twice."""
    random, values, path = np.random.default_rng(0), round(1.1 * ids / FIELDS), folder / "t.parquet"
    rows = round(1.5 * values)
    table = {f"c{index}": random.permutation(rows) % values for index in range(FIELDS)}
    pd.DataFrame(table | {"click": random.integers(2, size=rows)}).to_parquet(path)
    three_steps = 3 * BATCH / rows
    schedule = {"validate_every": three_steps, "max_epochs": 3 * three_steps}
    return {
        "data": {"kind": "table", "path": str(path), "label": "click", "categorical": list(table)},
        "models": {"dcap": PAPER_DCAP},
        "training": PAPER_TRAINING | schedule | training,
    }


def trees(library: str, rows: int) -> dict:
    data = {"kind": "synthetic", "rows": rows, "users": 6000, "items": 4000}
    training = {"max_epochs": 30, "validate_every": 10}
    return {"data": data, "models": {library: {"training": training}}}


def measure(name: str, study: dict, folder: Path, table: MarkdownTable) -> None:
    """A trial with checkpoints is interrupted after its first, and resumed from that."""
    resources = {"cpus_per_trial": 1, "gpus_per_trial": 0, "checkpoint_seconds": 0}
    space = folder / "study.yaml"
    space.write_text(json.dumps(study | {"confirm": {"seeds": 1}, "resources": resources}))
    command = [sys.executable, "-m", "study.run", "--space", space, "--out", folder / "run"]
    environment, log = os.environ | {"DCAP_STUDY_CACHE": str(folder / "cache")}, folder / "log"
    # This also prepares the data, so that the driver's peak is not that of preparing.
    plan = subprocess.check_output([*command, "--dry-run"], text=True, env=environment)
    [ids], [foretold] = re.findall(r"([\d,]+) ids", plan), re.findall(r"about (\S+) GiB for", plan)

    checkpoint, size = folder / "run/running/00001.checkpoint", 0
    peaks = {"driver": 0, "worker": 0}

    def has_ended() -> bool:
        nonlocal size
        time.sleep(0.3)
        with suppress(psutil.Error, OSError, ValueError):  # a process may end at any time
            peaks["driver"] = max(peaks["driver"], resident_peak(driver.pid))
            for each in psutil.Process(driver.pid).children(recursive=True):
                if "JobRunner" in "".join(each.cmdline()):
                    peaks["worker"] = max(peaks["worker"], resident_peak(each.pid))
        if not size and checkpoint.exists():
            size = checkpoint.stat().st_size
            driver.terminate()
        return driver.poll() is not None

    for _ in ("the first run", "the resumed one"):
        with log.open("a") as output:
            driver = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        wait_for(has_ended, "the study's end", 3600)
        if not driver.returncode:
            break
    else:
        raise SystemExit(f"study.run ended with status {driver.returncode}:\n{log.read_text()}")
    figures = [f"{each / GIB:.2f}" if each else "" for each in (size, *peaks.values())]
    error = float(foretold) * GIB / peaks["worker"] - 1
    table.row(name.replace("IDS", ids), *figures, foretold, f"{error:+.0%}")


def main(ids: int, only: str) -> None:
    cases = {
        "DCAP, IDS ids": lambda folder: many_ids(folder, ids),
        "DCAP, IDS ids, sparse": lambda folder: many_ids(folder, ids, sparse_embeddings=True),
        "LightGBM, 3 million rows": lambda folder: trees("lightgbm", 3_000_000),
        "CatBoost, 500,000 rows": lambda folder: trees("catboost", 500_000),
    }
    table = MarkdownTable("GiB".ljust(30), "checkpoint", "driver", "worker", "foretold", "error")
    for name, study in cases.items():
        if re.search(only, name):
            with tempfile.TemporaryDirectory() as scratch:
                measure(name, study(Path(scratch)), Path(scratch), table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, default=10_000_000, help="about this many")
    parser.add_argument("--only", default="", help="run the cases whose name matches this")
    main(**vars(parser.parse_args()))
