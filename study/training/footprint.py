"""The memory that a study's largest trial needs, which decides how many share a GPU."""

import random
from collections.abc import Iterator
from contextlib import suppress

import torch

from data.dataset import Dataset
from models.fast import library
from study.spec.space import ModelSpace, Params, Range
from study.spec.study import StudySpec
from study.training.memory import RESIDENT_SHARE, resident_bytes, trial_bytes

# A driver without a GPU can't see the workers' cards, so it assumes the smallest in common use.
ASSUMED_CARD_BYTES = 16 * 2**30
CUDA_CONTEXT_BYTES = 2**30
_SAMPLES = 6


def sampled(space: ModelSpace, count: int) -> Iterator[Params]:
    """Configurations that take each value of a list about equally often."""
    draw, columns = random.Random(0), {}
    for name, dimension in space.searched.items():
        if isinstance(dimension, Range) and dimension.values is None:
            columns[name] = [dimension.low] * count
        elif values := dimension.values:
            spread = [values[(2 * i + 1) * len(values) // (2 * count)] for i in range(count)]
            columns[name] = draw.sample(spread, count)
    for index in range(int(min(count, space.size))):
        yield space.params({name: column[index] for name, column in columns.items()})


def largest_trial_bytes(space: ModelSpace, dataset: Dataset) -> int:
    """Counts such as layers and sizes are taken at their largest, and other options sampled."""
    counts = {
        name: space.largest(name)
        for name, each in space.searched.items()
        if each.values and type(each.values[0]) is int and type(each.values[-1]) is int
    }
    sizes = [0]
    for params in sampled(space, _SAMPLES):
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
    """Two epochs' shuffles, and the dozen 8-byte arrays that the metrics make of a scored split."""
    return 2 * 4 * len(dataset.train) + 12 * 8 * max(len(dataset.validation), len(dataset.test))


def trials_per_card(spec: StudySpec, dataset: Dataset) -> int:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    card_bytes: int = min((card.total_memory for card in cards), default=ASSUMED_CARD_BYTES)
    with library.disabled():  # the CPU kernels keep less than a GPU does
        trial = max(largest_trial_bytes(space, dataset) for space in spec.spaces.values())
    data = sum(map(resident_bytes, (dataset.train, dataset.validation, dataset.test)))
    resident = data if data <= RESIDENT_SHARE * card_bytes else 0
    # A CUDA graph keeps a step's memory to itself, so an epoch's last batch needs as much again.
    return card_bytes // (CUDA_CONTEXT_BYTES + 2 * trial + resident)
