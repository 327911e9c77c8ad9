"""The `model/` folder of a run. It holds all that scoring needs, and no pickles.

A model is several files, and no system replaces several files in one step. So a new model is first
put, whole, into `model/next/`, which readers prefer while it exists. Its files are then copied over
the old ones, and `next/` is removed. A kill at any point leaves the old model or the new one.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from data.atomic import SCRATCH_SUFFIX
from data.cache import cache_folder
from data.s3.client import stamp_of
from data.s3.copies import fetch_folder, url_of
from data.s3.urls import SCHEME, is_url, key_of_url
from reports.records import Correction, Objective, Stored
from study import formats
from study.errors import InputError, input_errors
from study.formats import Damaged
from study.store.folder import sha256, write_file, writing

if TYPE_CHECKING:
    from data.encoding.encoder import Encoder

CARD, WEIGHTS, CODE = "model.json", "weights.safetensors", "code.py"
TRAINING_ROWS = "training-rows.npy"  # a `RowSample`, which models of formats 1 and 2 lack
_NEXT = "next"


class ModelFacts(Stored):
    """How one model was trained, and how its logits are corrected."""

    label: str
    architecture: str
    params: dict[str, Any]
    trial: int
    seed: int
    correction: Correction | None = None


class StoredBlend(Stored):
    members: list[ModelFacts]
    weights: list[float]
    correction: Correction | None


class Refit(Stored):
    """Where a model comes from that was trained again on all rows."""

    study: str  # the study's name
    study_fingerprint: str  # of the study's data
    rows: int
    epochs: dict[int, float]  # a member's trial in the study -> its epochs, or its trees
    finalists: dict[str, int] = {}  # a name in the study's leaderboard -> the member's trial
    warm_refits: int = 0  # in a row, with this one. `rows` and `epochs` are then the last one's


class Goal(Stored):
    """What the study judged models by, and so what a later check of the model does."""

    objective: Objective = "auc"
    margin: float = 0.001


class ModelCard(ModelFacts):
    """Describes the best single model. Where there is a `blend`, that is the one that scores."""

    fingerprint: str  # of the data that it was trained on
    weights_sha256: str
    sha256: dict[str, str]  # file name -> checksum
    blend: StoredBlend | None = None
    refit: Refit | None = None
    goal: Goal | None = None  # formats 1 and 2 kept none

    def file_names(self, trial: int) -> tuple[str, str]:
        """Of a member's weights and of its code."""
        return _file_names(trial, self.trial)


@dataclass(frozen=True)
class TrainedModel:
    facts: ModelFacts
    weights: bytes = field(repr=False)
    code: str | None = field(repr=False)  # the text of a user's model file


@dataclass(frozen=True)
class Mixture:
    """What scores rows: the weighted mean of its members' corrected logits, corrected again."""

    members: Sequence[TrainedModel]
    weights: Sequence[float]
    correction: Correction | None = None

    @classmethod
    def of(cls, model: TrainedModel) -> Self:
        return cls([model], [1.0])


def find_model(path: str | Path) -> Path:
    """The model of a run folder, or a model folder that has been taken out of one."""
    if is_url(path):
        with input_errors():
            return find_model(_fetched_model(key_of_url(path)))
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


def _fetched_model(key: str) -> Path:
    for folder in (f"{key}/model", key):
        if stamp_of(f"{folder}/{CARD}") or stamp_of(f"{folder}/{_NEXT}/{CARD}"):
            return fetch_folder(folder, lambda each: True)
    raise InputError(
        f"{SCHEME}{key} holds no saved model. A study sends its model there when it ends."
    )


def read_card(folder: Path) -> ModelCard:
    """Reads a model's card, and checks the model's files against it."""
    try:
        card = formats.read(ModelCard, folder / CARD)
    except (Damaged, OSError):
        raise _DamagedModel(folder / CARD) from None
    for name, checksum in card.sha256.items():
        if sha256(content_of(folder / name)) != checksum:
            raise _DamagedModel(folder / name)
    return card


def read_single(folder: Path, card: ModelCard, trusted: bool) -> Mixture:
    """The folder's best single model."""
    facts = ModelFacts(**{name: getattr(card, name) for name in ModelFacts.model_fields})
    return Mixture.of(_read_member(folder, card, facts, trusted))


def read_saved(folder: Path, card: ModelCard, trusted: bool) -> Mixture:
    """The folder's blend if it has one, and otherwise its single model."""
    if card.blend is None:
        return read_single(folder, card, trusted)
    members = [_read_member(folder, card, each, trusted) for each in card.blend.members]
    return Mixture(members, card.blend.weights, card.blend.correction)


