"""Reads the rows that a model goes on learning from, and carries its encoder on to them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from data.past.events import Events
from data.progress import Progress
from data.row_sample import MOST_REPEATED, RowSample
from data.scoring.labelled import Input, LabelledBlock, LabelledRows, name_of
from data.shaping.clock import DAY, HOUR, Moments, stray_warnings, usual_end

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class LaterRows:
    encoder: Encoder  # as it is once these rows are learnt
    rows: Split  # their `moments` are ranks
    # For each field whose ids have changed: each id's earlier one, or 0 if it is new.
    sources: dict[str, NDArray[np.int64]]
    warnings: list[str]  # of the rows that are left out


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
        encoder, sources = self.encoder, dict[str, NDArray[np.int64]]()
        watched, is_new, moments = self._count_values(self._earliest)
        until, notes = None, []
        if moments is not None:
            until, notes = usual_end(moments), self._warnings(is_new, moments)
            is_new &= moments <= until
        if may_grow:
            encoder, sources = self._grown(watched, until, most_idle)
        encoder, rows = self._encoded(encoder, is_new, most_idle)
        if moments is not None:
            own, since = moments[is_new], self._learnt_until
            encoder = encoder.with_last_rows(rows.ids, rows.labels, own, since)
            # Late rows rank with the first of the others, which alone say which are the newest.
            ranks = np.unique(own.clip(own[own > since].min()), return_inverse=True)[1]
            rows = replace(rows, moments=ranks.astype(np.int32))
        upkeep = encoder.upkeep.model_copy(update={"learnt_until": until})
        return LaterRows(replace(encoder, upkeep=upkeep), rows, sources, notes)

    @property
    def _learnt_until(self) -> float:
        until = self.encoder.upkeep.learnt_until
        return -np.inf if until is None else until

    @cached_property
    def _log(self) -> list[Events]:
        return self._labelled(self.encoder, self.logs).log

    @cached_property
    def _earliest(self) -> float:
        """Rows that are older than the state get their true past only from the whole log."""
        past = self.encoder.past
        if past and past.clock and replace(past, log=self._log).log_start > past.start:
            return past.holds_from
        return -np.inf

    def _encoded(self, encoder: Encoder, is_new: Mask, most_idle: float) -> tuple[Encoder, Split]:
        """Also carries the past on."""
        if not (past := encoder.past) or not past.clock:
            return encoder, self._split(self._labelled(encoder, self.logs), is_new, encoder)
        # No row is learnt from a part of the log, so its late start is worth no warning.
        counting = replace(carrying.with_all_buckets(past), start=np.inf).with_log(self._log)
        rows = self._split(self._labelled(replace(encoder, past=counting)), is_new, encoder)
        past = carrying.trained_on(past, rows.ids[:, slots_before_past(encoder.fields) :])
        past = carrying.carried_on(past, self._log, self._learnt_until, most_idle)
        return replace(encoder, past=past), rows

    def _labelled(self, encoder: Encoder, logs: Sequence[Input] = ()) -> LabelledRows:
        clock = encoder.upkeep.clock
        return LabelledRows(encoder, self.input, self.given, None, None, self.progress, logs, clock)

    def _are_new(self, block: LabelledBlock, earliest: float) -> Mask:
        until, last = self._learnt_until, self.encoder.last_rows
        if block.moments is None:
            return np.ones(len(block.labels), bool)
        is_late = last.lacks(block.encoded[0], block.labels, block.moments) if last else False
        return ((block.moments > until) | is_late) & (block.moments >= earliest)

    def _warnings(self, is_new: Mask, moments: Moments) -> list[str]:
        """Raises unless the log goes on."""
        upkeep = self.encoder.upkeep
        assert upkeep.clock is not None
        found, is_later = stray_warnings(upkeep.clock, moments), moments > self._learnt_until
        if old := np.count_nonzero(~is_new & ~is_later):
            found.append(
                f"The model has already learnt the log up to {upkeep.spelt_end()}, so it is not "
                f"trained on {old:,} of the rows up to then."
            )
        if blind := np.count_nonzero(~is_new & is_later):
            found.append(
                f"The model is not trained on {blind:,} of the rows, since its counts hold only "
                f"from {upkeep.clock.spelt(self._earliest)} on. To learn the rows before then, "
                "give the log from its start with `--log`."
            )
        if not (is_new & is_later & (moments <= usual_end(moments))).any():
            raise DataError(
                found[-1]
                if blind
                else f"The model has already learnt the log up to {upkeep.spelt_end()}, and "
                f"{name_of(self.input)} has no later row. Give the rows since then."
            )
        return found

    def _count_values(
        self, earliest: float
    ) -> tuple[dict[str, WatchedField], Mask, Moments | None]:
        """Also returns which rows are new, and all rows' moments."""
        own = self.encoder.encoders
        watched = {each.recipe.name: WatchedField.of(each) for each in own if can_grow(each)}
        encoders = [watched.get(each.recipe.name, each) for each in own]
        labelled = self._labelled(replace(self.encoder, encoders=encoders, past=None))
        sample, classes, masks, moments = RowSample(), np.zeros(2), [np.zeros(0, bool)], []
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # of the new values
            for block in labelled:
                masks.append(is_new := self._are_new(block, earliest))
                for field in watched.values():
                    field.count(is_new)
                weights = is_new * (1.0 if block.weights is None else block.weights)
                sample.add(*block.encoded, block.labels, weights)
                classes += np.bincount(block.labels, weights, 2)
                moments += [] if block.moments is None else [block.moments]
        name, is_new = name_of(self.input), np.concatenate(masks)
        if not classes.all() and (is_new.any() or not moments):
            raise DataError(
                f"The {is_new.sum():,} new rows of {name} must hold both classes, and don't."
            )
        if self.learnt and sample.share_repeated_from(self.learnt) > MOST_REPEATED:
            raise DataError(
                f"The model has already learnt rows of {name}: far more of them equal a row that "
                "it was trained on, label and all, than chance explains. Give only the new rows, "
                "or refit on all rows without `--warm`."
            )
        return watched, is_new, np.concatenate(moments) if moments else None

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

    def _split(self, labelled: LabelledRows, are_new: Mask, encoder: Encoder) -> Split:
        parts: dict[str, list[NDArray[Any]]] = {}
        start, dtype = 0, id_type(max(field.size for field in encoder.fields))
        changed = DataError(f"{name_of(self.input)} changed while it was being read. Try again.")
        for block in labelled:
            ids, values = block.encoded
            if len(is_new := are_new[start : (start := start + len(ids))]) < len(ids):
                raise changed
            arrays = {"ids": ids.astype(dtype), "values": values} | vars(block)
            for name, array in arrays.items():
                if isinstance(array, np.ndarray):
                    parts.setdefault(name, []).append(array[is_new])
        if start < len(are_new):
            raise changed
        whole = {name: np.concatenate(each) for name, each in parts.items()}
        # The model's logits stay on the scale of training's share of the negatives.
        labels, rate = whole["labels"], self.encoder.target.negative_rate
        weights = whole.get("weights", 1.0) * np.where(labels, 1.0, rate)
        return Split(
            whole["ids"],
            whole["values"],
            labels,
            None,
            None if np.allclose(weights, 1) else weights.astype(np.float32),
            rate,
            requests=_codes(whole.get("requests")),
        )


def _codes(hashes: NDArray[np.uint64] | None) -> NDArray[np.int32] | None:
    """Each row without an id stands alone."""
    if hashes is None:
        return None
    own = np.where(hashes == 0, np.arange(len(hashes), dtype=np.uint64), hashes)
    return np.unique(own, return_inverse=True)[1].astype(np.int32)
