"""How a DCAP step's time and memory grow with ten times the ids, in Criteo's shape.

python -m benchmarks.large_tables
"""

from functools import partial

import torch

from benchmarks.peak_memory import peak_bytes
from benchmarks.timing import MarkdownTable, describe_machine, interleaved
from benchmarks.workloads import CRITEO, CRITEO_OPTIONS, Workload

ROUNDS = 7


def with_ids(total: int) -> Workload:
    """The largest fields take up the difference."""
    largest = max(CRITEO)
    more = (total - sum(CRITEO)) // CRITEO.count(largest)
    return Workload([size + more * (size == largest) for size in CRITEO], CRITEO_OPTIONS)


def main() -> None:
    torch.set_num_threads(1)
    print(describe_machine(), end="\n\n")
    starts = {
        f"{ids:,} ids, {'sparse' if sparse else 'dense'}": partial(
            with_ids(ids).ours, "cpu", sparse_embeddings=sparse
        )
        for sparse in (False, True)
        for ids in (1_000_000, 10_000_000)
    }
    peaks = [peak_bytes(start) for start in starts.values()]
    seconds = interleaved([partial(start(), 1) for start in starts.values()], ROUNDS, "cpu")
    table = MarkdownTable("table and its update".ljust(22), "step ms", "peak MB")
    for name, step, peak in zip(starts, seconds, peaks, strict=True):
        table.row(name, f"{1000 * step:.0f}", f"{peak / 1e6:,.0f}")


if __name__ == "__main__":
    main()
