"""Takes the configurations that a search starts from out of an earlier run."""

from typing import Any

from study.errors import InputError
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.ledger import Ledger
from study.store.folder import RunFolder

STARTS_PER_MODEL = 5


def with_listed_starts(spec: StudySpec) -> StudySpec:
    """Replaces a run's path in `search.start` by a list, so the new records stand on their own."""
    search = spec.settings.search
    if not isinstance(search.start, str):
        return spec
    try:
        with RunFolder(search.start).readable() as folder:
            earlier = Ledger(folder.read_study()[0], folder.records(), [])
    except InputError as error:
        raise InputError(f"search.start: {error}") from None
    starts = [start for space in spec.spaces.values() for start in _best_of(earlier, space)]
    if not starts:
        raise InputError(
            f"search.start: {search.start} has no finished trial of this study's models with a "
            "value that this study searches."
        )
    return spec.with_settings(search=search.model_copy(update={"start": starts}))


def _best_of(earlier: Ledger, space: ModelSpace) -> list[dict[str, Any]]:
    """Trials with the same label are preferred. Values outside the new ranges are left out."""
    alike = [each for each in earlier.records if each.best and each.architecture == space.name]
    records = [each for each in alike if each.model == space.label] or alike
    records.sort(key=lambda each: earlier.rank(each.stage, each.configuration), reverse=True)
    starts: list[dict[str, Any]] = []
    for record in records:
        known = (name for name in space.searched if name in record.params)
        values = {k: record.params[k] for k in known if record.params[k] in space.searched[k]}
        if values and (start := {"model": space.label} | values) not in starts:
            starts.append(start)
        if len(starts) == STARTS_PER_MODEL:
            break
    return starts
