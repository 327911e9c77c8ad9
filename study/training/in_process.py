"""Runs a study's trials here, one at a time, without Ray."""

import math

import torch

from data.dataset import Dataset
from study.spec.sections import Resources
from study.stages.driver import Driver
from study.training.worker import Worker


def local_worker(dataset: Dataset, resources: Resources) -> Worker:
    if resources.cpus_per_trial is not None:
        torch.set_num_threads(math.ceil(resources.cpus_per_trial))
    on_gpu = resources.gpus_per_trial != 0 and torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    return Worker("this process", dataset.fields, lambda name: getattr(dataset, name), device)


def run_in_process(driver: Driver) -> None:
    worker = local_worker(driver.dataset, driver.spec.settings.resources)
    while job := driver.next_job():
        for update in worker.run(job):
            driver.receive(update)
        worker.free_memory()
