"""What `study.run` would do, and what it would cost on this machine. Nothing is written."""

import math
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from data.dataset import Dataset
from models.fast.allocator import keep_freed_memory
from reports.wording.phrases import counted
from study.pipeline import checked_inputs
from study.results.notes import notes
from study.scheduling.in_process import allowed_gpus, local_worker
from study.scheduling.shares import Node, choose_share
from study.spec.space import ModelSpace, Params
from study.spec.study import StudySpec
from study.stages.plan import Plan
from study.stages.stage import Stage
from study.store.resuming import comparable_records, facts_of
from study.training.batches import SCORING_ROWS, Rows
from study.training.building import build_learner, training_options
from study.training.failures import describe
from study.training.memory import largest_trial_bytes, mapped_bytes, trials_per_gpu, working_bytes
from study.training.worker import Worker
from study.watching.console import Console, duration

WORKER_BYTES = 400 * 2**20  # Python and torch
FIXED_SECONDS = 15  # to start Ray and its workers, and to write the report
CONFIGURATIONS = 8  # how many are timed in all; each model gets at least one
WARM_STEPS = 2
TIMED_SECONDS = 0.3
TIMED_ROWS = 100_000  # the time of an epoch is taken to grow with the rows


def print_plan(spec: StudySpec, path: Path, in_process: bool) -> None:
    spec, folder, dataset = checked_inputs(spec, path, Console())
    summary = dataset.summary()
    plan = Plan(spec, comparable_records(folder, spec, facts_of(spec, summary, "run")))
    done, _ = plan.counts()

    print(f"Study:   {spec.settings.name}, in {path}")
    print(
        f"Data:    {summary['rows']:,} rows, {summary['positives']:,} positives, "
        f"{counted(len(dataset.fields), 'field')} with {sum(summary['fields'].values()):,} ids"
    )
    for space in spec.spaces.values():
        print(f"Model:   {_search_of(spec, space)}")
    stages = ", ".join(_trials_of(plan, stage) for stage in plan.stages)
    print(
        f"Trials:  {stages}" + (f"; {sum(done.values())} are done" if plan.ledger.records else "")
    )
    for note in notes(plan):
        print(f"Note:    {note}")
    if left := plan.trials_left():
        _print_costs(plan, dataset, left, in_process)


def _trials_of(plan: Plan, stage: Stage) -> str:
    bounds = [stage.fewest_and_most_left(space) for space in plan.ledger.active_spaces()]
    totals = {plan.counts()[0][stage.name] + sum(each[end] for each in bounds) for end in (0, 1)}
    return f"{' to '.join(map(str, sorted(totals)))} {stage.name}"


def _search_of(spec: StudySpec, space: ModelSpace) -> str:
    if not (trials := spec.trials_for(space)):
        return f"{space.label}, with no search"
    text = f"{space.label}, {counted(trials, 'trial')} over {', '.join(space.searched)}"
    if spec.is_pruned(space) and (grace := spec.fixed_grace(space)):
        text += f"; ASHA judges from {space.family.unit} {grace:g} on"
    elif spec.is_pruned(space):
        text += "; ASHA takes its rungs from the curves"
    return text


