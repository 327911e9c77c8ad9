"""Starts a run folder, or checks that a study is compatible with the trials already in it."""

import json
import math
import os
import platform
import shlex
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

from models.custom.local_imports import unpack
from reports.records import TrialRecord, is_within
from study import __version__
from study.errors import InputError
from study.spec.left_out import with_values_of
from study.spec.space import covers, digest
from study.spec.study import StudySpec
from study.store.folder import RunFolder
from study.store.kept_models import with_class_files
from study.store.records import Command, RunFacts

_LIBRARIES = ("torch", "ray", "optuna", "numpy", "duckdb", "scipy")


def facts_of(spec: StudySpec, dataset: Mapping[str, Any], command: Command) -> RunFacts:
    installed = {name: list(metadata.distributions(name=name)) for name in _LIBRARIES}
    versions = {"dcap-study": __version__, "python": platform.python_version()}
    versions |= {name: found[0].version for name, found in installed.items() if found}
    hardware = {"system": f"{platform.system()} {platform.machine()}", "cores": str(os.cpu_count())}
    return RunFacts(
        version=__version__,
        command=command,
        dataset=dict(dataset),
        code={label: digest(each.code) for label, each in spec.spaces.items() if each.code},
        environment={"versions": versions, "hardware": hardware},
        started=time.time(),
    )


def first_start(facts: RunFacts, records: Iterable[TrialRecord]) -> float:
    """When the study first ran. It never changes, and so tells one study from another."""
    return facts.started or min((record.started for record in records), default=0.0)


def with_stored_values(spec: StudySpec, folder: RunFolder) -> StudySpec:
    """Gives each key that the study file leaves out the value that the folder's study has.

    Where trials have only failed there is nothing to keep, and deleting a bad key must mend it.
    """
    if not folder.study_file.exists():
        return spec
    quiet = RunFolder(folder.path)  # damaged records are reported when the study opens
    records, (stored, facts) = quiet.records(), folder.read_study()
    begun = {each.model for each in records if each.best}
    begun |= {each.spec.model for each in quiet.unfinished() if each.curve}
    if not begun:
        return spec
    if facts.command == "train":  # which sets these two itself
        stored = stored.with_settings(confirm=spec.settings.confirm, grid=spec.settings.grid)
    only_failed = {each.model for each in records} - begun
    return with_values_of(spec, stored, stored.spaces.keys() - only_failed)


def comparable_records(folder: RunFolder, spec: StudySpec, facts: RunFacts) -> list[TrialRecord]:
    """The folder's records that count towards `spec`. Refuses a study that any would not fit."""
    if not folder.study_file.exists():
        return []
    old, old_facts = folder.read_study()
    if (old_facts.command, facts.command) == ("run", "train"):
        raise InputError(f"{folder.path} holds a whole study. Choose another folder with --out.")
    records = folder.records()
    trained = {record.model: None for record in records if record.best}
    # A model that was only ever too slow may be changed, and is then timed again.
    candidates = (each.settings.serving.candidates for each in (old, spec))
    retimed = _difference("serving.candidates", *candidates)
    timed = {each.model for each in records if each.state == "too_slow" and not retimed}
    labels = trained.keys() | {each for each in timed if _is_unchanged(folder, spec, facts, each)}
    kept = [each for each in records if each.model in labels and not _runs_again(each, spec)]
    changed_keys = _conflicts(old, spec, trained) if trained else []
    if retimed and any(each.latency_ms for each in kept):
        changed_keys.append(retimed)
    found = changed_keys + [
        f"models.{label}: the code in its file has changed, or in a file that it imports"
        for label in trained
        if label in spec.spaces and not _has_same_code(old_facts, spec, label)
    ]
    before, after = old_facts.dataset["fingerprint"], facts.dataset["fingerprint"]
    if trained and before != after:
        found += _data_differences(old, spec)
        found.append(f"the data has changed: its fingerprint was {before}, and is now {after}")
    if found:
        paths = shlex.quote(str(folder.study_file)), shlex.quote(str(folder.path))
        as_before = (
            "\nTo go on with the study that is in the folder:\n"
            f"  python -m study.{old_facts.command} --space {paths[0]} --out {paths[1]}"
        )
        raise InputError(
            f"the trials in {folder.path} cannot be compared with those of this study:\n"
            + "".join(f"  {line}\n" for line in found)
            + "Undo the change, or start a new study with --out. In the same folder you can raise "
            "trials and seeds, widen a range, and add a model under a new label."
            + (as_before if changed_keys else "")
        )
    return kept


