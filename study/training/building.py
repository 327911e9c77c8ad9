"""Builds the model and the training options that a configuration describes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from torch import nn

import data.dataset
from models import catalogue, custom
from models.inputs import Field
from study.training.options import Training


def training_options(params: Mapping[str, Any]) -> Training:
    return Training(**{name: params[name] for name in Training.model_fields if name in params})


def build_model(
    architecture: str,
    code: str | None,
    fields: Sequence[data.dataset.EncodedField],
    params: Mapping[str, Any],
) -> nn.Module:
    options = {name: value for name, value in params.items() if name not in Training.model_fields}
    inputs = [Field(**asdict(field)) for field in fields]
    if code is None:
        return catalogue.build(architecture, inputs, options)
    filename, _, class_name = architecture.rpartition(":")
    return custom.build(custom.load_class(code, class_name, filename), inputs, options)
