"""The training in MovieLens-1M studies, with all their epochs priced at this machine's step times.

    python -m benchmarks.training_time RUN [RUN ...]

The seconds in the records come from different machines and loads, so they cannot be compared.
"""

import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import torch

from benchmarks.timing import interleaved
from benchmarks.workloads import MOVIELENS, Workload
from models.training import Training
from study.results.stored_run import StoredRun
from study.store.folder import RunFolder

TRAINING_ROWS = 800_167


@cache
def seconds_per_row(params_json: str) -> float:
    params = json.loads(params_json)
    training = {name: params.pop(name) for name in Training.model_fields}
    steps = Workload(MOVIELENS, params, rows=8 * training["batch_size"]).ours("cpu", **training)
    [seconds] = interleaved([lambda: steps(2)], 3, "cpu")
    return seconds / (2 * training["batch_size"])


def main(runs: list[str]) -> None:
    torch.set_num_threads(1)
    for run in runs:
        minutes, epochs = Counter(), 0.0
        records = StoredRun(RunFolder(Path(run))).plan.ledger.records
        for record in records:
            per_epoch = TRAINING_ROWS * seconds_per_row(json.dumps(record.params))
            minutes[record.stage] += record.epochs * per_epoch / 60
            epochs += record.epochs
        stages = ", ".join(f"{stage} {each:.0f}" for stage, each in minutes.items())
        print(
            f"{run}: {len(records)} trials, {epochs:.0f} epochs, "
            f"{minutes.total():.0f} min ({stages})"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
