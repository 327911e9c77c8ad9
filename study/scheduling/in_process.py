"""Runs a study's trials here, one at a time, without starting Ray."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from data.dataset import Dataset
from study.spec.sections import Resources
from study.stages.driver import Driver
from study.training.gpus import Cards, find_cards
from study.training.messages import CheckpointPiece
from study.training.worker import Worker


def allowed_cards(resources: Resources, most: int | None = None) -> Cards:
    return (
        Cards(problem="`gpus_per_trial` is 0")
        if resources.gpus_per_trial == 0
        else find_cards(most)
    )


def local_worker(
    dataset: Dataset, resources: Resources, say: Callable[[str], None] = lambda text: None
) -> Worker:
    """It trains on the first GPU if it can. `say` gets a sentence on that choice."""
    if resources.cpus_per_trial is not None:
        torch.set_num_threads(math.ceil(resources.cpus_per_trial))
    cards = allowed_cards(resources, 1)
    say(f"Networks train on {cards.choice}.")
    device = torch.device("cuda" if cards.usable else "cpu")
    return Worker("this process", dataset.fields, lambda name: getattr(dataset, name), device)


def run_in_process(driver: Driver) -> None:
    with callers_state_kept():
        worker = local_worker(
            driver.dataset, driver.plan.spec.settings.resources, driver.console.note
        )
        while not driver.clock.is_over() and (job := driver.next_job()):
            for message in worker.run(job):
                if isinstance(message, CheckpointPiece):
                    driver.add_to_checkpoint(message)
                elif not driver.receive(message) or driver.clock.is_over():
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
