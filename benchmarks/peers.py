"""Times an epoch of four models beside DeepCTR-Torch and torchfm, each with its own data path.

    .venv/bin/python -m venv ../peers
    ../peers/bin/pip install --no-deps deepctr-torch==0.3.0 torchfm==0.7.0 tqdm
    export PYTHONPATH=$(.venv/bin/python -c "import site; print(site.getsitepackages()[0])")
    ../peers/bin/python -m benchmarks.peers --data ml-1m

The peers get an environment of their own, which borrows the project's packages. Importing
DeepCTR-Torch asks PyPI for its latest version, but works offline too.
"""

import argparse
import contextlib
import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import MarkdownTable, describe_machine, timed
from benchmarks.workloads import BATCH, plain_adam, trainer_steps
from data.options import MovieLensOptions
from data.prepare import prepare

TURNS = 14  # each side's epoch is cut into this many, and the sides take turns
SIZE, DENSE, DROPOUT, MAPS, HEADS = 16, (100, 100), 0.5, (16, 16), 4

Epoch = Callable[[np.ndarray, np.ndarray], None]  # one pass over these ids and labels

# Our model and its options, then the same sizes for DeepCTR-Torch and for torchfm.
MODELS: dict[str, tuple[tuple[str, dict[str, Any]], ...]] = {
    "DeepFM": (
        ("deepfm", {}),
        ("DeepFM", {}),
        ("dfm.DeepFactorizationMachineModel", {"dropout": DROPOUT}),
    ),
    "DCN": (
        ("dcn", {"layers": 2}),
        ("DCN", {"cross_num": 2}),
        ("dcn.DeepCrossNetworkModel", {"num_layers": 2, "dropout": DROPOUT}),
    ),
    # DeepCTR-Torch's attention is always as wide as the embeddings.
    "AutoInt": (
        ("autoint", {"layers": 3, "heads": HEADS, "attention_size": SIZE}),
        ("AutoInt", {"att_layer_num": 3, "att_head_num": HEADS}),
        (
            "afi.AutomaticFeatureInteractionModel",
            {
                "num_layers": 3,
                "num_heads": HEADS,
                "atten_embed_dim": SIZE,
                "dropouts": (0, DROPOUT),
            },
        ),
    ),
    "xDeepFM": (
        ("xdeepfm", {"cin_layers": list(MAPS)}),
        ("xDeepFM", {"cin_layer_size": MAPS, "cin_split_half": False}),
        (
            "xdfm.ExtremeDeepFactorizationMachineModel",
            {"cross_layer_sizes": MAPS, "split_half": False, "dropout": DROPOUT},
        ),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="MovieLens-1M's folder or zip")
    dataset = prepare(MovieLensOptions(path=parser.parse_args().data))
    torch.set_num_threads(1)
    train, sizes = dataset.train, [field.size for field in dataset.fields]
    ids, labels = train.ids.astype(np.int64), train.labels.astype(np.float32)
    rows = BATCH * math.ceil(len(train) / BATCH / TURNS)
    parts = [(ids[at : at + rows], labels[at : at + rows]) for at in range(0, len(train), rows)]

    peers = [f"{name} {version(name)}" for name in ("deepctr-torch", "torchfm")]
    print(describe_machine(), f"{len(train):,} rows, CPU seconds\n", sep=", ")
    table = MarkdownTable("an epoch", *peers, "ours", "speed-up", "target")
    for title, ((name, params), for_deepctr, for_torchfm) in MODELS.items():
        shared = {"embedding_size": SIZE, "dense_layers": list(DENSE), "dropout": DROPOUT}
        steps = trainer_steps(name, shared | params, sizes, train)
        sides = [deepctr(sizes, *for_deepctr), torchfm(sizes, *for_torchfm), as_epoch(steps)]
        for side in sides:
            side(ids[: 2 * BATCH], labels[: 2 * BATCH])  # warms up
        turns = [[timed(partial(side, *part), "cpu") for side in sides] for part in parts]
        *theirs, ours = np.sum(turns, 0)
        seconds = (f"{each:.1f}" for each in (*theirs, ours))
        table.row(title, *seconds, f"{min(theirs) / ours:.1f}×", "3×")


def as_epoch(steps: Callable[[int], object]) -> Epoch:
    """Our trainer draws as many rows from its own shuffle of the whole split."""

    def train(ids: np.ndarray, labels: np.ndarray) -> None:
        steps(math.ceil(len(ids) / BATCH))

    return train


def deepctr(sizes: Sequence[int], name: str, params: dict[str, Any]) -> Epoch:
    """By `fit`, with no metrics and no progress bar, and Adam's decay in place of its own L2."""
    column = import_module("deepctr_torch.inputs").SparseFeat
    columns = [column(f"field{i}", size, SIZE) for i, size in enumerate(sizes)]
    dense = {"dnn_hidden_units": DENSE, "dnn_dropout": DROPOUT, "dnn_use_bn": True}
    model = getattr(import_module("deepctr_torch.models"), name)(
        columns, columns, **dense, **params
    )
    model.regularization_weight.clear()
    model.compile(plain_adam(model), "binary_crossentropy")

    def train(ids: np.ndarray, labels: np.ndarray) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit(list(ids.T), labels, BATCH, verbose=0)

    return train


class _TorchfmDataset(Dataset[tuple[np.ndarray, np.float32]]):
    """As torchfm's MovieLens data sets, which hold only two of the five fields."""

    def __init__(self, ids: np.ndarray, labels: np.ndarray) -> None:
        self.ids, self.labels = ids, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.float32]:
        return self.ids[index], self.labels[index]


def torchfm(sizes: Sequence[int], path: str, params: dict[str, Any]) -> Epoch:
    """The package has no trainer, so this is the usual loop over a DataLoader."""
    file, name = path.split(".")
    model = getattr(import_module(f"torchfm.model.{file}"), name)(
        sizes, embed_dim=SIZE, mlp_dims=DENSE, **params
    )
    optimizer = plain_adam(model)

    def train(ids: np.ndarray, labels: np.ndarray) -> None:
        for fields, targets in DataLoader(_TorchfmDataset(ids, labels), BATCH, shuffle=True):
            loss = torch.nn.functional.binary_cross_entropy(model(fields), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train


if __name__ == "__main__":
    main()
