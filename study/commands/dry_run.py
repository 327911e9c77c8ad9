"""What `study.run` would do, and what it would cost on this machine. Nothing is written."""

import os
from pathlib import Path

import torch

from data.dataset import Dataset
from models.fast.allocator import keep_freed_memory
from reports.wording import counted
from study.display.console import Console
from study.display.phrases import duration
from study.in_process import local_worker
from study.pipeline import trainable_data
from study.results.notes import notes_on_plan
from study.scheduling.shares import Node, choose_share
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.standings import Standings
from study.store.folder import RunFolder
from study.store.opening import comparable_records, facts_of
from study.training.footprint import (
    largest_trial_bytes,
    mapped_bytes,
    trials_per_card,
    working_bytes,
)
from study.training.forecast import epoch_seconds, epochs_left
from study.training.worker import describe

# Python and torch in a worker; and starting Ray and its workers, and writing the report.
WORKER_BYTES = 400 * 2**20
FIXED_SECONDS = 15


def print_plan(spec: StudySpec, path: Path, in_process: bool) -> None:
    console = Console()
    folder = RunFolder(path, console.note)
    folder.require_ours_or_empty()
    dataset = trainable_data(spec, console, None)
    summary = dataset.summary()
    standings = Standings(spec, comparable_records(folder, spec, facts_of(spec, summary, "run")))
    done, planned = standings.counts()

    print(f"Study:   {spec.settings.name}, in {path}")
    print(
        f"Data:    {summary['rows']:,} rows, {summary['positives']:,} positives, "
        f"{counted(len(dataset.fields), 'field')} with {sum(summary['fields'].values()):,} ids"
    )
    for space in spec.spaces.values():
        print(f"Model:   {_search_of(spec, space)}")
    stages = ", ".join(f"{count} {stage}" for stage, count in planned.items())
    print(f"Trials:  {stages}" + (f"; {sum(done.values())} are done" if standings.records else ""))
    for note in notes_on_plan(spec):
        print(f"Note:    {note}")
    if left := sum(planned.values()) - sum(done.values()):
        _print_costs(standings, dataset, left, in_process)


def _search_of(spec: StudySpec, space: ModelSpace) -> str:
    if not (trials := spec.trials_for(space)):
        return f"{space.label}, with no search"
    text = f"{space.label}, {counted(trials, 'trial')} over {', '.join(space.searched)}"
    if rungs := spec.rungs(space):
        text += f"; ASHA judges at epoch {', '.join(f'{rung:g}' for rung in rungs)}"
    return text


def _print_costs(standings: Standings, dataset: Dataset, trials: int, in_process: bool) -> None:
    spec, resources = standings.spec, standings.spec.settings.resources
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
    for space in spec.spaces.values():
        try:
            seconds = epoch_seconds(spec, space, worker) / pace
        except Exception as error:
            print(f"Warning: {space.label} fails in its first steps: {describe(error)}")
            continue
        epochs = epochs_left(standings, space)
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
