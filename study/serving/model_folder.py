"""The `model/` folder of a run: all that scoring needs, and no pickles."""

import hashlib
import json
from pathlib import Path
from typing import Any

from data.cache import cache_folder
from data.dataset import Dataset
from study import __version__
from study.errors import InputError
from study.stages.standings import Standings
from study.store.atomic import replace_folder, write_file
from study.store.folder import RunFolder, require_known_format
from study.store.records import Stored

FORMAT = 1
CARD, WEIGHTS, CODE = "model.json", "weights.safetensors", "code.py"


class ModelCard(Stored):
    format: int = FORMAT
    version: str = __version__
    label: str
    architecture: str
    params: dict[str, Any]
    trial: int
    seed: int
    fingerprint: str  # of the data that it was trained on
    weights_sha256: str


def save_winner(folder: RunFolder, standings: Standings, dataset: Dataset) -> str | None:
    """Saves the winner's best seed, or returns a warning. Until then an earlier model stays."""
    winner = standings.winner()
    record = standings.best_seeds().get(winner.configuration) if winner else None
    if record is None:
        stale = folder.model.exists()
        return "model/ holds an earlier winner until the new one is confirmed." if stale else None
    if not folder.weights(record.trial).exists():
        return (
            f"the weights of trial {record.trial} are gone from weights/, so model/ was not saved "
            "anew. `study.train --space best.yaml` trains the winner again."
        )
    weights = folder.weights(record.trial).read_bytes()
    card = ModelCard(
        label=record.model,
        architecture=record.architecture,
        params=record.params,
        trial=record.trial,
        seed=record.seed,
        fingerprint=dataset.fingerprint,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
    )
    with replace_folder(folder.model) as new:
        write_file(new / CARD, card.model_dump_json(indent=2) + "\n")
        write_file(new / WEIGHTS, weights)
        dataset.encoder.save(new)
        if code := standings.spec.spaces[record.model].code:
            write_file(new / CODE, code)
            write_file(_mark_of(code), "")
    return None


def find_model(path: str | Path) -> Path:
    """The model of a run folder, or a model folder that has been taken out of one."""
    path = Path(path).expanduser()
    for folder in (path / "model", path):
        if (folder / CARD).is_file():
            return folder
    if (path / "study.yaml").is_file():
        raise InputError(
            f"{path} has no model yet. It is saved when a run ends with a confirm trial of the "
            "winner, so let the study finish, with `confirm.seeds` above 0."
        )
    raise InputError(f"{path} is neither a run folder nor a saved model")


def read_card(folder: Path) -> ModelCard:
    try:
        stored = json.loads((folder / CARD).read_bytes())
        require_known_format(stored, stored.get("version"), folder / CARD, FORMAT)
        return ModelCard.model_validate(stored)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise _damaged(folder / CARD) from None


def read_weights(folder: Path, card: ModelCard) -> bytes:
    path = folder / WEIGHTS
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise _damaged(path)
    return weights


def read_code(folder: Path, card: ModelCard, trusted: bool) -> str | None:
    """A user's model is a program. It runs unasked only for the user who trained it."""
    if ":" not in card.architecture:
        return None
    try:
        code = (folder / CODE).read_bytes().decode()
    except (OSError, UnicodeDecodeError):
        raise _damaged(folder / CODE) from None
    if not trusted and not _mark_of(code).exists():
        raise InputError(
            f"this model is defined by {folder / CODE}, which was not trained on this machine. "
            "Read it, and if you trust it, pass --trust-code (in Python, trust_code=True)."
        )
    return code


def _mark_of(code: str) -> Path:
    return cache_folder() / "trained-code" / hashlib.sha256(code.encode()).hexdigest()


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged. Copy it again, or run the study's command again, which "
        "saves the model anew from weights/."
    )
