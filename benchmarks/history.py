"""Times what a history of 50 items adds to a training step.

python -m benchmarks.history
"""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import MarkdownTable, describe_machine, interleaved
from data.dataset import Split
from models import catalogue
from models.fast.allocator import keep_freed_memory
from models.inputs import Field
from models.training import Training
from study.training.batches import Rows
from study.training.learners.learner import Task
from study.training.learners.network import NetworkLearner

BATCH, STEPS, ROUNDS, SLOTS = 1024, 10, 7, 50
# A news log's shape: users, articles, and the buckets of their counts.
PLAIN = [Field("user", 2000), Field("item", 4000), *(Field(f"count {n}", 50) for n in range(20))]
LAST_FIELDS = {
    "one more field": Field("last item", 4000),
    "a history": Field("history", 4000, SLOTS, history_of="item"),
}


def steps(model: str, fields: list[Field]) -> Callable[[], object]:
    random, count = np.random.default_rng(0), STEPS * BATCH
    ids = np.hstack([random.integers(f.size, size=(count, f.slots), dtype="i4") for f in fields])
    labels = random.integers(2, size=count, dtype=np.uint8)
    rows = Rows(Split(ids, np.zeros((count, 0), np.float32), labels, None), torch.device("cpu"))
    task = Task(fields, rows, rows, 0)
    learner = NetworkLearner(catalogue.build(model, fields, {}), Training(batch_size=BATCH), task)
    return lambda: learner.train_until(learner.step + STEPS)


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    print(describe_machine(), end="\n\n")
    table = MarkdownTable("model", *(f"ms with {name}" for name in LAST_FIELDS))
    for model in ("dcap", "mlp", "din"):
        works = [steps(model, [*PLAIN, last]) for last in LAST_FIELDS.values()]
        times = interleaved(works, ROUNDS, "cpu")
        table.row(model, *(f"{1000 * each / STEPS:.1f}" for each in times))
