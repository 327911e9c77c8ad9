"""Finds the model that a user asks for: the saved one, or any finalist by its label."""

from pathlib import Path

from study.errors import InputError
from study.spec.mistakes import unknown
from study.spec.sections import BLEND
from study.store.folder import RunFolder
from study.store.kept_models import read_kept
from study.store.model_folder import Mixture, ModelCard, read_saved, read_single


def read_model(folder: Path, card: ModelCard, label: str | None, trusted: bool) -> Mixture:
    """`folder` is a run's `model/`. The other finalists lie in the run folder around it."""
    if label is None or (card.blend and label == BLEND):
        return read_saved(folder, card, trusted)
    refitted = card.refit.finalists if card.refit else {}  # by their names in the study
    if label in refitted:
        members = read_saved(folder, card, trusted).members
        return Mixture.of(next(each for each in members if each.facts.trial == refitted[label]))
    if label == card.label:
        return read_single(folder, card, trusted)
    if (run := RunFolder.around(folder)) is None:
        names = dict.fromkeys([*([BLEND] if card.blend else []), card.label, *refitted])
        held = " and ".join(map(repr, names))
        raise InputError(
            f"{folder} holds only {held}. The other finalists are in the study's run folder."
        )
    return _read_finalist(run, label, trusted)


def _read_finalist(run: RunFolder, label: str, trusted: bool) -> Mixture:
    from reports.analysis.finalists import finalists
    from study.results.stored_run import StoredRun

    stored = StoredRun(run)
    study, records = stored.study, {each.trial: each for each in stored.plan.ledger.records}
    trials: dict[str, int] = {}
    for each in finalists(study):  # the best first, so that a bare label is its best finalist
        for name in (each.model, each.name) if each.confirmed else ():
            trials.setdefault(name, each.best_run(study.objective).trial)
    if label in trials:
        return Mixture.of(read_kept(run, records[trials[label]], trusted))
    if label == BLEND and (blend := stored.blend):
        members = [read_kept(run, records[each.trial], trusted) for each in blend.members]
        return Mixture(members, [each.weight for each in blend.members], blend.correction)
    labels = [*trials, *([BLEND] if stored.blend else [])]
    raise InputError(f"{label!r} is an {unknown(label, labels, 'finalist')}")