def _is_unchanged(folder: RunFolder, spec: StudySpec, facts: RunFacts, label: str) -> bool:
    old, old_facts = folder.read_study()
    return (
        label in old.spaces
        and not _conflicts(old, spec, [label])
        and _has_same_code(old_facts, spec, label)
        and old_facts.dataset["fingerprint"] == facts.dataset["fingerprint"]
    )


def _has_same_code(old: RunFacts, spec: StudySpec, label: str) -> bool:
    """In format 1, the digest covered the model's own file and none of those that it imports."""
    code = spec.spaces[label].code
    return old.code.get(label) in ([digest(code), digest(unpack(code)[0])] if code else [None])


def _runs_again(record: TrialRecord, spec: StudySpec) -> bool:
    """A failed search trial counts against its configuration. Other failed trials run again, and so
    do those that a lower limit on latency held back, and confirm trials from before a change of
    `calibrate` or without the latency that a limit needs."""
    limit = spec.settings.serving.latency_ms
    if record.cut_by_limit_ms and not is_within(limit or math.inf, record.cut_by_limit_ms):
        return True
    if record.test:
        lacks_latency = limit is not None and record.latency_ms is None
        return lacks_latency or record.is_calibrated != spec.settings.calibrate
    return record.state == "failed" and record.stage != "search"


def open_run(folder: RunFolder, spec: StudySpec, facts: RunFacts) -> list[TrialRecord]:
    """Stores `spec` in the folder, and returns the records that count towards it."""
    records = comparable_records(folder, spec, facts)
    kept = {record.trial for record in records}
    stored = folder.records()
    for record in stored:
        if record.trial not in kept:
            folder.retire(record)
    if folder.study_file.exists():
        # A model with no result may be changed, and its checkpoints then no longer fit it.
        started = first_start(folder.read_study()[1], stored) or facts.started
        facts = facts.model_copy(update={"started": started})
        for each in folder.unfinished():
            if each.trial in kept or not _is_unchanged(folder, spec, facts, each.spec.model):
                folder.drop_unfinished(each.trial)
    spec = with_class_files(folder, spec)
    if not (records and _is_as_stored(folder, spec, facts)):
        folder.write_study(spec, facts)
    return records


def _is_as_stored(folder: RunFolder, spec: StudySpec, facts: RunFacts) -> bool:
    """A study that is only run again keeps its study.yaml, in whichever format that has."""
    old, old_facts = folder.read_study()
    before, after = (
        (each.written(folder.relative), each.settings.tracking) for each in (old, spec)
    )
    return before == after and (old_facts.command, old_facts.code) == (facts.command, facts.code)


def _conflicts(old: StudySpec, new: StudySpec, trained: Collection[str]) -> list[str]:
    """The differences that make old trials incomparable. `trained` are the labels that have any.

    Counts may change, models may be added and ranges may be widened: every old trial is then
    still a trial of the new study.
    """
    found = [
        _difference("objective", old.settings.objective, new.settings.objective),
        _difference("search.seed", old.settings.search.seed, new.settings.search.seed),
    ]
    for label in trained:
        if label in new.spaces:
            found += _model_conflicts(old, new, label)
        else:
            found.append(f"models.{label}: has trials, but is no longer in the file")
    return [line for line in dict.fromkeys(found) if line]


def _data_differences(old: StudySpec, new: StudySpec) -> list[str]:
    before, after = (spec.settings.data.model_dump(mode="json") for spec in (old, new))
    keys = [key for key in before | after if key != "path"]
    found = (_difference(f"data.{key}", before.get(key), after.get(key)) for key in keys)
    return [line for line in found if line]


def _model_conflicts(old: StudySpec, new: StudySpec, label: str) -> Iterator[str]:
    before, after = old.spaces[label], new.spaces[label]
    if difference := _difference(f"models.{label}.model", before.name, after.name):
        yield difference
        return
    for name, dimension in before.dimensions.items():
        wider = after.dimensions.get(name)
        if wider is None or not covers(wider, dimension):
            yield _difference(f"{name} of {label}", dimension.written(), wider and wider.written())
    if old.trials_for(before) and (old.is_pruned(before) or new.is_pruned(after)):
        rules = (spec.settings.search.asha for spec in (old, new))
        kept = (rule and rule.model_dump(exclude={"audit"}) for rule in rules)
        yield _difference("search.asha", *kept)


def _difference(key: str, before: Any, after: Any) -> str:
    return "" if before == after else f"{key}: was {json.dumps(before)}, is now {json.dumps(after)}"