def _print_costs(plan: Plan, dataset: Dataset, trials: int, in_process: bool) -> None:
    spec, resources = plan.spec, plan.spec.settings.resources
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if not spec.wants_gpus:
        resources = resources.model_copy(update={"gpus_per_trial": 0})
    gpus = allowed_gpus(resources, 1 if in_process else None)
    print(f"Device:  networks train on {gpus.choice}")
    if not gpus.usable:
        resources = resources.model_copy(update={"gpus_per_trial": 0})
    nodes = [Node(cores or 1, len(gpus.usable))]
    fit_on_gpu = partial(trials_per_gpu, spec, dataset, gpus.least_memory)
    share = choose_share(resources, nodes, trials, fit_on_gpu)
    if not share.slots(nodes):
        print(f"Note:    This machine cannot give a trial {share}; the time is for one at a time.")
    slots = max(1, min(share.slots(nodes), resources.max_concurrent or trials, trials))

    keep_freed_memory()
    worker = local_worker(dataset, resources)
    if in_process:
        slots = 1
    else:
        torch.set_num_threads(share.threads)
    # Trials that share a GPU take turns on it.
    network_pace = min(slots, nodes[0].gpus) if share.gpus else slots
    totals = np.full(3, FIXED_SECONDS, float)
    for space in plan.ledger.active_spaces():
        own, pace = (
            (worker, network_pace) if space.family.uses_gpu else (worker.on_the_cpu(), slots)
        )
        try:
            seconds = epoch_seconds(spec, space, own) / pace
        except Exception as error:
            print(f"Warning: {space.label} fails in its first steps: {describe(error)}")
            continue
        totals += seconds * np.array(_epochs_left(plan, space))
    shortest, longest, limit = map(duration, totals)
    likely = shortest if shortest == longest else f"{shortest} to {longest}"
    print(
        f"Time:    about {likely} on this machine, {slots} at a time; "
        f"{limit} if no trial stops early"
    )
    largest = max(largest_trial_bytes(space, dataset) for space in spec.spaces.values())
    shared = mapped_bytes(dataset)
    total = WORKER_BYTES + largest + working_bytes(dataset) + shared
    print(
        f"Memory:  about {total / 2**30:.1f} GiB for the largest trial, "
        f"with {math.ceil(shared / 2**20):,} MiB of data that trials share"
    )


def _epochs_left(plan: Plan, space: ModelSpace) -> tuple[float, float, float]:
    """The epochs in a model's remaining trials: the likely number with the fewest trials and with
    the most, and the greatest possible number."""
    most = space.largest("max_epochs")
    ended = [
        r.epochs for r in plan.ledger.records if r.model == space.label and r.state == "complete"
    ]
    # Until a trial has shown where early stopping comes, the guess is halfway to max_epochs.
    best_guess = space.family.typical_epochs or most / 2
    whole = fmean(ended) if ended else min(most, best_guess + space.largest("patience"))

    fewest = longest = trials = 0.0
    for stage in plan.stages:
        few, many = stage.fewest_and_most_left(space)
        fewest, longest, trials = fewest + few * whole, longest + many * whole, trials + many
    return fewest, longest, trials * most


def epoch_seconds(spec: StudySpec, space: ModelSpace, worker: Worker) -> float:
    """Times a few steps of a spread of configurations. An epoch includes its validations."""
    searched = sum(bool(each.searched) for each in spec.spaces.values())
    count = math.ceil(CONFIGURATIONS / max(searched, 1))
    return fmean(_epoch_seconds(space, params, worker) for params in space.spread(count))


def _epoch_seconds(space: ModelSpace, params: Params, worker: Worker) -> float:
    options = training_options(space.architecture, params)
    params = params | {"max_epochs": 100_000}  # so that trees go on for as long as they are timed
    whole = worker.rows("train"), worker.rows("validation")
    train = _first_rows(whole[0], TIMED_ROWS) if space.family.epoch_is_one_step else whole[0]
    validation = _first_rows(whole[1], SCORING_ROWS)
    learner = build_learner(
        space.architecture, space.code, worker.fields, params, 0, train, validation
    )
    try:
        learner.train_until(WARM_STEPS)
        started, steps = time.perf_counter(), 0
        while time.perf_counter() - started < TIMED_SECONDS:
            steps += 1 + steps // 4  # a GPU is waited for after each call, which training avoids
            learner.train_until(WARM_STEPS + steps)
        per_step = (time.perf_counter() - started) / steps
        started = time.perf_counter()
        learner.validation_logits()
        per_validation = (time.perf_counter() - started) * len(whole[1]) / len(validation)
    finally:
        learner.stop()
    per_epoch = per_step * learner.epoch_steps * len(whole[0]) / len(train)
    return per_epoch + per_validation / options.validate_every


def _first_rows(rows: Rows, count: int) -> Rows:
    split = rows.split
    arrays = {name: getattr(split, name)[:count] for name in ("ids", "values", "labels")}
    return Rows(replace(split, **arrays, groups=None, weights=None), rows.device)
