"""From a study file and its flags to a checked `StudySpec`, or to a list of its mistakes."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from models import catalogue
from models.custom.local_imports import read_source, with_imported_files
from models.errors import ModelError
from models.training import Training
from study import formats
from study.errors import InputError
from study.spec.document import Key, StudyDocument
from study.spec.mistakes import Mistake, mistakes_in, unknown
from study.spec.options import clashes, read_options, with_defaults
from study.spec.sections import BLEND, MAX_AXIS_VALUES, USUAL_AXES, Confirm, Grid, StudyFile
from study.spec.space import Dimension, ModelSpace, first_value, respell
from study.spec.study import StudySpec, absolute, with_data_path


def load_spec(
    space: str | Path | Mapping[str, Any],
    data_path: str | Path | None = None,
    assignments: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> StudySpec:
    written = StudyDocument.of(space) if isinstance(space, Mapping) else StudyDocument.read(space)
    if written.content.keys() >= {"format", "run"}:
        written.content = _stored_settings(written)
    for assignment in assignments:
        written.assign(assignment)
    for dotted, value in (overrides or {}).items():
        written.set(dotted, value, "overrides")
    if data_path is not None:
        written.set("data.path", str(data_path), "--data")

    mistakes: list[Mistake] = []
    spec = _checked(written, mistakes)
    if spec is None or mistakes:
        raise InputError("\n".join(written.describe(*each) for each in dict.fromkeys(mistakes)))
    return spec


def _stored_settings(written: StudyDocument) -> dict[str, Any]:
    """A run folder's study.yaml works as a study file, and means what it meant when it ran."""
    settings = dict(written.content)
    number, run = settings.pop("format"), settings.pop("run")
    try:
        study = formats.migrated("StoredStudy", {"settings": settings, "run": run}, number)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{written.origin} has the `format` and `run` of a stored study, but not all of its "
            f"keys ({error}). Delete those two to use it with today's defaults."
        ) from None
    return dict(study["settings"])


def _checked(written: StudyDocument, mistakes: list[Mistake]) -> StudySpec | None:
    document = written.content
    # A section whose lines have all been commented out reads as null.
    document = {
        key: value
        for key, value in document.items()
        if value is not None or key not in StudyFile.model_fields
    }
    if isinstance(models := document.get("models"), dict):
        document["models"] = {label: each for label, each in models.items() if each is not False}
        for label in models.keys() - document["models"].keys():
            if ("models", label) in written.added:
                mistakes.append(
                    Mistake(("models", label), unknown(label, document["models"], "label"))
                )
    try:
        settings = StudyFile.model_validate(document)
    except ValidationError as failure:
        mistakes += mistakes_in(failure, StudyFile, document)
        return None

    training = read_options(Training, settings.training, ("training",), mistakes)
    spaces = {}
    for label, block in settings.models.items():
        if space := _model_space(written, label, dict(block or {}), training, mistakes):
            spaces[label] = space
            if block and isinstance(block.get("model"), type):
                block["model"] = space.architecture  # settings must be plain data
    folders = (_folder_for(written, ("data", key)) for key in ("path", "join"))
    spec = StudySpec(with_data_path(settings, *folders), spaces)
    if not mistakes:
        spec = _with_checked_starts(written, spec, mistakes)
        mistakes += _grid_mistakes(spec)
        if (reference := settings.confirm.reference) not in (None, *spaces):
            mistakes.append(Mistake(("confirm", "reference"), unknown(reference, spaces, "label")))
        if settings.ensemble and BLEND in spaces:
            rule = "with `ensemble`, this is the blend's label; give the model another"
            mistakes.append(Mistake(("models", BLEND), rule))
        searches = any(map(spec.trials_for, spaces.values()))
        if not (searches or spec.grid_space or settings.confirm.seeds):
            rule = "with no search and no grid, 0 leaves nothing to train"
            mistakes.append(Mistake(("confirm", "seeds"), rule))
    return spec


