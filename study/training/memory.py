"""Estimates the memory that trials need, and so how many of them can share a GPU."""

from contextlib import suppress

import torch

from data.dataset import Dataset, Split
from models.fast import library
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.training.building import trial_bytes

RESIDENT_SHARE = 0.25  # a split stays on the GPU if it takes at most this much of a trial's memory
# Until a node has told of its GPUs, they are taken to be the smallest in common use.
ASSUMED_GPU_BYTES = 16 * 2**30
CUDA_CONTEXT_BYTES = 2**30
_SAMPLES = 6


def resident_bytes(split: Split) -> int:
    weights = 0 if split.weights is None else len(split)
    return 4 * (split.ids.size + split.values.size + weights) + len(split)


def stays_on_device(split: Split, device: torch.device, share: float) -> bool:
    if device.type != "cuda":
        return False
    allotted: float = share * torch.cuda.get_device_properties(device).total_memory
    return resident_bytes(split) <= RESIDENT_SHARE * allotted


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
            sizes.append(trial_bytes(space.architecture, space.code, dataset, params | counts))
    return max(sizes)


def mapped_bytes(dataset: Dataset) -> int:
    """The encoded rows, which the trials of one machine share."""
    splits = dataset.train, dataset.validation, dataset.test
    arrays = (array for each in splits for array in (each.ids, each.values, each.labels))
    return sum(array.nbytes for array in arrays)


def working_bytes(dataset: Dataset) -> int:
    """The row orders of two epochs, and about twelve float64 arrays that scoring a split needs."""
    return 2 * 4 * len(dataset.train) + 12 * 8 * max(len(dataset.validation), len(dataset.test))


def trials_per_gpu(spec: StudySpec, dataset: Dataset, gpu_bytes: int | None) -> int:
    gpu_bytes = gpu_bytes or ASSUMED_GPU_BYTES
    networks = (space for space in spec.spaces.values() if space.family.uses_gpu)
    with library.disabled():  # the CPU kernels keep less than a GPU does
        trial = max((largest_trial_bytes(space, dataset) for space in networks), default=0)
    data = sum(map(resident_bytes, (dataset.train, dataset.validation, dataset.test)))
    resident = data if data <= RESIDENT_SHARE * gpu_bytes else 0
    # A CUDA graph reserves a step's memory. An epoch's shorter last batch runs outside the graph,
    # and needs as much again.
    return gpu_bytes // (CUDA_CONTEXT_BYTES + 2 * trial + resident)
