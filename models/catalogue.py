"""The built-in models by name. Only `build` imports torch."""

from __future__ import annotations

import difflib
import pkgutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from models.errors import ModelError
from models.networks import options
from models.options import DenseOptions, EmbeddingOptions, ModelOptions
from models.trees.options import CatBoostOptions, LightGBMOptions

if TYPE_CHECKING:
    from torch import nn

    from models.inputs import Field

# name -> the class in models/networks/, and the options that it takes
NETWORKS: dict[str, tuple[str, type[ModelOptions]]] = {
    "dcap": ("dcap.DCAP", options.DCAPOptions),
    "lr": ("lr.LogisticRegression", ModelOptions),
    "fm": ("fm.FM", EmbeddingOptions),
    "afm": ("afm.AFM", options.AFMOptions),
    "hofm": ("hofm.HOFM", options.HOFMOptions),
    "nfm": ("nfm.NFM", DenseOptions),
    "ipnn": ("pnn.InnerPNN", DenseOptions),
    "opnn": ("pnn.OuterPNN", DenseOptions),
    "wide_deep": ("wide_deep.WideDeep", options.WideDeepOptions),
    "dcn": ("dcn.DCN", options.DCNOptions),
    "deepfm": ("deepfm.DeepFM", DenseOptions),
    "xdeepfm": ("xdeepfm.XDeepFM", options.XDeepFMOptions),
    "autoint": ("autoint.AutoInt", options.AutoIntOptions),
    "afn": ("afn.AFN", options.AFNOptions),
    "mlp": ("mlp.MLP", DenseOptions),
    "dcnv2": ("dcnv2.DCNv2", options.DCNv2Options),
    "masknet": ("masknet.MaskNet", options.MaskNetOptions),
    "finalmlp": ("finalmlp.FinalMLP", options.FinalMLPOptions),
}
# The same for models/trees/. Each name is also that of the library which the model needs.
TREES: dict[str, tuple[str, type[ModelOptions]]] = {
    "lightgbm": ("lightgbm.LightGBM", LightGBMOptions),
    "catboost": ("catboost.CatBoost", CatBoostOptions),
}
MODELS = NETWORKS | TREES


def options_type(name: str) -> type[ModelOptions]:
    """The class that checks the options of the model `name`."""
    if name not in MODELS:
        nearest = difflib.get_close_matches(name.lower(), MODELS, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ModelError(f"There is no model {name!r}.{hint} The models: {', '.join(MODELS)}.")
    return MODELS[name][1]


def epoch_noun(name: str) -> str:
    return "tree" if name in TREES else "epoch"


def require_library(name: str) -> None:
    if name in TREES and not find_spec(name):
        raise ModelError(f"The model {name} needs the trees extra: pip install 'dcap-study[trees]'")


def build(name: str, fields: Sequence[Field], params: Mapping[str, Any]) -> nn.Module:
    """A new model with the options `params`. Its weights come from torch's global generator."""
    checked, package = options_type(name)(**params), "trees" if name in TREES else "networks"
    require_library(name)
    model: nn.Module = pkgutil.resolve_name(f"models.{package}.{MODELS[name][0]}")(fields, checked)
    return model
