"""Estimates the memory that trials need, and so how many of them can share a GPU."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from data.dataset import Dataset, EncodedField, Split
from models import catalogue
from models.fast import library
from models.inputs import Batch, Field
from models.training import Training
from models.trees.columns import columns_of
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.training.building import build_model, training_options

RESIDENT_SHARE = 0.25  # a split stays on the GPU if it takes at most this much of a trial's memory
# Until a node has told of its cards, they are taken to be the smallest in common use.
ASSUMED_CARD_BYTES = 16 * 2**30
CUDA_CONTEXT_BYTES = 2**30
_SAMPLES = 6
_PROBE_ROWS = 16
# Fitted to each library's peak with its default options: the bytes that it needs anyway, and those
# for each training row, for each category in that row, and for each number in it.
_TREE_BYTES = {"lightgbm": (150 * 2**20, 16, 16, 16), "catboost": (200 * 2**20, 285, 51, 8)}


def resident_bytes(split: Split) -> int:
    weights = 0 if split.weights is None else len(split)
    return 4 * (split.ids.size + split.values.size + weights) + len(split)


def stays_on_device(split: Split, device: torch.device, share: float) -> bool:
    if device.type != "cuda":
        return False
    allotted: float = share * torch.cuda.get_device_properties(device).total_memory
    return resident_bytes(split) <= RESIDENT_SHARE * allotted


def network_bytes(
    architecture: str, code: str | None, fields: Sequence[EncodedField], params: Mapping[str, Any]
) -> int:
    """Weights and their copies, plus what a step keeps for its backward pass."""
    options = training_options(architecture, params)
    assert isinstance(options, Training)
    moments = 1 if options.optimizer == "adagrad" else 2
    # The weights and the best so far. Sparse gradients are small, and tables are most of a model.
    copies = 2 + moments + (not options.sparse_embeddings) + bool(options.weight_average)
    with torch.device("meta"):  # allocates nothing
        model = build_model(architecture, code, fields, params)
    weights = 4 * copies * sum(weight.numel() for weight in model.parameters())

    # Activations don't depend on the vocabulary, so a model with two ids per field will do.
    model = build_model(architecture, code, [replace(each, size=2) for each in fields], params)
    small, large = (_saved_bytes(model, fields, rows) for rows in (_PROBE_ROWS, 2 * _PROBE_ROWS))
    per_row = (large - small) / _PROBE_ROWS
    # The backward pass makes gradients and temporaries beside what was saved.
    return weights + int(1.5 * per_row * options.batch_size)


def _saved_bytes(model: nn.Module, fields: Sequence[EncodedField], rows: int) -> int:
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    ids = torch.zeros(rows, sum(field.slots for field in fields), dtype=torch.int64)
    values = torch.zeros(rows, sum(field.scaled for field in fields))
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model(Batch(ids, values))
    return sum(storage.nbytes() for storage in storages.values())


def tree_bytes(architecture: str, dataset: Dataset) -> int:
    fields, train = [Field(**asdict(each)) for each in dataset.fields], dataset.train
    columns = columns_of(fields, train.ids[:0], train.values[:0])
    categories, numbers = len(columns.categories), len(columns.numbers)
    fixed, per_row, per_category, per_number = _TREE_BYTES[architecture]
    return fixed + len(train) * (per_row + per_category * categories + per_number * numbers)


def largest_trial_bytes(space: ModelSpace, dataset: Dataset) -> int:
    """Whole numbers such as layers are taken at their largest, and other options are sampled."""
    if space.family is catalogue.BOOSTING:
        return tree_bytes(space.architecture, dataset)
    counts = {
        name: space.largest(name)
        for name, each in space.searched.items()
        if each.values and type(each.values[0]) is int and type(each.values[-1]) is int
    }
    sizes = [0]
    for params in space.spread(_SAMPLES):
        # A model that can't be built fails in its own trials, with its error.
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            sizes.append(
                network_bytes(space.architecture, space.code, dataset.fields, params | counts)
            )
    return max(sizes)


def mapped_bytes(dataset: Dataset) -> int:
    """The encoded rows, which the trials of one machine share."""
    splits = dataset.train, dataset.validation, dataset.test
    arrays = (array for each in splits for array in (each.ids, each.values, each.labels))
    return sum(array.nbytes for array in arrays)


def working_bytes(dataset: Dataset) -> int:
    """The row orders of two epochs, and about twelve float64 arrays that scoring a split needs."""
    return 2 * 4 * len(dataset.train) + 12 * 8 * max(len(dataset.validation), len(dataset.test))


def trials_per_card(spec: StudySpec, dataset: Dataset, card_bytes: int | None) -> int:
    card_bytes = card_bytes or ASSUMED_CARD_BYTES
    networks = (space for space in spec.spaces.values() if space.family.uses_gpu)
    with library.disabled():  # the CPU kernels keep less than a GPU does
        trial = max((largest_trial_bytes(space, dataset) for space in networks), default=0)
    data = sum(map(resident_bytes, (dataset.train, dataset.validation, dataset.test)))
    resident = data if data <= RESIDENT_SHARE * card_bytes else 0
    # A CUDA graph reserves a step's memory. An epoch's shorter last batch runs outside the graph,
    # and needs as much again.
    return card_bytes // (CUDA_CONTEXT_BYTES + 2 * trial + resident)
