"""How much memory a trial needs, and whether it has run out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from data.dataset import EncodedField, Split
from models.inputs import Batch
from study.training.building import build_model, training_options

RESIDENT_SHARE = 0.25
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


def count_parameters(
    architecture: str, code: str | None, fields: Sequence[EncodedField], params: Mapping[str, Any]
) -> int:
    """Builds the model without allocating it."""
    with torch.device("meta"):
        model = build_model(architecture, code, fields, params)
    return sum(weight.numel() for weight in model.parameters())


def trial_bytes(
    architecture: str, code: str | None, fields: Sequence[EncodedField], params: Mapping[str, Any]
) -> int:
    """Weights and their copies, plus what a step keeps for its backward pass."""
    options = training_options(params)
    copies = 5 + bool(options.weight_average)  # weights, gradients, two moments, the best so far
    weights = 4 * copies * count_parameters(architecture, code, fields, params)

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
