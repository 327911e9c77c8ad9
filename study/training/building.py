"""Builds a model and its learner from a configuration, and a trained model from its weights."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import safetensors.torch
import torch
from torch import nn

from data.dataset import Dataset, EncodedField
from models import catalogue
from models.custom import loading
from models.inputs import Field
from models.training import Boosting, Training
from models.turns import building_turn, turn
from models.weighted_sum import WeightedSum
from reports.records import Correction
from study.store.model_folder import Mixture, TrainedModel
from study.training.batches import Rows
from study.training.learners.learner import Learner, Task
from study.training.learners.network import NetworkLearner
from study.training.learners.trees import TreeLearner

_LEARNERS: dict[catalogue.Family, type[Learner]] = {
    catalogue.NETWORK: NetworkLearner,
    catalogue.BOOSTING: TreeLearner,
}


def training_options(architecture: str, params: Mapping[str, Any]) -> Training | Boosting:
    kind = catalogue.family_of(architecture).training
    return kind(**{name: params[name] for name in kind.model_fields if name in params})


def build_model(
    architecture: str, code: str | None, fields: Sequence[EncodedField], params: Mapping[str, Any]
) -> nn.Module:
    training = catalogue.family_of(architecture).training.model_fields
    options = {name: value for name, value in params.items() if name not in training}
    known = Field.__dataclass_fields__
    inputs = [Field(**{name: getattr(field, name) for name in known}) for field in fields]
    if code is None:
        return catalogue.build(architecture, inputs, options)
    filename, _, class_name = architecture.rpartition(":")
    return loading.build(loading.load_class(code, class_name, filename), inputs, options)


def build_learner(
    architecture: str,
    code: str | None,
    fields: Sequence[EncodedField],
    params: Mapping[str, Any],
    seed: int,
    train: Rows,
    validation: Rows,
) -> Learner:
    """A network's first weights come from torch's global generator, which the caller seeds."""
    model = build_model(architecture, code, fields, params)
    task = Task(fields, train, validation, seed, built_in=code is None)
    family = catalogue.family_of(architecture)
    return start_learner(family, model, training_options(architecture, params), task)


def start_learner(
    family: catalogue.Family, model: nn.Module, options: Training | Boosting, task: Task
) -> Learner:
    return _LEARNERS[family](model, options, task)


def trial_bytes(
    architecture: str, code: str | None, dataset: Dataset, params: Mapping[str, Any]
) -> int:
    build = partial(build_model, architecture, code, params=params)
    learner = _LEARNERS[catalogue.family_of(architecture)]
    options = training_options(architecture, params)
    return learner.peak_bytes(build, options, dataset.fields, dataset.train)


def weights_file(model: nn.Module) -> bytes:
    # Copies, since safetensors refuses weights that share their memory.
    tensors = {k: v.cpu().contiguous().clone() for k, v in model.state_dict().items()}
    return safetensors.torch.save(tensors)


def assemble(mixture: Mixture, fields: Sequence[EncodedField]) -> nn.Module:
    """A module on the CPU that gives the mixture's logits."""
    runs_users_code = any(each.code for each in mixture.members)
    with building_turn, turn if runs_users_code else nullcontext():
        members = [restored(each, fields) for each in mixture.members]
    last = mixture.correction or Correction()
    coefficients, intercept = [], last.intercept
    for member, weight in zip(mixture.members, mixture.weights, strict=True):
        own = member.facts.correction or Correction()
        coefficients.append(last.slope * weight * own.slope)
        intercept += last.slope * weight * own.intercept
    if (coefficients, intercept) == ([1], 0):
        return members[0]
    return WeightedSum(members, coefficients, intercept).eval()


def restored(trained: TrainedModel, fields: Sequence[EncodedField]) -> nn.Module:
    # Building draws random weights, which must not disturb the caller's generator.
    with torch.random.fork_rng(devices=[]):
        model = build_model(trained.facts.architecture, trained.code, fields, trained.facts.params)
    model.load_state_dict(safetensors.torch.load(trained.weights))
    return model.eval()
