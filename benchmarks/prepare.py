"""Times the preparation of generated Criteo rows, beside torchfm's loader, and a ranking request.

    python -m venv ../torchfm && ../torchfm/bin/pip install torchfm torch lmdb tqdm numpy
    python -m benchmarks.prepare --torchfm ../torchfm/bin/python

Each run is a fresh process with an empty cache. 20 million rows need 12 GB of free disk.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from data.options import CriteoOptions, DataOptions, SyntheticOptions
from data.prepare import prepare
from data.sources.synthetic import generate_clicks

KAGGLE_ROWS = 45_840_617
# The distinct values of C1 to C26 in Kaggle's train.txt, as DLRM's embedding tables have them.
CARDINALITIES = (
    *(1460, 583, 10_131_227, 2_202_608, 305, 24, 12_517, 633, 3, 93_145, 5683, 8_351_593, 3194),
    *(27, 14_992, 5_461_306, 10, 5652, 2173, 4, 7_046_547, 18, 15, 286_181, 105, 142_572),
)
MISSING_COUNTS, MISSING_CATEGORIES, CLICK_RATE = 0.24, 0.09, 0.256
REQUEST_ROWS = 500
_BLOCK_ROWS = 100_000

# Each loader's `work` returns the size of its vocabulary. Importing torch is not timed.
_OURS = """
from data.options import CriteoOptions
from data.prepare import prepare
def work(path, cache):
    return sum(field.size for field in prepare(CriteoOptions(path=path)).fields)
"""
_TORCHFM = """
from torchfm.dataset.criteo import CriteoDataset
def work(path, cache):
    return int(CriteoDataset(path, cache + "/lmdb").field_dims.sum())
"""
_MEASURE = """
import json, resource, sys, time
started = time.process_time()
ids = work(*sys.argv[1:])
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
print(json.dumps({"seconds": time.process_time() - started, "peak_bytes": peak, "ids": ids}))
"""


@dataclass(frozen=True)
class Result:
    loader: str
    rows: int
    seconds: float
    peak_bytes: int
    ids: int

    @property
    def rate(self) -> float:
        return self.rows / self.seconds

    def __str__(self) -> str:
        return (
            f"{self.loader:10} {self.rows:12,} {self.seconds:8.1f} {self.rate:14,.0f} "
            f"{self.peak_bytes / 1e9:8.2f} {self.ids:10,}"
        )


def zipf_range(cardinality: int) -> float:
    """How many values Zipf's law must range over to show `cardinality` of them in Kaggle's rows."""

    def distinct(end: float) -> float:
        ranks = np.geomspace(1, end, 2_000)
        return float(np.trapezoid(-np.expm1(-KAGGLE_ROWS / (ranks * np.log(end))), ranks))

    ends = np.geomspace(cardinality + 1, 1000 * cardinality, 200)
    return next(float(end) for end in ends if distinct(end) >= cardinality - 0.5)


def write_criteo(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    ranges = [zipf_range(cardinality) for cardinality in CARDINALITIES]
    style = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        for start in range(0, rows, _BLOCK_ROWS):
            size = min(_BLOCK_ROWS, rows - start)
            columns = [pa.array((random.random(size) < CLICK_RATE).astype(np.int8))]
            for scale in np.linspace(0.5, 6, 13):
                counts = random.lognormal(scale, 1.5, size).astype(np.int64)
                columns.append(pa.array(counts, mask=random.random(size) < MISSING_COUNTS))
            for end in ranges:
                ranks = (end ** random.random(size)).astype(np.uint32)
                columns.append(_hex_ids(ranks, random.random(size) < MISSING_CATEGORIES))
            names = [str(position) for position in range(len(columns))]
            pyarrow.csv.write_csv(pa.table(columns, names), file, style)


def _hex_ids(ranks: NDArray[np.uint32], missing: NDArray[np.bool_]) -> pa.Array:
    scrambled = ranks * np.uint32(2_654_435_761)  # odd, so distinct ranks stay distinct
    digits = np.frombuffer(scrambled.tobytes().hex().encode(), "S8")
    return pa.array(digits, pa.binary(8), mask=missing).cast(pa.string())


def measure(loader: str, python: str, program: str, path: Path, rows: int) -> Result:
    with tempfile.TemporaryDirectory(dir=path.parent) as cache:
        finished = subprocess.run(
            [python, "-c", program + _MEASURE, path, cache],
            env=os.environ | {"DCAP_STUDY_CACHE": cache, "OMP_NUM_THREADS": "1"},
            cwd=Path(__file__).parent.parent,
            capture_output=True,
            text=True,
        )
    if finished.returncode:
        sys.exit(f"{loader} failed:\n{finished.stderr[-2000:]}")
    result = Result(loader, rows, **json.loads(finished.stdout))
    print(result, flush=True)
    return result


def request_milliseconds(options: DataOptions, rows: pd.DataFrame) -> float:
    """The median CPU time that a trained encoder takes for these rows."""
    encoder = prepare(options).encoder
    times = timeit.repeat(
        lambda: encoder.encode(rows), timer=time.process_time, number=1, repeat=200
    )
    return 1000 * statistics.median(times)


def time_requests(folder: Path) -> None:
    os.environ["DCAP_STUDY_CACHE"] = str(folder / "cache")
    path = folder / "requests.txt"
    write_criteo(path, _BLOCK_ROWS)
    names = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    texts = dict.fromkeys(names[14:], "str")
    criteo = pd.read_csv(path, sep="\t", names=names, dtype=texts, nrows=REQUEST_ROWS)
    for fields, options, rows in (
        (5, SyntheticOptions(), generate_clicks(SyntheticOptions(rows=REQUEST_ROWS))),
        (39, CriteoOptions(path=str(path)), criteo),
    ):
        milliseconds = request_milliseconds(options, rows)
        print(f"Encoding {REQUEST_ROWS} rows of {fields} fields takes {milliseconds:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument(
        "--torchfm", metavar="PYTHON", help="a Python that has torchfm; it gets the smallest file"
    )
    arguments = parser.parse_args()
    print(
        f"{'loader':10} {'rows':>12} {'CPU s':>8} {'rows per CPU s':>14} {'peak GB':>8} {'ids':>10}"
    )
    ours: list[Result] = []
    rival = None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.txt"
        for rows in sorted(arguments.rows):
            write_criteo(path, rows)
            ours.append(measure("dcap-study", sys.executable, _OURS, path, rows))
            if arguments.torchfm and rival is None:
                rival = measure("torchfm", arguments.torchfm, _TORCHFM, path, rows)
        time_requests(Path(folder))
    first, last = ours[0], ours[-1]
    if rival is not None:
        print(f"{first.rate / rival.rate:.1f}× torchfm's rows per CPU second")
    if last.rows > first.rows:
        growth = last.seconds / first.seconds
        print(f"{last.rows / first.rows:g}× the rows take {growth:.1f}× the time")


if __name__ == "__main__":
    main()
