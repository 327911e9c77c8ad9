"""A study from end to end: prepare the data, run each stage's missing trials, save and report."""

import math
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from data.dataset import Dataset
from data.prepare import prepare
from data.progress import Progress
from models import catalogue
from reports.wording.phrases import listed
from study.errors import InputError, StudyError, input_errors
from study.results.notes import notes
from study.results.result import StudyResult, report
from study.scheduling import is_ray_job
from study.spec.left_out import differing_keys, with_recipe
from study.spec.study import StudySpec
from study.stages.clock import Clock
from study.stages.confirm import ConfirmStage
from study.stages.driver import Driver
from study.stages.plan import Plan
from study.stages.saving import save_best
from study.stages.search import with_listed_starts
from study.store.folder import RunFolder, require_in_place
from study.store.on_s3 import local_folder, sent_to_s3
from study.store.records import Command
from study.store.resuming import facts_of, open_run, with_stored_values
from study.training.validation import require_objective
from study.watching.console import Console, counts_text
from study.watching.live_page import LivePage
from study.watching.tracker import Tracker, require_mlflow

if TYPE_CHECKING:
    import pandas as pd


def conduct(
    spec: StudySpec,
    path: Path,
    command: Command,
    *,
    frame: "pd.DataFrame | None" = None,
    deadline: float = math.inf,
    address: str | None = None,
    in_process: bool = False,
    quiet: bool = False,
) -> StudyResult:
    """Runs the trials that the folder at `path` still lacks, and saves the model and the report."""
    if in_process and address:
        raise InputError("a study runs either in this process or at a cluster's address, not both")
    console = Console(quiet)
    with (
        sent_to_s3(path, console.note),
        Tracker(spec.settings.tracking.mlflow, path, console) as tracker,
        ExitStack() as claim,  # it outlasts the live page, which writes to the folder too
        LivePage(spec, path, console) as page,
    ):
        spec, folder, dataset = checked_inputs(spec, path, console, frame, page.preparing)
        claim.enter_context(folder.claimed())
        records = open_run(folder, spec, facts_of(spec, dataset.summary(), command))
        plan = Plan(spec, records, folder.unfinished(), folder.next_number())
        for note in notes(plan):
            console.note(note)
        if records:
            console.note(f"Going on in {folder.path}: {counts_text(*plan.counts())}.")
        clock = Clock(plan, deadline, console.note)
        tracker.follow(plan.ledger.records)
        try:
            if not plan.is_over():
                driver = Driver(plan, clock, dataset, folder, console, page.show)
                with page.following(plan, clock), console.training():
                    _run_trials(driver, address, in_process)
                driver.require_progress()
        except (KeyboardInterrupt, InputError, StudyError):
            # A full disk fails here too, and the first error says more.
            with suppress(StudyError):
                _save_and_report(plan, dataset, folder, may_blend=False)
            raise
        result = _save_and_report(plan, dataset, folder, may_blend=True)
    require_a_result(plan)
    return result


def run_path(spec: StudySpec, out: str | Path | None, suffix: str = "") -> Path:
    name = re.sub(r"[^\w.+ -]+", "-", spec.settings.name).strip(". -")[:60] or "study"
    path = local_folder(out) if out else Path("runs", name + suffix)
    # A Ray job runs in a temporary copy of its working folder, where results would vanish.
    return (Path.home() / path if is_ray_job() else path).resolve()


def checked_inputs(
    spec: StudySpec,
    path: Path,
    console: Console,
    frame: "pd.DataFrame | None" = None,
    watcher: Progress | None = None,
) -> tuple[StudySpec, RunFolder, Dataset]:
    """Checks the quick things first, and then prepares the data. The run folder is not changed."""
    folder = RunFolder(path, console.warn)
    folder.require_ours_or_empty()
    asked = with_listed_starts(spec)
    spec = with_stored_values(asked, folder)
    if spec.settings.tracking.mlflow:
        require_mlflow()
    with input_errors():
        for space in spec.spaces.values():
            catalogue.require_library(space.architecture)
        with console.preparing(watcher) as progress:
            dataset = prepare(spec.settings.data, frame=frame, progress=progress)
        dataset.require_both_classes()
        for space in spec.spaces.values():
            if "embedding_size" in space.dimensions and not space.is_custom:
                dataset.require_embeddings_fit(space.largest("embedding_size"))
    require_objective(spec.settings.objective, dataset)
    for warning in dataset.warnings:
        console.warn(warning)
    has_din = any(space.architecture == "din" for space in spec.spaces.values())
    if has_din and not any(field.history_of for field in dataset.fields):
        console.warn(
            "The data has no history (`data.past.history`), so `din` is the same as `mlp`."
        )
    asked, spec = (with_recipe(each, len(dataset.train)) for each in (asked, spec))
    if kept := differing_keys(asked, spec):
        console.note(f"The study file leaves out {listed(kept, 20)}, so the folder's values hold.")
    return spec.with_settings(data=dataset.options), folder, dataset


def _run_trials(driver: Driver, address: str | None, in_process: bool) -> None:
    # Imported here, because the first needs no Ray, and the second no torch on the driver.
    if in_process:
        from study.scheduling.in_process import run_in_process

        run_in_process(driver)
    else:
        from study.scheduling.on_ray.tuner import run_on_ray

        run_on_ray(driver, address)


def _save_and_report(
    plan: Plan, dataset: Dataset, folder: RunFolder, *, may_blend: bool
) -> StudyResult:
    require_in_place(folder.path)
    for number in plan.ledger.unfinished if plan.is_complete() else ():
        folder.drop_unfinished(number)  # the study no longer wants it
    save_best(plan, dataset, folder, may_blend=may_blend)
    return report(folder)


def require_a_result(plan: Plan) -> None:
    """Raises the first trial's error if no trial succeeded, or no confirm trial of the winner."""
    _require_one_in_time(plan)
    trials, problem = plan.ledger.records, "no trial succeeded"
    if winner := plan[ConfirmStage].winner():
        own = (each for each in trials if each.configuration == winner.configuration)
        trials = [each for each in own if each.stage == ConfirmStage.name]
        problem = "the winner could not be confirmed"
    if trials and plan.is_over() and not any(each.best for each in trials):
        first = min(trials, key=lambda record: (record.state != "failed", record.trial))
        raise StudyError(f"{problem}. Trial {first.trial} {first.state}: {first.error}")


def _require_one_in_time(plan: Plan) -> None:
    ledger, winner, serving = plan.ledger, plan[ConfirmStage].winner(), plan.spec.settings.serving
    is_slow = not plan[ConfirmStage].is_in_time(winner.configuration) if winner else ledger.too_slow
    if is_slow and plan.is_over():
        timed = [each for each in ledger.records if each.best] + ledger.too_slow
        fastest = min(timed, key=lambda each: each.latency_ms or math.inf)
        raise StudyError(
            f"no finalist ranks {serving.candidates:,} candidates in {serving.latency_ms:g} ms, so "
            f"none is saved. The fastest trial, of {fastest.model}, took {fastest.latency_ms:.1f} "
            f"ms, of which {fastest.encoding_ms:.1f} went on encoding the rows. Raise "
            "`serving.latency_ms` or add a smaller model, and run the same command again."
        )
