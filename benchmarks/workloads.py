"""Random rows in the shape of a known data set, on which our DCAP and the plain one train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.plain_dcap import PlainDCAP
from data.dataset import EncodedField, Split
from models import catalogue
from models.fast.allocator import keep_freed_memory
from models.networks.options import DCAPOptions
from models.training import Training
from study.training.batches import Rows
from study.training.learners.learner import Task
from study.training.learners.network import NetworkLearner, tensor_cores

BATCH = 4096
# The benchmarks time the DCAP paper's settings, which the plain model and the peers have too.
PAPER_DCAP: dict[str, Any] = {
    "dropout": 0.5,
    "attention_dropout": None,
    "dense_layers": [100, 100],
    "identity_start": None,
    "outer_mean": False,
}
PAPER_TRAINING: dict[str, Any] = {
    "learning_rate": 1e-3,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "weight_decay": 1e-6,
    "embedding_decay": None,
    "batch_size": BATCH,
    "weight_average": 0.0,
    "rare_id_dropout": 0.0,
    "cooccurrence_prior": 0.0,
    "validate_every": 1,
    "patience": 2,
}
MOVIELENS = (6041, 3684, 3, 8, 22)
# 13 binned numbers and 26 categories, of which a few hold most of the million ids.
CRITEO = (*[50] * 13, *[10] * 6, *[300] * 6, *[5000] * 8, *[159_582] * 6)
CRITEO_OPTIONS = {"dropout": 0.2, "attention_dropout": 0.0}

Steps = Callable[[int], object]  # trains for that many more steps


def plain_adam(model: torch.nn.Module) -> torch.optim.Adam:
    rate, decay = PAPER_TRAINING["learning_rate"], PAPER_TRAINING["weight_decay"]
    return torch.optim.Adam(model.parameters(), rate, weight_decay=decay)


def trainer_steps(
    name: str,
    params: dict[str, Any],
    field_sizes: Sequence[int],
    split: Split,
    device: str = "cpu",
    **training: Any,
) -> Steps:
    """The product's trainer, with its own batches and updates, set up as the commands do."""
    keep_freed_memory()  # this also speeds up the models that ours is compared with
    fields = [EncodedField(f"field {i}", size) for i, size in enumerate(field_sizes)]
    model = catalogue.build(name, fields, params)
    rows = Rows(split, torch.device(device), resident=device != "cpu")
    learner = NetworkLearner(
        model, Training(**PAPER_TRAINING | training), Task(fields, rows, rows, 0)
    )

    def train(steps: int) -> None:
        learner.train_until(learner.step + steps)

    return train


@dataclass(frozen=True)
class Workload:
    field_sizes: Sequence[int]
    params: dict[str, Any] = field(default_factory=dict)  # where DCAP's differ from the paper's
    rows: int = 50 * BATCH

    def ours(self, device: str, **training: Any) -> Steps:
        return trainer_steps(
            "dcap", PAPER_DCAP | self.params, self.field_sizes, self.split(), device, **training
        )

    def plain(self, device: str, precision: str = "float32") -> Steps:
        """The plain model and Adam, on rows that are tensors on the device already."""
        split = self.split()
        ids = torch.from_numpy(split.ids).to(device)
        labels = torch.from_numpy(split.labels).float().to(device)
        model = PlainDCAP(self.field_sizes, **self.params).to(device)
        optimizer = plain_adam(model)
        batches = (r for _ in count() for r in torch.randperm(len(ids), device=device).split(BATCH))

        @tensor_cores(precision == "tf32")
        def train(steps: int) -> None:
            for _ in range(steps):
                rows = next(batches)
                with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
                    logits = model(ids[rows])
                loss = binary_cross_entropy_with_logits(logits.float(), labels[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

        return train

    def split(self) -> Split:
        random = np.random.default_rng(0)
        ids = random.integers(self.field_sizes, size=(self.rows, len(self.field_sizes)), dtype="i4")
        labels = random.integers(2, size=self.rows, dtype=np.uint8)
        return Split(ids, np.zeros((self.rows, 0), np.float32), labels, None)

    def matrix_flops(self) -> int:
        """Operations in a step's matrix products. Each forward product has two backward ones."""
        options = DCAPOptions(**PAPER_DCAP | self.params)
        n, d = len(self.field_sizes), options.embedding_size
        pairs = n * (n - 1) // 2
        projections, attention = 4 * n * d * d, 2 * n * n * d
        kernels = pairs * d * d if options.product == "kernel" else 0
        widths = [n * d + options.layers * pairs, *options.dense_layers, 1]
        dense = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        return 3 * 2 * BATCH * (options.layers * (projections + attention + kernels) + dense)
