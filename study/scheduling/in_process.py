"""Runs a study's trials here, one at a time, without starting Ray."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from data.dataset import Dataset
from study.errors import InputError
from study.scheduling.trials import Trials
from study.spec.sections import Resources
from study.training.gpus import Gpus, find_gpus
from study.training.messages import CheckpointPiece
from study.training.worker import Worker


def allowed_gpus(resources: Resources, most: int | None = None) -> Gpus:
    """Raises if this machine has a GPU that should work and does not."""
    if resources.gpus_per_trial == 0:
        return Gpus(problem="`gpus_per_trial` is 0")
    if (gpus := find_gpus(most)).is_fault:
        raise InputError(f"this machine cannot run trials: {gpus.refusal}.")
    return gpus


def local_worker(
    dataset: Dataset, resources: Resources, say: Callable[[str], None] = lambda text: None
) -> Worker:
    """It trains on the first GPU if it can. `say` gets a sentence on that choice."""
    if resources.cpus_per_trial is not None:
        torch.set_num_threads(math.ceil(resources.cpus_per_trial))
    gpus = allowed_gpus(resources, 1)
    say(f"Networks train on {gpus.choice}.")
    device = torch.device("cuda" if gpus.usable else "cpu")
    return Worker("this process", dataset.fields, lambda name: getattr(dataset, name), device)


def run_in_process(trials: Trials) -> None:
    with callers_state_kept():
        resources = trials.spec.settings.resources
        if any(space.family.uses_gpu for space in trials.spec.spaces.values()):
            worker = local_worker(trials.dataset, resources, trials.note)
        else:
            worker = local_worker(
                trials.dataset, resources.model_copy(update={"gpus_per_trial": 0})
            )
        while not trials.is_over() and (job := trials.next_job()):
            for message in worker.run(job):
                if isinstance(message, CheckpointPiece):
                    trials.add_to_checkpoint(message)
                elif not trials.receive(message) or trials.is_over():
                    break
            worker.free_memory()


@contextmanager
def callers_state_kept() -> Iterator[None]:
    """Trials set the thread count and seed the generators. A notebook gets its own back."""
    threads, python, numpy = torch.get_num_threads(), random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
