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
    if label == card.label:
        return read_single(folder, card, trusted)
    if (run := RunFolder.around(folder)) is None:
        held = f"{BLEND!r} and {card.label!r}" if card.blend else repr(card.label)
        raise InputError(
            f"{folder} holds only {held}. The other finalists are in the study's run folder."
        )
    return _read_finalist(run, label, trusted)


def _read_finalist(run: RunFolder, label: str, trusted: bool) -> Mixture:
    from reports.analysis.finalists import finalists
    from study.results.result import load_result

    result = load_result(run)
    study, records = result._study, {each.trial: each for each in result._plan.ledger.records}
    trials: dict[str, int] = {}
    for each in finalists(study):  # the best first, so that a bare label is its best finalist
        for name in (each.model, each.name) if each.confirmed else ():
            trials.setdefault(name, each.best_run(study.objective).trial)
    if label in trials:
        return Mixture.of(read_kept(run, records[trials[label]], trusted))
    if label == BLEND and (blend := result._blend):
        members = [read_kept(run, records[each.trial], trusted) for each in blend.members]
        return Mixture(members, [each.weight for each in blend.members], blend.correction)
    labels = [*trials, *([BLEND] if result._blend else [])]
    raise InputError(f"{label!r} is an {unknown(label, labels, 'finalist')}")
