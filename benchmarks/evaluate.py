"""How often the intervals of `study.evaluate` hold the truth, and how its memory grows.

python -m benchmarks.evaluate [coverage] [memory]
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import special

import study
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from reports.analysis.streamed import ROW, Measured, Rows, measure

LOGS, TRUE_ROWS = 500, 3_000_000
# Rows before downsampling, users (0: every row has its own), and the share of negatives kept.
CASES = [(4000, 0, 1.0), (4000, 200, 1.0), (4000, 20, 1.0), (20_000, 0, 0.1), (200, 0, 1.0)]
NAMES = "auc", "logloss", "rate_ratio", "average_precision", "recall_in_top_10_percent", "mrr"
FIGURES = [(scorer, name) for scorer in ("model", "difference") for name in NAMES]
REQUEST_ROWS = 10
TRAINING_ROWS, FILE_ROWS, COPIES = 20_000, 500_000, (2, 20)
# Linux only. `ru_maxrss` would count this process's memory, which a child starts with.
MEASURED = """
import re, time
from study.commands import shell
try:
    shell.main("evaluate")
finally:
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
    print(f"{time.process_time():.1f} CPU s, peak {peak / 1e9:.2f} GB")
"""


def simulated(count: int, users: int, rate: float, random: np.random.Generator) -> Measured:
    """About a tenth are positive. Each user has a tendency that neither model knows."""
    rows: Rows = np.zeros(count, ROW)
    rows["request"] = request = np.arange(count) // REQUEST_ROWS
    user = random.integers(users, size=count)[request] if users else np.arange(count)
    rows["unit"] = user if users else request
    rows["model"] = random.normal(-2.6, 1, count)
    rows["baseline"] = rows["model"] + random.normal(0, 0.5, count)
    truth = rows["model"] + random.normal(0, 0.7, users or count)[user]
    rows["positive"] = random.random(count) < special.expit(truth)
    rows["weight"] = np.where(rows["positive"], 1, 1 / rate)
    rows = rows[rows["positive"] | (random.random(count) < rate)]
    whole = {"request": [rows]}
    return measure(lambda: [rows], len(rows), {"model": True, "baseline": True}, whole, rate)


def coverage() -> None:
    random = np.random.default_rng(0)
    print("rows, users, negative rate:", *(" ".join(each) + "," for each in FIGURES))
    for case in CASES:
        given, missed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        rows, users, _ = case
        truth = simulated(TRUE_ROWS, users * TRUE_ROWS // rows, 1.0, random).figures
        for _ in range(LOGS):
            found = simulated(*case, random).figures
            for scorer, key in (each for each in FIGURES if each[1] in found["model"]):
                given[scorer, key] += found[scorer][key].low is not None
                missed[scorer, key] += found[scorer][key].excludes(truth[scorer][key].value)
        print(case, *(f"{1 - missed[e] / given[e]:.1%}" if given[e] else "none" for e in FIGURES))


def memory() -> None:
    log = generate_clicks(SyntheticOptions(rows=TRAINING_ROWS + FILE_ROWS))
    rows = log[TRAINING_ROWS:].copy()
    space = {
        "data": {"kind": "table", "label": "click", "group": "user"},
        "models": {"fm": {"embedding_size": 8}},
        "training": {"max_epochs": 1},
        "confirm": {"seeds": 1},
    }
    with tempfile.TemporaryDirectory() as scratch:
        run, file = Path(scratch, "run"), Path(scratch, "later.csv")
        study.train_model(space, data=log[:TRAINING_ROWS], out=run, quiet=True)
        rows["served"] = np.random.default_rng(0).random(FILE_ROWS).round(6)
        header, _, body = rows.to_csv(index=False).partition("\n")
        for copies in COPIES:
            with file.open("w") as text:
                text.writelines([header + "\n", *[body] * copies])
            flags = ["--input", str(file), "--baseline", "served", "--by", "placement"]
            command = [sys.executable, "-c", MEASURED, str(run), *flags]
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            print(f"{copies * FILE_ROWS:,} rows: {output.splitlines()[-1]}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("coverage", "memory"):
        {"coverage": coverage, "memory": memory}[part]()
