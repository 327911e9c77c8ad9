"""Writes the files of a run folder that can be rebuilt from its records."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from data.atomic import remove
from study.errors import StudyError
from study.results.result import StudyResult, results_folder
from study.spec.document import dump_yaml
from study.stages.confirm import ConfirmStage
from study.store.folder import RunFolder, write_file

# Only some studies have these, so an old one is removed when it no longer applies.
_OCCASIONAL = {"best.yaml", "grid_auc.csv", "grid_logloss.csv"}


@contextmanager
def one_writer(folder: RunFolder) -> Iterator[None]:
    """Without this lock, a slow `study.report` could overwrite the driver's newer results."""
    with folder.readable() as source:
        source.read_study()  # raises before anything is written to a folder that is not ours
    try:
        lock = filelock.FileLock(results_folder(folder.path) / ".outputs.lock").acquire()
    except OSError as error:
        raise StudyError(f"cannot write to {error.filename}: {error.strerror}") from None
    with lock:
        yield


def write_results(result: StudyResult) -> None:
    from reports.outputs import render
    from study.stages.optuna_bridge import journal

    plan, folder = result._plan, result.report.parent
    files = render(result._study) | {"optuna.journal": journal(plan.ledger)}
    if winner := plan[ConfirmStage].winner():
        spec = plan.spec.fixed_at(winner.model, winner.params)
        spec = spec.with_settings(name=f"{spec.settings.name[:195]}-best")
        document = spec.written(result._source.relative)
        del document["grid"]
        files["best.yaml"] = "# The study's winner, with every value fixed.\n" + dump_yaml(document)
    for name, text in files.items():
        write_file(folder / name, text)
    for name in _OCCASIONAL - files.keys():
        remove(folder / name)
