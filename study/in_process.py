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
from study.store.records import TrialRecord
from study.training.worker import Worker


def local_worker(dataset: Dataset, resources: Resources) -> Worker:
    if resources.cpus_per_trial is not None:
        torch.set_num_threads(math.ceil(resources.cpus_per_trial))
    on_gpu = resources.gpus_per_trial != 0 and torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    return Worker("this process", dataset.fields, lambda name: getattr(dataset, name), device)


def run_in_process(driver: Driver) -> None:
    should_stop = _pruning(driver)
    with _callers_state_kept():
        worker = local_worker(driver.dataset, driver.spec.settings.resources)
        while not driver.is_over() and (job := driver.next_job()):
            for update in worker.run(job):
                if not driver.receive(update, should_stop(update.record)) or driver.is_over():
                    break
            worker.free_memory()


@contextmanager
def _callers_state_kept() -> Iterator[None]:
    """Trials set the threads and seed the generators of a process that may be a notebook's."""
    threads, python, numpy = torch.get_num_threads(), random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _pruning(driver: Driver) -> Callable[[TrialRecord], bool]:
    """ASHA is a class of Ray's. A study with nothing to prune runs where Ray isn't installed."""
    spec, standings = driver.spec, driver.plan.standings
    if not any(spec.rungs(each) and standings.search_left(each) for each in spec.spaces.values()):
        return lambda record: False
    from study.scheduling.pruning import Pruner

    pruner = Pruner(spec, standings.records, driver.unfinished.values())
    return lambda record: pruner.should_stop(record, record.curve)
