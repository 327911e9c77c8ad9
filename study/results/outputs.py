"""Writes the files of a run folder that can be rebuilt from its records."""

from study.results.journal import journal
from study.results.result import StudyResult
from study.spec.source import dump_yaml
from study.stages.standings import Standings
from study.store.atomic import remove, write_file
from study.store.folder import RunFolder

# Outputs that only some studies have, and that must not outlive the reason for them.
_OCCASIONAL = {"best.yaml", "grid_auc.csv", "grid_logloss.csv"}


def write_outputs(folder: RunFolder) -> StudyResult:
    folder.read_study()  # nothing is written to a folder that is not ours
    with folder.writing_outputs():
        return _write(folder)


def _write(folder: RunFolder) -> StudyResult:
    result = StudyResult(folder)
    standings = result._standings
    files = result._files | {"optuna.journal": journal(standings)}
    if best := _best_study_file(standings, folder):
        files["best.yaml"] = best
    for name, text in files.items():
        write_file(folder.path / name, text)
    for name in _OCCASIONAL - files.keys():
        remove(folder.path / name)
    return result


def _best_study_file(standings: Standings, folder: RunFolder) -> str | None:
    if (winner := standings.winner()) is None:
        return None
    spec = standings.spec.fixed_at(winner.model, winner.params)
    spec = spec.with_settings(name=f"{spec.settings.name[:195]}-best")
    document = spec.written(folder.relative)
    del document["grid"]
    return "# The study's winner, with every value fixed.\n" + dump_yaml(document)
