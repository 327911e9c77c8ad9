"""Goes on training a saved model on later rows. The newest of them say for how long."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from data.dataset import EncodedField, Split
from models import catalogue
from models.carrying import can_be_carried, carry, hold_back
from models.training import Boosting, Training, scaled_recipe
from reports.records import best_point
from study.store.model_folder import TrainedModel
from study.training.batches import Rows
from study.training.building import build_model, restored, start_learner, training_options
from study.training.learners.learner import Learner, Task
from study.training.trainer import Diverged, Trainer
from study.training.worker import seed_numpy_and_python

NEWEST_SHARE = 0.2
FEWEST_PER_CLASS = 200  # among the newest rows, as long as they are at most half of all
LEARNING_RATE_SHARE = 0.1  # of the study's
# The new rows know nothing of the old ones, and left to themselves would overwrite what those
# taught. So a model goes only this share of the way that is best for the new rows.
STEP_SHARE = 0.5
_CPU = torch.device("cpu")


def takes_new_ids(member: TrainedModel, fields: Sequence[EncodedField]) -> bool:
    if member.code is None:
        return True
    facts, larger = member.facts, [replace(each, size=each.size + 1) for each in fields]
    models = (
        build_model(facts.architecture, member.code, f, facts.params) for f in (fields, larger)
    )
    return can_be_carried(*models)


def are_newest(rows: Split, is_ordered: bool) -> NDArray[np.bool_] | None:
    """Moments and requests stay whole. Where that leaves a side without one of the classes, or the
    rows have no order, they are drawn at random. None if that fails too."""
    order = np.arange(len(rows)) if rows.moments is None else rows.moments.astype(np.intp)
    if rows.requests is not None:
        first = np.full(rows.requests.max() + 1, len(rows))
        np.minimum.at(first, rows.requests, order)
        order = first[rows.requests]

    def newest(order: NDArray[np.intp]) -> NDArray[np.bool_] | None:
        enough = (np.sort(order[rows.labels == label])[-FEWEST_PER_CLASS:][0] for label in (0, 1))
        half, share = np.quantile(order, [0.5, 1 - NEWEST_SHARE], method="higher")
        is_newest: NDArray[np.bool_] = order >= max(half, min(share, *enough))
        counts = np.bincount(2 * is_newest + rows.labels, rows.weights, 4)
        return is_newest if counts.all() else None

    found = newest(order) if is_ordered or rows.moments is not None else None
    units = np.arange(len(rows)) if rows.requests is None else rows.requests
    random = np.random.default_rng(0).permutation(units.max() + 1)[units]
    return newest(random) if found is None else found


def _part(rows: Split, chosen: NDArray[np.bool_]) -> Split:
    names = "ids", "values", "labels", "weights", "moments", "requests"
    arrays = {name: getattr(rows, name) for name in names}
    return replace(rows, **{n: each[chosen] for n, each in arrays.items() if each is not None})


@dataclass(frozen=True)
class WarmStart:
    old_fields: Sequence[EncodedField]
    fields: Sequence[EncodedField]
    sources: dict[str, NDArray[np.int64]]  # as in `LaterRows`
    rows: Split
    is_newest: NDArray[np.bool_]
    number: int  # of this refit, so that each one draws other numbers

    @cached_property
    def newest(self) -> Split:
        """Ids that first come in these rows are unknown, as the next period's new ones will be."""
        return self._newest_knowing(~self.is_newest)

    @property
    def like_the_next(self) -> Split:
        """Rows to correct the rate on. Where the newest had to be drawn at random, as from one
        campaign, they share its new ids, which may have soaked up the rate and never come again."""
        moments = self.rows.moments
        if moments is None or moments[self.is_newest].min() > moments.min():
            return self.newest
        return self._newest_knowing(np.zeros(len(moments), bool))

    def _newest_knowing(self, earlier: NDArray[np.bool_]) -> Split:
        newest, end = _part(self.rows, self.is_newest), 0
        for field in self.fields:
            slots, end = slice(end, end + field.slots), end + field.slots
            if field.name in self.sources:
                is_new = np.r_[self.sources[field.name] == 0, False]
                is_new[self.rows.ids[earlier, slots]] = False
                newest.ids[:, slots][is_new[newest.ids[:, slots]]] = 0
        return newest

    def train(self, member: TrainedModel, progress: Callable[[], None]) -> tuple[nn.Module, float]:
        """Finds the best length without the newest rows, and then trains that long on all rows."""
        options = self._options(member)
        learner = self._learner(member, options, _part(self.rows, ~self.is_newest))
        trainer = Trainer(learner, options, "logloss")  # on so few rows, an AUC is too noisy
        try:
            for _ in trainer.run(self.newest):
                progress()
        finally:
            learner.stop()
        best = best_point(trainer.curve, "logloss")
        assert best is not None
        learner = self._learner(member, options, self.rows)
        is_network = isinstance(options, Training)
        length = best.epoch if is_network else math.ceil(STEP_SHARE * best.epoch)
        try:
            loss = learner.train_until(max(1, round(length * learner.epoch_steps)))
            if not math.isfinite(loss):
                raise Diverged(f"the training loss was {loss}")
            learner.validated(length, length)
        finally:
            learner.stop()
        model = learner.best_model()
        if is_network:
            hold_back(self._carried(member), model, self._sources, STEP_SHARE)
        return model, length

    @cached_property
    def _sources(self) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(each) for name, each in self.sources.items()}

    def _carried(self, member: TrainedModel) -> nn.Module:
        model = build_model(
            member.facts.architecture, member.code, self.fields, member.facts.params
        )
        carry(restored(member, self.old_fields), model, self._sources)
        return model

    def _options(self, member: TrainedModel) -> Training | Boosting:
        own = training_options(member.facts.architecture, member.facts.params)
        changes: dict[str, Any] = {"validate_every": 10, "patience": 30, "max_epochs": 200}
        if isinstance(own, Training):
            recipe = scaled_recipe(len(self.rows), None, sparse_embeddings=False, is_deep=True)
            changes = {
                "validate_every": 1,
                "patience": 1,
                "max_epochs": 10,
                "plateau_factor": 1.0,
                "learning_rate": LEARNING_RATE_SHARE * own.learning_rate,
                "batch_size": min(own.batch_size, recipe["batch_size"]),
                "weight_average": min(own.weight_average, recipe["weight_average"]),
                # Adam turns any decay into full steps, which would erase the ids without new rows.
                "embedding_decay": 0.0,
            }
        return own.model_copy(update=changes)

    def _learner(self, member: TrainedModel, options: Training | Boosting, rows: Split) -> Learner:
        facts, seed = member.facts, (member.facts.seed + self.number) % 2**31
        torch.manual_seed(seed)
        seed_numpy_and_python(seed, 0)
        model = self._carried(member)
        train, newest = Rows(rows, _CPU), Rows(self.newest, _CPU)
        task = Task(self.fields, train, newest, seed, member.code is None, is_warm=True)
        return start_learner(catalogue.family_of(facts.architecture), model, options, task)
