"""Starts a run folder, or checks that a study may go on in the one that is there."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from study import __version__
from study.errors import InputError
from study.spec.changes import conflicts, data_differences
from study.spec.space import digest
from study.spec.study import StudySpec
from study.store.folder import Command, RunFacts, RunFolder
from study.store.records import TrialRecord

_LIBRARIES = ("torch", "ray", "optuna", "numpy", "duckdb", "scipy")


def facts_of(spec: StudySpec, dataset: Mapping[str, Any], command: Command) -> RunFacts:
    installed = {name: list(metadata.distributions(name=name)) for name in _LIBRARIES}
    versions = {"dcap-study": __version__, "python": platform.python_version()}
    versions |= {name: found[0].version for name, found in installed.items() if found}
    hardware = {"system": f"{platform.system()} {platform.machine()}", "cores": str(os.cpu_count())}
    return RunFacts(
        command=command,
        dataset=dict(dataset),
        code={label: digest(each.code) for label, each in spec.spaces.items() if each.code},
        environment={"versions": versions, "hardware": hardware},
    )


def comparable_records(folder: RunFolder, spec: StudySpec, facts: RunFacts) -> list[TrialRecord]:
    """The folder's records that count towards `spec`. A change that voids any is refused."""
    if not folder.study_file.exists():
        return []
    old, old_facts = folder.read_study()
    if (old_facts.command, facts.command) == ("run", "train"):
        raise InputError(f"{folder.path} holds a whole study. Choose another folder with --out.")
    records = folder.records()
    trained = {record.model: None for record in records if record.best}
    found = conflicts(old, spec, trained) if trained else []
    found += [
        f"models.{label}: the code in its file has changed"
        for label in trained
        if label in spec.spaces and old_facts.code.get(label) != facts.code.get(label)
    ]
    before, after = old_facts.dataset["fingerprint"], facts.dataset["fingerprint"]
    if trained and before != after:
        found += data_differences(old, spec)
        found.append(f"the data has changed: its fingerprint was {before}, and is now {after}")
    if found:
        raise InputError(
            f"the trials in {folder.path} cannot be compared with those of this study:\n"
            + "".join(f"  {line}\n" for line in found)
            + "Undo the change, or start a new study with --out. In the same folder you can raise "
            "trials and seeds, widen a range, and add a model under a new label."
        )
    # A failure in the search is a finding; any other leaves a gap that a new run should fill.
    return [
        record
        for record in records
        if record.model in trained and (record.state != "failed" or record.stage == "search")
    ]


def open_run(folder: RunFolder, spec: StudySpec, facts: RunFacts) -> list[TrialRecord]:
    records = comparable_records(folder, spec, facts)
    kept = {record.trial for record in records}
    for record in folder.records():
        if record.trial not in kept:
            folder.retire(record)
    if folder.study_file.exists():
        _drop_outdated_unfinished(folder, spec, facts, kept)
    folder.write_study(spec, facts)
    return records


def _drop_outdated_unfinished(
    folder: RunFolder, spec: StudySpec, facts: RunFacts, finished: set[int]
) -> None:
    """A model without a finished trial may change freely, but then its checkpoints are void."""
    old, old_facts = folder.read_study()
    same_data = old_facts.dataset["fingerprint"] == facts.dataset["fingerprint"]
    valid = {
        label
        for label in old.spaces
        if same_data
        and not conflicts(old, spec, [label])
        and old_facts.code.get(label) == facts.code.get(label)
    }
    for unfinished in folder.unfinished():
        if unfinished.spec.model not in valid or unfinished.spec.trial in finished:
            folder.drop_unfinished(unfinished.spec.trial)
