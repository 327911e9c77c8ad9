"""The format number of all stored files, and the migrations from each released format to the next.

A stored study, trial or model holds every value that it ran with, and never takes a default. So any
change to what a released format stores, a new option included, needs a higher `FORMAT` and a
migration that writes out the value that older files ran with.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from data.stored_options import from_format_2
from reports.records import Stored
from study import __version__
from study.errors import InputError

FORMAT = 3
Document = dict[str, Any]
_Kind = TypeVar("_Kind", bound=Stored)


class Damaged(Exception):
    """A stored file does not hold what it should."""


def as_json(stored: Stored, indent: int | None = None) -> str:
    document = {"format": FORMAT, "version": __version__} | stored.model_dump(mode="json")
    separators = None if indent else (",", ":")
    return json.dumps(document, indent=indent, separators=separators) + "\n"


def read(kind: type[_Kind], path: Path, parse: Callable[[bytes], Any] = json.loads) -> _Kind:
    """Reads a file of any released format. Raises `Damaged`, or an OSError."""
    content = path.read_bytes()
    try:
        document = parse(content)
        number, version = document.pop("format"), document.pop("version", "of a later version")
        if number > FORMAT:
            raise InputError(
                f"{path} has format {number}, and dcap-study {__version__} reads formats up to "
                f"{FORMAT}. It needs dcap-study {version} or newer."
            )
        return kind.model_validate(migrated(kind.__name__, document, number))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Damaged(path) from error


def migrated(kind: str, document: Document, number: int) -> Document:
    """Takes a document of the stored type named `kind` from the format `number` to the present."""
    for older in range(number, FORMAT):
        document = _MIGRATIONS[older].get(kind, dict)(document)
    return document


def _card_from_1(card: Document) -> Document:
    """Format 1 had a checksum for the weights only."""
    return card | {"sha256": {"weights.safetensors": card["weights_sha256"]}}


# Files before format 3 left out the keys that came after format 1, and ran with these values.
_TREES_IN_2 = ("lightgbm", "catboost")
_TRAINING_IN_2 = {
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "cooccurrence_prior": 0.0,
    "rare_id_dropout": 0.0,
}
_BOOSTING_IN_2 = {"hide_drifting_ids": False}
_MODELS_IN_2: dict[str, Document] = {"dcap": {"outer_mean": False, "identity_start": None}}
_SECTIONS_IN_2: dict[str, Document] = {
    "search": {"stop_early": False, "start": []},
    "grid": {"max_seeds": 4, "at": "winner", "max_values": 64, "retrials": 0},
    "confirm": {"max_seeds": 6, "reference": None},
    "serving": {"latency_ms": None, "candidates": 500},
}


def _filled(given: Document, left_out: Document) -> Document:
    return given | {name: value for name, value in left_out.items() if name not in given}


def _training_in_2(architecture: str) -> Document:
    return _BOOSTING_IN_2 if architecture in _TREES_IN_2 else _TRAINING_IN_2


def _with_all_params(trained: Document) -> Document:
    architecture = trained["architecture"]
    params = _filled(
        trained["params"], _MODELS_IN_2.get(architecture, {}) | _training_in_2(architecture)
    )
    return trained | {"params": params}


def _trial_from_2(trial: Document) -> Document:
    unit = "tree" if trial["architecture"] in _TREES_IN_2 else "epoch"
    return _with_all_params(trial) | {"unit": unit}


def _unfinished_from_2(unfinished: Document) -> Document:
    return unfinished | {"spec": _trial_from_2(unfinished["spec"])}


def _blend_from_2(blend: Document) -> Document:
    return {"overfit" if key == "flattery" else key: each for key, each in blend.items()}


def _card_from_2(card: Document) -> Document:
    if blend := card.get("blend"):
        card = card | {"blend": blend | {"members": list(map(_with_all_params, blend["members"]))}}
    return _with_all_params(card)


def _study_from_2(study: Document) -> Document:
    settings = _filled(study["settings"], {"calibrate": False, "ensemble": False})
    settings["data"] = from_format_2(settings["data"], study["run"]["dataset"]["fields"])
    for section, left_out in _SECTIONS_IN_2.items():
        settings[section] = _filled(settings.get(section, {}), left_out)
    grid = settings["grid"]
    settings["grid"] = _filled(grid, {"axes": [grid["rows"], grid["columns"]]})
    for label, block in settings["models"].items():
        # A user may have added a model to the file, and that one takes the defaults.
        is_stored = isinstance(block, dict) and block.keys() >= {"model", "training"}
        if is_stored:
            block = _filled(block, _MODELS_IN_2.get(block["model"], {}))
            training = _filled(block["training"], _training_in_2(block["model"]))
            settings["models"][label] = block | {"training": training}
    return study | {"settings": settings}


# For each format, the stored types that changed on the way to the next one.
_MIGRATIONS: dict[int, dict[str, Callable[[Document], Document]]] = {
    1: {"ModelCard": _card_from_1},
    2: {
        "StoredStudy": _study_from_2,
        "TrialRecord": _trial_from_2,
        "Unfinished": _unfinished_from_2,
        "BlendRecord": _blend_from_2,
        "ModelCard": _card_from_2,
    },
}
