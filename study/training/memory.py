"""Estimates the memory that trials need, and so how many of them can share a GPU."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from data.dataset import Dataset, EncodedField, Split
from models.fast import library
from models.inputs import Batch
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.training.building import build_model, training_options
from study.training.options import Training

RESIDENT_SHARE = 0.25  # a split stays on the GPU if it takes at most this much of a trial's memory
# A driver without a GPU can't see the workers' cards, so it assumes the smallest in common use.
ASSUMED_CARD_BYTES = 16 * 2**30
CUDA_CONTEXT_BYTES = 2**30
_SAMPLES = 6
_PROBE_ROWS = 16


def is_out_of_memory(error: BaseException) -> bool:
    on_cpu = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


def resident_bytes(split: Split) -> int:
    return 4 * (split.ids.size + split.values.size) + len(split)


def stays_on_device(split: Split, device: torch.device, share: float) -> bool:
    if device.type != "cuda":
        return False
    allotted: float = share * torch.cuda.get_device_properties(device).total_memory
    return resident_bytes(split) <= RESIDENT_SHARE * allotted


def trial_bytes(
    architecture: str, code: str | None, fields: Sequence[EncodedField], params: Mapping[str, Any]
) -> int:
    """Weights and their copies, plus what a step keeps for its backward pass."""
    options = training_options(architecture, params)
    if not isinstance(options, Training):
        return 0  # trees use no GPU
    copies = 5 + bool(options.weight_average)  # weights, gradients, two moments, the best so far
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


def largest_trial_bytes(space: ModelSpace, dataset: Dataset) -> int:
    """Whole numbers such as layers are taken at their largest, and other options are sampled."""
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
                trial_bytes(space.architecture, space.code, dataset.fields, params | counts)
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


def trials_per_card(spec: StudySpec, dataset: Dataset) -> int:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    card_bytes: int = min((card.total_memory for card in cards), default=ASSUMED_CARD_BYTES)
    with library.disabled():  # the CPU kernels keep less than a GPU does
        trial = max(largest_trial_bytes(space, dataset) for space in spec.spaces.values())
    data = sum(map(resident_bytes, (dataset.train, dataset.validation, dataset.test)))
    resident = data if data <= RESIDENT_SHARE * card_bytes else 0
    # A CUDA graph reserves a step's memory. An epoch's shorter last batch runs outside the graph,
    # and needs as much again.
    return card_bytes // (CUDA_CONTEXT_BYTES + 2 * trial + resident)
