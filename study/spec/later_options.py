"""The model and training options that were added after format 1.

A later option's default gives the behaviour from before it existed. So a stored study or trial that
lacks the option takes the default, and a configuration's digest leaves the option out for as long
as it has that value. Adding an option needs no change here.
"""

from functools import cache
from typing import Any

from pydantic import BaseModel

from models import catalogue
from study.training.options import training_type

_TRAINING = (
    "optimizer learning_rate weight_decay embedding_decay batch_size max_epochs patience "
    "validate_every plateau_factor plateau_patience clip_norm weight_average sparse_embeddings "
    "precision"
)
_DENSE = "embedding_size dropout dense_layers batch_norm"
# The options of format 1, which every digest includes. Never change these lists.
_MODELS = {
    "dcap": f"{_DENSE} layers heads product attention_dropout project_values triangular_mask "
    "attention attention_size",
    "fm": "embedding_size",
    "afm": "embedding_size dropout attention_size attention_dropout",
    "hofm": "embedding_size order",
    "wide_deep": f"{_DENSE} crosses cross_encoding cross_size cross_min_count wide_optimizer "
    "ftrl_alpha ftrl_beta ftrl_l1 ftrl_l2",
    "dcn": f"{_DENSE} layers",
    "xdeepfm": f"{_DENSE} cin_layers",
    "autoint": f"{_DENSE} layers heads attention_size attention_dropout",
    "afn": f"{_DENSE} neurons",
    "dcnv2": f"{_DENSE} layers rank structure",
    "masknet": f"{_DENSE} blocks block_size mask_ratio structure",
    "finalmlp": f"{_DENSE} second_layers first_gate_fields second_gate_fields gate_size "
    "fusion_heads",
} | dict.fromkeys(("nfm", "ipnn", "opnn", "deepfm", "mlp"), _DENSE)


@cache
def later_defaults(architecture: str) -> dict[str, Any]:
    """A user's own model has no later options of its own, because its file may not change."""
    own = {}
    if architecture in catalogue.MODELS:
        own = _defaults(catalogue.options_type(architecture), _MODELS.get(architecture, ""))
    return own | _defaults(training_type(architecture), _TRAINING)


def with_later_defaults(architecture: str, params: dict[str, Any]) -> dict[str, Any]:
    return params | {k: v for k, v in later_defaults(architecture).items() if k not in params}


def _defaults(options: type[BaseModel], excluded: str) -> dict[str, Any]:
    return options().model_dump(mode="json", exclude=set(excluded.split()))