def _folder_for(written: StudyDocument, key: Key) -> Path:
    """A relative path starts at the study file's folder, or, if a flag gave it, at the current."""
    return Path.cwd() if written.flag_for(key) else written.folder


def _model_space(
    written: StudyDocument,
    label: str,
    block: dict[str, Any],
    shared_training: dict[str, Dimension],
    mistakes: list[Mistake],
) -> ModelSpace | None:
    key = ("models", label)
    model_key = (*key, "model") if "model" in block else key
    folder = _folder_for(written, model_key)
    try:
        architecture, code = _architecture_and_code(block.pop("model", label), folder)
        owner = _options_type(architecture, code)
    except ModelError as error:
        mistakes.append(Mistake(model_key, str(error)))
        return None

    before = len(mistakes)
    own_training = block.pop("training", None) or {}
    if not isinstance(own_training, dict):
        mistakes.append(Mistake((*key, "training"), "should be a block of keys and values"))
        return None
    kind = catalogue.family_of(architecture).training
    if kind is not Training:  # a network's rates and epochs would mean nothing to trees
        shared_training = {}
    for name in [name for name in block if name in kind.model_fields]:
        mistakes.append(Mistake((*key, name), "a training option; put it under `training:`"))
        del block[name]
    given = read_options(owner, block, key, mistakes)
    options = with_defaults(owner, given)
    training = shared_training | read_options(kind, own_training, (*key, "training"), mistakes)
    # `--set training.KEY` also overrides a model's own training block.
    for name, dimension in shared_training.items():
        if written.flag_for(("training", name)) and not written.flag_for((*key, "training", name)):
            training[name] = dimension
    if len(mistakes) == before:
        mistakes += clashes(owner, options, key)
    dimensions = options | with_defaults(kind, training)
    left_out = frozenset(dimensions.keys() - given.keys() - training.keys())
    return ModelSpace(label, architecture, dimensions, code, left_out)


def _architecture_and_code(model: object, folder: Path) -> tuple[str, str | None]:
    if isinstance(model, type):
        from models.custom.class_source import source_of

        return f"{model.__name__}.py:{model.__name__}", source_of(model)
    if callable(model):
        raise ModelError(f"should be a model's class, but is a {type(model).__name__} object")
    architecture = respell(str(model), lambda path: absolute(path, folder))
    path, colon, _ = architecture.rpartition(":")
    code = with_imported_files(read_source(path), Path(path).parent, [folder]) if colon else None
    return architecture, code


def _options_type(architecture: str, code: str | None) -> type[BaseModel]:
    if code is None:
        if architecture not in catalogue.MODELS:
            raise ModelError(
                f"{architecture!r} is an {unknown(architecture, catalogue.MODELS, 'model')}"
                " (name the model with `model:`; your own is `path/to/file.py:Class`)"
            )
        return catalogue.options_type(architecture)

    from models.custom import loading

    path, _, class_name = architecture.rpartition(":")
    model: Any = loading.load_class(code, class_name, Path(path).name)
    owner = loading.options_type(model)
    if taken := sorted(owner.model_fields.keys() & {*Training.model_fields, "model", "training"}):
        raise ModelError(f"the option name `{taken[0]}` is taken by the study file; rename yours")
    return owner


def _with_checked_starts(
    written: StudyDocument, spec: StudySpec, mistakes: list[Mistake]
) -> StudySpec:
    search, key = spec.settings.search, ("search", "start")
    if search.start == []:
        return spec  # unchanged, so that a `start` that is left out stays left out
    if isinstance(search.start, str):
        return spec.with_start(absolute(search.start, _folder_for(written, key)))
    for index, entry in enumerate(search.start):
        label = entry.get("model")
        if label not in (None, *written.content["models"]):
            mistakes.append(Mistake((*key, index, "model"), unknown(label, spec.spaces, "label")))
        elif spaces := [each for each in spec.spaces.values() if label in (None, each.label)]:
            mistakes += _start_mistakes(entry, spaces, (*key, index))
    # A model that `false` leaves out takes its entries with it.
    return spec.with_start([e for e in search.start if e.get("model") in (None, *spec.spaces)])


