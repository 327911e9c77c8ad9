"""The built-in models by name. Only `build` imports torch."""

from __future__ import annotations

import ast
import difflib
import importlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from models.errors import ModelError

if TYPE_CHECKING:
    from torch import nn

    from models.inputs import Field

# name -> "file:Class". The file also defines the model's `Options`.
MODELS = {
    "dcap": "dcap:DCAP",
    "lr": "lr:LogisticRegression",
    "fm": "fm:FM",
    "afm": "afm:AFM",
    "hofm": "hofm:HOFM",
    "nfm": "nfm:NFM",
    "ipnn": "ipnn:InnerPNN",
    "opnn": "opnn:OuterPNN",
    "wide_deep": "wide_deep:WideDeep",
    "dcn": "dcn:DCN",
    "deepfm": "deepfm:DeepFM",
    "xdeepfm": "xdeepfm:XDeepFM",
    "autoint": "autoint:AutoInt",
    "afn": "afn:AFN",
    "mlp": "mlp:MLP",
    "dcnv2": "dcnv2:DCNv2",
    "masknet": "masknet:MaskNet",
    "finalmlp": "finalmlp:FinalMLP",
}


def build(name: str, fields: Sequence[Field], params: Mapping[str, Any]) -> nn.Module:
    """A new model, initialised from torch's global generator."""
    file, class_name = _locate(name)
    module = importlib.import_module(f"models.{file}")
    model: nn.Module = getattr(module, class_name)(fields, module.Options(**params))
    return model


@cache
def options_type(name: str) -> type[BaseModel]:
    """A model's `Options`, compiled apart from the rest of its file.

    Importing the file would import torch, which takes seconds: too long to report a typo.
    So an `Options` class may refer to imported names only, none of which needs torch.
    """
    file, _ = _locate(name)
    path = Path(__file__).with_name(f"{file}.py")
    statements = ast.parse(path.read_bytes()).body
    options = next(s for s in statements if isinstance(s, ast.ClassDef) and s.name == "Options")
    used = {node.id for node in ast.walk(options) if isinstance(node, ast.Name)}
    imports = [
        statement
        for statement in statements
        if isinstance(statement, ast.Import | ast.ImportFrom)
        and any((alias.asname or alias.name) in used for alias in statement.names)
    ]
    code = compile(ast.Module([*imports, options], []), path, "exec", dont_inherit=True)
    namespace: dict[str, Any] = {"__name__": f"models.{file}"}
    exec(code, namespace)
    compiled: type[BaseModel] = namespace["Options"]
    return compiled


def _locate(name: str) -> tuple[str, str]:
    if name not in MODELS:
        nearest = difflib.get_close_matches(name.lower(), MODELS, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ModelError(f"There is no model {name!r}.{hint} The models: {', '.join(MODELS)}.")
    file, class_name = MODELS[name].split(":")
    return file, class_name
