"""Reads the rows that a model goes on learning from, and carries its encoder on to them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.dataset import Split, slots_before_past
from data.encoding.encoder import Encoder
from data.encoding.growth import WatchedField, can_grow
from data.encoding.matrices import id_type
from data.errors import DataError, DataWarning
from data.options import EvaluationOptions
from data.past import carrying
from data.progress import Progress
from data.row_sample import MOST_REPEATED, RowSample
from data.scoring.labelled import Input, LabelledBlock, LabelledRows, name_of
from data.shaping.clock import DAY, HOUR


@dataclass(frozen=True)
class LaterRows:
    encoder: Encoder  # as it is once these rows are learnt
    rows: Split  # their `moments` are ranks
    # For each field whose ids have changed: each id's earlier one, or 0 if it is new.
    sources: dict[str, NDArray[np.int64]]
    left_out: int  # the rows that were learnt before


@dataclass(frozen=True)
class LaterLog:
    encoder: Encoder
    learnt: RowSample | None  # of the rows that the model has been trained on
    input: Input
    logs: Sequence[Input]  # these count only for the past
    given: EvaluationOptions
    progress: Progress

    def read(self, most_idle: float, may_grow: bool) -> LaterRows:
        """Ids, and values of the past's keys, are dropped after `most_idle` microseconds."""
        watched, until, left_out = self._count_values()
        encoder, sources = self.encoder, dict[str, NDArray[np.int64]]()
        if may_grow:
            encoder, sources = self._grown(watched, until, most_idle)
        past = encoder.past if encoder.past and encoder.past.clock else None
        unbounded = replace(encoder, past=carrying.with_all_buckets(past)) if past else encoder
        labelled = self._labelled(unbounded, self.logs)
        rows = self._split(labelled, id_type(max(field.size for field in encoder.fields)))
        if past:
            past = carrying.trained_on(past, rows.ids[:, slots_before_past(encoder.fields) :])
            encoder = replace(encoder, past=carrying.carried_on(past, labelled.log, most_idle))
        upkeep = encoder.upkeep.model_copy(update={"learnt_until": until})
        return LaterRows(replace(encoder, upkeep=upkeep), rows, sources, left_out)

    def _labelled(self, encoder: Encoder, logs: Sequence[Input] = ()) -> LabelledRows:
        clock = encoder.upkeep.clock
        return LabelledRows(encoder, self.input, self.given, None, None, self.progress, logs, clock)

    def _new_rows(
        self, labelled: LabelledRows
    ) -> Iterator[tuple[LabelledBlock, NDArray[np.bool_]]]:
        until = self.encoder.upkeep.learnt_until
        for block in labelled:
            if block.moments is None or until is None:
                yield block, np.ones(len(block.labels), bool)
            else:
                yield block, block.moments > until

    def _count_values(self) -> tuple[dict[str, WatchedField], float | None, int]:
        """Also returns the last moment, and how many rows are older than the newest learnt one."""
        own, upkeep = self.encoder.encoders, self.encoder.upkeep
        watched = {each.recipe.name: WatchedField.of(each) for each in own if can_grow(each)}
        encoders = [watched.get(each.recipe.name, each) for each in own]
        labelled = self._labelled(replace(self.encoder, encoders=encoders, past=None))
        sample, moments, classes, rows = RowSample(), list[float](), np.zeros(2), np.zeros(2, int)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # of the new values
            for block, is_new in self._new_rows(labelled):
                for field in watched.values():
                    field.count(is_new)
                weights = is_new * (1.0 if block.weights is None else block.weights)
                sample.add(*block.encoded, block.labels, weights)
                classes += np.bincount(block.labels, weights, 2)
                rows += np.bincount(is_new, minlength=2)
                moments += [] if block.moments is None else [float(block.moments.max())]
        name, (old, new) = name_of(self.input), rows.tolist()
        if old and not new:
            raise DataError(
                f"The model has already learnt the log up to {upkeep.spelt_end()}, and {name} has "
                "no later row. Give the rows since then."
            )
        if not classes.all():
            raise DataError(f"The {new:,} new rows of {name} must hold both classes, and don't.")
        if self.learnt and sample.share_repeated_from(self.learnt) > MOST_REPEATED:
            raise DataError(
                f"The model has already learnt rows of {name}: far more of them equal a row that "
                "it was trained on, label and all, than chance explains. Give only the new rows, "
                "or refit on all rows without `--warm`."
            )
        return watched, max(moments, default=None), old

    def _grown(
        self, watched: dict[str, WatchedField], until: float | None, most_idle: float
    ) -> tuple[Encoder, dict[str, NDArray[np.int64]]]:
        encoder, upkeep = self.encoder, self.encoder.upkeep
        elapsed = (
            DAY if until is None or upkeep.learnt_until is None else until - upkeep.learnt_until
        )
        # Hours are counted on the clock, so that refits within one hour still add up.
        hours = int(elapsed // HOUR if until is None else until // HOUR - (until - elapsed) // HOUR)
        grown = {
            name: field.grown(
                upkeep.min_count, upkeep.idle_hours.get(name), hours, most_idle / HOUR
            )
            for name, field in watched.items()
        }
        encoders = [
            grown[n].encoder if (n := e.recipe.name) in grown else e for e in encoder.encoders
        ]
        idle = {name: each.idle_hours for name, each in grown.items()}
        past = encoder.past
        if past and past.recipe.history:
            past = carrying.with_items(past, grown[past.recipe.history.of].encoder.vocabulary)
        upkeep = upkeep.model_copy(update={"idle_hours": idle})
        encoder = replace(encoder, encoders=encoders, past=past, upkeep=upkeep)
        own = ((field.name, grown.get(field.history_of or field.name)) for field in encoder.fields)
        return encoder, {name: each.sources for name, each in own if each}

    def _split(self, labelled: LabelledRows, id_type: Any) -> Split:
        parts: dict[str, list[NDArray[Any]]] = {}
        for block, is_new in self._new_rows(labelled):
            ids, values = block.encoded
            arrays = {"ids": ids.astype(id_type), "values": values} | vars(block)
            for name, array in arrays.items():
                if isinstance(array, np.ndarray):
                    parts.setdefault(name, []).append(array[is_new])
        whole = {name: np.concatenate(each) for name, each in parts.items()}
        # The model's logits stay on the scale of training's share of the negatives.
        labels, rate = whole["labels"], self.encoder.target.negative_rate
        weights = whole.get("weights", 1.0) * np.where(labels, 1.0, rate)
        moments = (
            np.unique(whole["moments"], return_inverse=True)[1] if "moments" in whole else None
        )
        return Split(
            whole["ids"],
            whole["values"],
            labels,
            None,
            None if np.allclose(weights, 1) else weights.astype(np.float32),
            rate,
            moments=None if moments is None else moments.astype(np.int32),
            requests=_codes(whole.get("requests")),
        )


def _codes(hashes: NDArray[np.uint64] | None) -> NDArray[np.int32] | None:
    """Each row without an id stands alone."""
    if hashes is None:
        return None
    own = np.where(hashes == 0, np.arange(len(hashes), dtype=np.uint64), hashes)
    return np.unique(own, return_inverse=True)[1].astype(np.int32)