def _start_mistakes(entry: dict[str, Any], spaces: list[ModelSpace], key: Key) -> list[Mistake]:
    values = {name: value for name, value in entry.items() if name != "model"}
    fitting = [space for space in spaces if values.keys() <= space.dimensions.keys()]
    if not fitting:
        closest = max(spaces, key=lambda space: len(values.keys() & space.dimensions.keys()))
        strange = [name for name in values if name not in closest.dimensions]
        return [Mistake((*key, name), unknown(name, closest.dimensions)) for name in strange]
    return [
        Mistake((*key, name), f"{value!r} is outside what {space.label} searches, {each.written()}")
        for space in fitting
        for name, value in values.items()
        if (each := space.searched.get(name)) and value not in each
    ]


def _grid_mistakes(spec: StudySpec) -> list[Mistake]:
    grid = spec.settings.grid
    if grid.model is not None and grid.model not in spec.spaces:
        return [Mistake(("grid", "model"), unknown(grid.model, spec.spaces, "label"))]
    names = {name: None for space in spec.spaces.values() for name in space.dimensions}
    keys: dict[Key, str] = {("grid", "rows"): grid.rows, ("grid", "columns"): grid.columns}
    if grid.axes != "auto":
        keys |= {("grid", "axes", index): axis for index, axis in enumerate(grid.axes)}
    # The usual axes may be absent: such a study just has no grid.
    mistakes = [
        Mistake(key, f"{axis!r} is an {unknown(axis, names, 'parameter')}")
        for key, axis in keys.items()
        if axis not in {*names, *USUAL_AXES}
    ]
    if space := spec.grid_space:
        key_of = {axis: key for key, axis in keys.items()}
        for axis in spec.axes(space):
            if len(spec.axis_values(space, axis)) > MAX_AXIS_VALUES:
                rule = f"an axis takes {MAX_AXIS_VALUES} values at most, and `{axis}` lists more"
                mistakes.append(Mistake(key_of.get(axis, ("grid", "axes")), rule))
    return mistakes


def single_trial(spec: StudySpec) -> StudySpec:
    """Reduces a study to the one trial that `study.train` runs, or says which flags would."""
    space, *others = spec.spaces.values()
    if others:
        dropped = " ".join(f"--set {shlex.quote(f'models.{each.label}=false')}" for each in others)
        labels = {"grid.model": spec.settings.grid.model}
        labels["confirm.reference"] = spec.settings.confirm.reference
        for key, label in labels.items():
            if label not in (None, space.label):
                dropped += f" --set {key}=null"
        raise InputError(
            f"study.train trains one model, and this study has {len(spec.spaces)}. Compare them "
            f"with study.run, or leave the others out:\n  {dropped} {_fixing_flags(spec, space)}"
        )
    if space.searched:
        raise InputError(
            f"study.train trains one configuration, and this study searches "
            f"{', '.join(space.searched)}. Search with study.run, or fix each value, as in:\n"
            f"  {_fixing_flags(spec, space)}"
        )
    confirm = Confirm(seeds=1 if spec.settings.confirm.seeds else 0)
    return spec.with_start([]).with_settings(confirm=confirm, grid=Grid())


def _fixing_flags(spec: StudySpec, space: ModelSpace) -> str:
    flags = []
    own_training = (spec.settings.models[space.label] or {}).get("training") or {}
    for name, dimension in space.searched.items():
        block = f"models.{space.label}"
        if name in space.family.training.model_fields:
            block = f"{block}.training" if name in own_training else "training"
        value = first_value(dimension)
        written = value if isinstance(value, str) and value.isidentifier() else json.dumps(value)
        flags.append(f"--set {shlex.quote(f'{block}.{name}={written}')}")
    return " ".join(flags)
