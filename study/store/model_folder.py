"""The `model/` folder of a run. It holds all that scoring needs, and no pickles.

A model is several files, and no system replaces several files in one step. So a new model is first
put, whole, into `model/next/`, which readers prefer while it exists. Its files are then copied over
the old ones, and `next/` is removed. A kill at any point leaves the old model or the new one.
"""

import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import safetensors

from data.atomic import SCRATCH_SUFFIX
from data.cache import cache_folder
from data.dataset import Dataset
from study.errors import InputError
from study.store.folder import RunFolder, sha256, write_file, writing
from study.store.records import Damaged, Document, StoredFile, TrialRecord

CARD, WEIGHTS, CODE = "model.json", "weights.safetensors", "code.py"
_NEXT = "next"


def _checksums_by_file(card: Document) -> Document:
    """Format 1 had a checksum for the weights only."""
    return card | {"sha256": {WEIGHTS: card["weights_sha256"]}}


class ModelCard(StoredFile):
    migrations: ClassVar[Mapping[int, Callable[[Document], Document]]] = {1: _checksums_by_file}

    label: str
    architecture: str
    params: dict[str, Any]
    trial: int
    seed: int
    fingerprint: str  # of the data that it was trained on
    weights_sha256: str
    sha256: dict[str, str]  # file name -> checksum


def find_model(path: str | Path) -> Path:
    """The model of a run folder, or a model folder that has been taken out of one."""
    path = Path(path).expanduser()
    for folder in (path / "model" / _NEXT, path / "model", path / _NEXT, path):
        if (folder / CARD).is_file():
            return folder
    if (path / "study.yaml").is_file():
        raise InputError(
            f"{path} has no model yet. It is saved when a run ends with a confirm trial of the "
            "winner, so let the study finish, with `confirm.seeds` above 0."
        )
    raise InputError(f"{path} is neither a run folder nor a saved model")


def read_card(folder: Path) -> ModelCard:
    """Reads a model's card, and checks the model's files against it."""
    try:
        card = ModelCard.read(folder / CARD, json.loads)
    except (Damaged, OSError):
        raise _DamagedModel(folder / CARD) from None
    for name, checksum in card.sha256.items():
        if sha256(_content(folder / name)) != checksum:
            raise _DamagedModel(folder / name)
    return card


def read_code(folder: Path, card: ModelCard, trusted: bool) -> str | None:
    """A user's model is a program. It runs without `trusted` only for the user who trained it."""
    if ":" not in card.architecture:
        return None
    if not (code := _content(folder / CODE)):
        raise _DamagedModel(folder / CODE)
    if not trusted and not _mark_of(code).exists():
        raise InputError(
            f"this model is defined by {folder / CODE}, which was not trained on this machine. "
            "Read it, and if you trust it, pass --trust-code (in Python, trust_code=True)."
        )
    return code.decode(errors="replace")


def save_model(run: RunFolder, record: TrialRecord, dataset: Dataset, code: str | None) -> None:
    """Makes a confirm trial the run's model, unless no undamaged copy of its weights is left."""
    _finish_replacing(run.model)
    if (weights := _sound_weights(run, record)) is None:
        return
    with tempfile.TemporaryDirectory() as scratch:
        dataset.encoder.save(scratch)
        files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
    files[WEIGHTS] = weights
    if code:
        files[CODE] = code.encode()
        write_file(_mark_of(files[CODE]), "")
    card = ModelCard(
        label=record.model,
        **record.model_dump(include={"architecture", "params", "trial", "seed"}),
        fingerprint=dataset.fingerprint,
        weights_sha256=sha256(weights),
        sha256={name: sha256(content) for name, content in files.items()},
    )
    try:
        if run.model.exists() and read_card(run.model) == card:
            return
    except _DamagedModel as damage:
        run.warn(f"model/{damage.name} was missing or damaged, so the model is saved again.")
    files[CARD] = (card.model_dump_json(indent=2) + "\n").encode()
    with writing(run.model / _NEXT if run.model.exists() else run.model) as new:
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
    _finish_replacing(run.model)


def _finish_replacing(model: Path) -> None:
    if not (model / _NEXT).exists():
        return
    with suppress(_DamagedModel):  # a damaged one is only discarded
        names = [*read_card(model / _NEXT).sha256, CARD]
        (model / CODE).unlink(missing_ok=True)  # the new model may have none
        for name in names:
            write_file(model / name, (model / _NEXT / name).read_bytes())
    with tempfile.TemporaryDirectory(SCRATCH_SUFFIX, ".", model) as discarded:
        (model / _NEXT).replace(Path(discarded, _NEXT))


def _sound_weights(run: RunFolder, record: TrialRecord) -> bytes | None:
    """A trial's weights from `weights/`. If they are damaged there, `model/` may restore them."""
    path, checksum = run.weights(record.trial), record.weights_sha256
    with suppress(Damaged, OSError):
        card = ModelCard.read(run.model / CARD, json.loads)
        checksum = checksum or (card.sha256[WEIGHTS] if card.trial == record.trial else None)
    weights = _content(path)
    if sha256(weights) == checksum if checksum else _is_complete(weights):
        return weights
    problem = f"weights/{path.name} is {'damaged' if path.exists() else 'missing'}"
    if sha256(weights := _content(run.model / WEIGHTS)) == checksum:
        run.warn(f"{problem}, and is restored from model/.")
        write_file(path, weights)
        return weights
    run.warn(
        f"{problem}, so model/ stays as it is. `study.train --space best.yaml` trains the winner "
        "again."
    )
    return None


def _is_complete(weights: bytes) -> bool:
    """Without a checksum, only the file's structure and length can be checked."""
    try:
        return bool(safetensors.deserialize(weights))
    except safetensors.SafetensorError:
        return False


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _mark_of(code: bytes) -> Path:
    return cache_folder() / "trained-code" / sha256(code)


class _DamagedModel(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is missing or damaged. Copy it again, or run the study's command again, which "
            "saves the model anew from weights/."
        )
        self.name = path.name
