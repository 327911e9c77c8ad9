"""Loads and builds a user's own model from its code: its file, and the files that it imports."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from pydantic import BaseModel
from torch import Tensor, nn

from models.custom.local_imports import Importer, execute, unpack
from models.errors import ModelError
from models.inputs import Batch, Field
from models.options import ModelOptions


def load_class(source: str, class_name: str, filename: str) -> type[nn.Module]:
    """Runs `source`, once in each process. `filename` only labels errors."""
    module = _run(source, filename)
    model = getattr(module, class_name, None)
    if model is None:
        own = [
            n for n, v in vars(module).items() if _is_model(v) and v.__module__ == module.__name__
        ]
        raise ModelError(
            f"{filename} has no class {class_name}. Its models: {', '.join(own) or 'none'}."
        )
    if not _is_model(model):
        raise ModelError(f"{class_name} in {filename} must be a subclass of torch.nn.Module.")
    try:
        inspect.signature(model.__init__).bind("self", "fields", "options")
    except TypeError as error:
        raise ModelError(
            f"{class_name} in {filename} must be built as {class_name}(fields, options): {error}."
        ) from error
    found: type[nn.Module] = model
    return found


@cache
def options_type(cls: type) -> type[BaseModel]:
    """The `Options` of the class or else of its file. Without either, a model takes no options."""
    in_file = getattr(sys.modules.get(cls.__module__), "Options", ModelOptions)
    options = getattr(cls, "Options", in_file)
    if not (isinstance(options, type) and issubclass(options, BaseModel)):
        raise ModelError(
            f"The Options of {cls.__name__} must be a pydantic model, "
            "such as a subclass of models.options.ModelOptions."
        )
    if "extra" in options.model_config:
        return options
    # By default pydantic ignores unknown keys, and a typo would go unnoticed.
    namespace = {"model_config": {"extra": "forbid"}, "__module__": options.__module__}
    return type(options.__name__, (options,), namespace)


def build(cls: type, fields: Sequence[Field], params: Mapping[str, Any]) -> nn.Module:
    model: nn.Module = cls(fields, options_type(cls)(**params))
    if next(model.parameters(), None) is None:
        raise ModelError(f"{cls.__name__} has no parameters to train.")
    model.register_forward_hook(_check_logits)
    return model


@cache
def _run(source: str, filename: str) -> ModuleType:
    digest = hashlib.sha256(f"{filename}\n{source}".encode()).hexdigest()[:16]
    module = ModuleType(f"custom_model_{digest}")
    module.__file__ = filename
    sys.modules[module.__name__] = module  # pydantic and dataclasses look it up by name
    own, imported = unpack(source)
    if imported:
        sys.meta_path.insert(0, Importer(module, imported))
    try:
        execute(own, filename, module)
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise ModelError(f"Cannot load {_describe(error, filename, imported)}") from error
    return module


def _describe(error: BaseException, filename: str, imported: Collection[str]) -> str:
    files = {filename, *imported}
    if isinstance(error, SyntaxError) and error.filename in files:
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else filename
    return f"{place}: {type(error).__name__}: {error}"


def _is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def _check_logits(model: nn.Module, inputs: tuple[Batch, ...], logits: object) -> None:
    if inputs and not (isinstance(logits, Tensor) and logits.shape == inputs[0].ids.shape[:1]):
        found = (
            f"shape {list(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        )
        raise ModelError(
            f"{type(model).__name__}.forward must return one logit for each row, "
            f"a tensor of shape [{len(inputs[0].ids)}], not {found}."
        )
