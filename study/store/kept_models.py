"""The models of a run's confirm trials: their weights in `weights/`, and their code in `code/`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors

from reports.records import TrialRecord
from study import formats
from study.errors import InputError
from study.formats import Damaged
from study.spec.space import digest
from study.spec.study import StudySpec
from study.store.folder import RunFolder, sha256, write_file
from study.store.model_folder import (
    CARD,
    ModelCard,
    ModelFacts,
    TrainedModel,
    content_of,
    mark_as_own,
    read_code,
)


def keep_code(run: RunFolder, code: str) -> None:
    """A finalist then loads even if its file has since been changed or moved."""
    write_file(run.code(digest(code)), code)
    mark_as_own(code)


def with_class_files(run: RunFolder, spec: StudySpec) -> StudySpec:
    """Gives each model that was passed as a class a file, which study.yaml and best.yaml name."""
    spaces = dict(spec.spaces)
    for label, space in spec.spaces.items():
        name, _, class_name = space.architecture.rpartition(":")
        if space.code and not Path(name).is_absolute():
            write_file(path := run.code(digest(space.code)).with_suffix("") / name, space.code)
            spaces[label] = replace(space, architecture=f"{path}:{class_name}")
    return replace(spec, spaces=spaces)


def trained_model(record: TrialRecord, weights: bytes, code: str | None) -> TrainedModel:
    keys = {"architecture", "params", "trial", "seed", "correction"}
    return TrainedModel(
        ModelFacts(label=record.model, **record.model_dump(include=keys)), weights, code
    )


def read_kept(run: RunFolder, record: TrialRecord, trusted: bool) -> TrainedModel:
    """For a reader, who changes nothing in the folder."""
    path, code = run.weights(record.trial), None
    if not is_sound(weights := content_of(path), record.weights_sha256):
        raise InputError(f"{path} is missing or damaged, so {record.model} can't be loaded.")
    if expected := run.read_study()[1].code.get(record.model):
        path = run.code(expected)
        if not path.is_file() or digest(code := read_code(path, trusted)) != expected:
            raise InputError(f"{path} is missing or damaged. Run the study's command again.")
    return trained_model(record, weights, code)


def sound_weights(run: RunFolder, record: TrialRecord, consequence: str) -> bytes | None:
    """A trial's weights from `weights/`. If they are damaged there, `model/` may restore them."""
    path, checksum, copy = run.weights(record.trial), record.weights_sha256, None
    with suppress(Damaged, OSError):
        card = formats.read(ModelCard, run.model / CARD)
        copy = run.model / card.file_names(record.trial)[0]
        checksum = checksum or card.sha256.get(copy.name)
    if is_sound(weights := content_of(path), checksum):
        return weights
    problem = f"weights/{path.name} is {'damaged' if path.exists() else 'missing'}"
    if copy and sha256(weights := content_of(copy)) == checksum:
        run.warn(f"{problem}, and is restored from model/.")
        write_file(path, weights)
        return weights
    run.warn(f"{problem}, so {consequence}")
    return None


def is_sound(weights: bytes, checksum: str | None) -> bool:
    """Without a checksum, only the file's structure and length can be checked."""
    if checksum:
        return sha256(weights) == checksum
    try:
        return bool(safetensors.deserialize(weights))
    except safetensors.SafetensorError:
        return False
