"""What `study.run` would do, and what it would cost on this machine. Nothing is written."""

import os
from pathlib import Path
from statistics import fmean

import torch

from data.dataset import Dataset
from models.fast.allocator import keep_freed_memory
from reports.wording import counted
from study.commands.console import Console
from study.commands.progress import duration
from study.pipeline import STAGES, trainable_data
from study.scheduling.in_process import local_worker
from study.scheduling.shares import Node, choose_share
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.plan import Plan
from study.stages.search import SearchStage
from study.store.folder import RunFolder
from study.store.resuming import comparable_records, facts_of
from study.training.memory import largest_trial_bytes, mapped_bytes, trials_per_card, working_bytes
from study.training.step_timing import epoch_seconds
from study.training.worker import describe

WORKER_BYTES = 400 * 2**20  # Python and torch
FIXED_SECONDS = 15  # to start Ray and its workers, and to write the report


def print_plan(spec: StudySpec, path: Path, in_process: bool) -> None:
    console = Console()
    folder = RunFolder(path, console.warn)
    folder.require_ours_or_empty()
    dataset = trainable_data(spec, console, None)
    summary = dataset.summary()
    plan = Plan(spec, STAGES, comparable_records(folder, spec, facts_of(spec, summary, "run")))
    done, planned = plan.counts()

    print(f"Study:   {spec.settings.name}, in {path}")
    print(
        f"Data:    {summary['rows']:,} rows, {summary['positives']:,} positives, "
        f"{counted(len(dataset.fields), 'field')} with {sum(summary['fields'].values()):,} ids"
    )
    for space in spec.spaces.values():
        print(f"Model:   {_search_of(spec, space)}")
    stages = ", ".join(f"{count} {stage}" for stage, count in planned.items())
    print(
        f"Trials:  {stages}" + (f"; {sum(done.values())} are done" if plan.ledger.records else "")
    )
    for note in plan.notes():
        print(f"Note:    {note}")
    if left := plan.trials_left():
        _print_costs(plan, dataset, left, in_process)


def _search_of(spec: StudySpec, space: ModelSpace) -> str:
    if not (trials := spec.trials_for(space)):
        return f"{space.label}, with no search"
    text = f"{space.label}, {counted(trials, 'trial')} over {', '.join(space.searched)}"
    if rungs := spec.rungs(space):
        text += f"; ASHA judges at epoch {', '.join(f'{rung:g}' for rung in rungs)}"
    return text


def _print_costs(plan: Plan, dataset: Dataset, trials: int, in_process: bool) -> None:
    spec, resources = plan.spec, plan.spec.settings.resources
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    nodes = [Node(cores or 1, torch.cuda.device_count())]
    share = choose_share(resources, nodes, trials, lambda: trials_per_card(spec, dataset))
    if not share.slots(nodes):
        print(f"Note:    This machine cannot give a trial {share}; the time is for one at a time.")
    slots = max(1, min(share.slots(nodes), resources.max_concurrent or trials, trials))

    keep_freed_memory()
    worker = local_worker(dataset, resources)
    if in_process:
        slots = 1
    else:
        torch.set_num_threads(share.threads)
    # Trials that share a card take turns on it.
    pace = min(slots, nodes[0].gpus) if share.gpus and nodes[0].gpus else slots
    likely = most = 0.0
    for space in plan.ledger.active_spaces():
        try:
            seconds = epoch_seconds(spec, space, worker) / pace
        except Exception as error:
            print(f"Warning: {space.label} fails in its first steps: {describe(error)}")
            continue
        epochs = _epochs_left(plan, space)
        likely, most = likely + seconds * epochs[0], most + seconds * epochs[1]
    print(
        f"Time:    about {duration(likely + FIXED_SECONDS)} on this machine, {slots} at a time; "
        f"{duration(most + FIXED_SECONDS)} if no trial stops early"
    )
    largest = max(largest_trial_bytes(space, dataset) for space in spec.spaces.values())
    shared = mapped_bytes(dataset)
    total = WORKER_BYTES + largest + working_bytes(dataset) + shared
    print(
        f"Memory:  about {total / 2**30:.1f} GiB for the largest trial, "
        f"with {shared / 2**30:.1f} GiB of data that trials share"
    )


def _epochs_left(plan: Plan, space: ModelSpace) -> tuple[float, float]:
    """The likely and the greatest number of epochs in a model's remaining trials."""
    spec = plan.spec
    most = space.largest("max_epochs")
    ended = [
        r.epochs for r in plan.ledger.records if r.model == space.label and r.state == "complete"
    ]
    # Until a trial has shown where early stopping comes, the guess is halfway to max_epochs.
    whole = fmean(ended) if ended else min(most, most / 2 + space.largest("patience"))

    searching, survivors, previous = 0.0, 1.0, 0.0
    for end in [*(rung for rung in spec.rungs(space) if rung < whole), whole]:
        searching += survivors * (end - previous)
        survivors /= spec.settings.search.asha.reduction_factor if spec.settings.search.asha else 1
        previous = end

    searches = plan[SearchStage].left(space)
    later = sum(stage.left(space) for stage in plan.stages) - searches
    return searches * searching + later * whole, (searches + later) * most
