"""A study from end to end: prepare the data, run the trials that are missing, report."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from data.dataset import Dataset
from data.prepare import prepare
from study.display.console import Console
from study.errors import StudyError, input_errors
from study.results.notes import notes_on_plan
from study.results.outputs import write_outputs
from study.results.result import StudyResult
from study.serving.model_folder import save_winner
from study.spec.study import StudySpec
from study.stages.driver import Driver
from study.store.folder import Command, RunFolder
from study.store.opening import facts_of, open_run

if TYPE_CHECKING:
    import pandas as pd


def conduct(
    spec: StudySpec,
    folder: RunFolder,
    command: Command,
    run_trials: Callable[[Driver], None],
    console: Console,
    deadline: float = math.inf,
    frame: "pd.DataFrame | None" = None,
) -> StudyResult:
    folder.require_ours_or_empty()
    dataset = trainable_data(spec, console, frame)
    with folder.claimed():
        records = open_run(folder, spec, facts_of(spec, dataset.summary(), command))
        driver = Driver(spec, dataset, folder, records, console, deadline)
        for note in notes_on_plan(spec):
            console.note(note)
        if records:
            console.note(f"Going on in {folder.path}: {driver.progress().counts()}.")
        try:
            if not driver.plan.is_over():
                with console.training():
                    run_trials(driver)  # search, then grid, then confirm
        except (KeyboardInterrupt, StudyError):
            with suppress(StudyError):  # a full disk fails here too, and the first error says more
                _publish(driver, folder)
            raise
        result = _publish(driver, folder)
    driver.require_a_result()
    return result


def trainable_data(spec: StudySpec, console: Console, frame: "pd.DataFrame | None") -> Dataset:
    with input_errors():
        with console.preparing() as progress:
            dataset = prepare(spec.settings.data, frame=frame, progress=progress)
        dataset.require_both_classes()
        for space in spec.spaces.values():
            if "embedding_size" in space.dimensions and not space.is_custom:
                dataset.require_embeddings_fit(space.largest("embedding_size"))
    for warning in dataset.warnings:
        console.note(f"Warning: {warning}")
    return dataset


def _publish(driver: Driver, folder: RunFolder) -> StudyResult:
    driver.tidy_up()
    if warning := save_winner(folder, driver.plan.standings, driver.dataset):
        driver.console.note(f"Warning: {warning}")
    return write_outputs(folder)
