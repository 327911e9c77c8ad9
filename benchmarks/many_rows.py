"""How a trial's time and memory grow with ten times the rows, beside what `--dry-run` foretold.

python -m benchmarks.many_rows
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workloads import PAPER_DCAP, PAPER_TRAINING
from study.store.folder import RunFolder

EPOCHS = 2


def measure(rows: int, folder: Path) -> None:
    study = {
        "data": {"kind": "synthetic", "rows": rows, "users": 6000, "items": 4000},
        "models": {"dcap": PAPER_DCAP},
        "training": PAPER_TRAINING | {"max_epochs": EPOCHS},
        "confirm": {"seeds": 1},
        "resources": {"cpus_per_trial": 1},
    }
    (folder / "rows.yaml").write_text(json.dumps(study))
    flags = ["--space", folder / "rows.yaml", "--out", folder / "run"]
    environment = os.environ | {"DCAP_STUDY_CACHE": str(folder / "cache"), "OMP_NUM_THREADS": "1"}
    quietly = {"env": environment, "stderr": subprocess.DEVNULL, "text": True}
    # This also prepares the data, so that the peak below is the trial's.
    plan = subprocess.check_output(
        [sys.executable, "-m", "study.run", *flags, "--dry-run"], **quietly
    )
    foretold = re.findall(r"^(?:Time|Memory): +about (.*?) (?:on|for) ", plan, re.MULTILINE)

    started = time.perf_counter()
    command = [sys.executable, "-m", "study.train", *flags]
    training = subprocess.Popen(command, stdout=subprocess.DEVNULL, **quietly)
    _, status, usage = os.wait4(training.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit("study.train failed")
    [record] = RunFolder(folder / "run").records()
    print(
        f"{rows:,} rows: an epoch {record.seconds / EPOCHS:.1f} s; in all {seconds:.0f} s and "
        f"{usage.ru_maxrss / 2**20:.2f} GiB; foretold {' and '.join(foretold)}",
        flush=True,
    )


if __name__ == "__main__":
    for count in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            measure(count, Path(scratch))