def _read_member(folder: Path, card: ModelCard, facts: ModelFacts, trusted: bool) -> TrainedModel:
    weights, code = (folder / name for name in card.file_names(facts.trial))
    is_custom = ":" in facts.architecture
    if is_custom and not content_of(code):
        raise _DamagedModel(code)
    return TrainedModel(
        facts, weights.read_bytes(), read_code(code, trusted) if is_custom else None
    )


def read_training_rows(folder: Path, card: ModelCard) -> bytes | None:
    return (folder / TRAINING_ROWS).read_bytes() if TRAINING_ROWS in card.sha256 else None


def read_code(path: Path, trusted: bool) -> str:
    """A user's model is a program. It runs without `trusted` only for the user who trained it."""
    if not trusted and not _mark_of(path.read_bytes()).exists():
        raise InputError(
            f"this model is defined by {path}, which was not trained on this machine. "
            "Read it, and if you trust it, pass --trust-code (in Python, trust_code=True)."
        )
    return path.read_bytes().decode(errors="replace")


def mark_as_own(code: str) -> None:
    write_file(_mark_of(code.encode()), "")


def save_model(
    folder: Path,
    single: TrainedModel,
    blend: Mixture | None,
    encoder: "Encoder",
    fingerprint: str,
    warn: Callable[[str], None],
    refit: Refit | None = None,
    *,
    training_rows: bytes,
    goal: Goal | None,
) -> None:
    """Puts a model into `folder`, unless it is there already and undamaged."""
    finish_replacing(folder)
    with tempfile.TemporaryDirectory() as scratch:
        encoder.save(scratch)
        files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
    files[TRAINING_ROWS] = training_rows
    for each in [single, *(blend.members if blend else [])]:
        weights, code = _file_names(each.facts.trial, single.facts.trial)
        files[weights] = each.weights
        if each.code:
            files[code] = each.code.encode()
    stored_blend = blend and StoredBlend(
        members=[each.facts for each in blend.members],
        weights=list(blend.weights),
        correction=blend.correction,
    )
    card = ModelCard(
        **dict(single.facts),
        fingerprint=fingerprint,
        weights_sha256=sha256(single.weights),
        sha256={name: sha256(content) for name, content in files.items()},
        blend=stored_blend,
        refit=refit,
        goal=goal,
    )
    try:
        if stored := read_card(folder) if folder.exists() else None:
            # A model of format 1 or 2 has no goal, and that is no reason to save it again.
            same = card.model_copy(update={"goal": stored.goal and goal})
            if _identity(stored) == _identity(same):
                return
    except _DamagedModel as damage:
        warn(f"model/{damage.name} was missing or damaged, so the model is saved again.")
    files[CARD] = formats.as_json(card, indent=2).encode()
    with writing(folder / _NEXT if folder.exists() else folder) as new:
        new.mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
    finish_replacing(folder)


def _identity(card: ModelCard) -> ModelCard:
    """The weights and the data decide which model it is. A later release may write the files that
    go with them in another way, and that is no reason to change a finished study."""
    own = {name: each for name, each in card.sha256.items() if name.endswith(".safetensors")}
    return card.model_copy(update={"sha256": own})


def finish_replacing(model: Path) -> None:
    if not (model / _NEXT).exists():
        return
    with suppress(_DamagedModel):  # a damaged one is only discarded
        names = [*read_card(model / _NEXT).sha256, CARD]
        for old in [model / CODE, *model.glob("trial-*")]:  # the new model may have none of these
            old.unlink(missing_ok=True)
        for name in names:
            write_file(model / name, (model / _NEXT / name).read_bytes())
    with tempfile.TemporaryDirectory(SCRATCH_SUFFIX, ".", model) as discarded:
        (model / _NEXT).replace(Path(discarded, _NEXT))


def content_of(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _file_names(trial: int, best_single: int) -> tuple[str, str]:
    if trial == best_single:
        return WEIGHTS, CODE
    return f"trial-{trial:05d}.safetensors", f"trial-{trial:05d}.py"


def _mark_of(code: bytes) -> Path:
    return cache_folder() / "trained-code" / sha256(code)


class _DamagedModel(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{url_of(path) or path} is missing or damaged. Copy it again, or repeat the command "
            "that saved it. A study saves its model anew from weights/."
        )
        self.name = path.name
