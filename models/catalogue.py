"""The built-in models by name, and what a study must know of each. Only `build` imports torch."""

from __future__ import annotations

import difflib
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from models.errors import ModelError
from models.networks import options
from models.options import DenseOptions, EmbeddingOptions, ModelOptions
from models.training import Boosting, Training
from models.trees.options import CatBoostOptions, LightGBMOptions

if TYPE_CHECKING:
    from torch import nn

    from models.inputs import Field


@dataclass(frozen=True)
class Family:
    """What models that train in the same way have in common."""

    package: str  # in `models`
    training: type[Training | Boosting]  # the keys of their `training:` block
    unit: Literal["epoch", "tree"]  # what one pass over the rows is called
    uses_gpu: bool
    exports_to_onnx: bool
    # An epoch is then short, says little by itself, and takes time in proportion to the rows.
    epoch_is_one_step: bool = False
    typical_epochs: int | None = None  # until the best validation, whatever `max_epochs` allows


NETWORK = Family("networks", Training, "epoch", uses_gpu=True, exports_to_onnx=True)
BOOSTING = Family(
    "trees",
    Boosting,
    "tree",
    uses_gpu=False,
    exports_to_onnx=False,
    epoch_is_one_step=True,
    typical_epochs=300,
)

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
    "din": ("din.DIN", options.DINOptions),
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


def family_of(architecture: str) -> Family:
    """`architecture` is a built-in model's name, or `file.py:Class` for a user's own network."""
    return BOOSTING if architecture in TREES else NETWORK


def extra_libraries(architecture: str) -> list[str]:
    """What the model needs beside the libraries that are always installed."""
    return [architecture] if architecture in TREES else []


def require_library(name: str) -> None:
    for library in extra_libraries(name):
        if not find_spec(library):
            raise ModelError(
                f"The model {name} needs the trees extra: pip install 'dcap-study[trees]'"
            )
        if sys.platform == "darwin":  # of two OpenMP runtimes, only the first can use threads
            import_module("torch")
        # LightGBM's wheels leave OpenMP to the system, so pip alone may not be enough.
        try:
            import_module(library)
        except (ImportError, OSError) as error:
            raise ModelError(
                f"{library} is installed, but can't be loaded: {error}\nIf OpenMP is what it "
                "lacks, run `brew install libomp` on macOS, or `apt install libgomp1` on Debian."
            ) from None


def build(name: str, fields: Sequence[Field], params: Mapping[str, Any]) -> nn.Module:
    """A new model with the options `params`. Its weights come from torch's global generator."""
    checked, package = options_type(name)(**params), family_of(name).package
    require_library(name)
    model: nn.Module = pkgutil.resolve_name(f"models.{package}.{MODELS[name][0]}")(fields, checked)
    return model
