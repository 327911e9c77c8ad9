"""Watches the unknown values in rows to score: new ones are counted, and misread ones refused."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.encoding.fields import FieldEncoder
from data.encoding.rules import Categories
from data.errors import DataError, DataWarning, quoted
from data.reading.cells import ITEM_MARK, as_dictionary, as_text, to_numpy
from data.shaping.spelling import is_known_uuid

_SAMPLE_ROWS = 500
_COMMONEST = 1_000  # of a vocabulary's tokens, enough to see what kind of values it holds
_ENOUGH_TO_COMPARE = 100
_MOST_IN_A_FIXED_SET = 30
_NUMBER = re.compile(r"[-+.\d]+")
_WORD = re.compile(r"\D+")
_NO_VALUE = re.compile(r"unk.*|miss.*|other.*|no(ne|t\b.*)|null|n/?an?|undef.*", re.IGNORECASE)
_DAY_OR_MONTH = re.compile(
    r"(mon|tue(s)?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|(jan|febr?)(uary)?|mar(ch)?|apr(il)?"
    r"|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Suspect:
    """A field of categories that is mostly unknown in one block of rows."""

    encoder: FieldEncoder
    unknown: list[str]  # some of its distinct unknown tokens
    share: float
    count: int


class UnknownTally:
    def __init__(self, encoders: Sequence[FieldEncoder]) -> None:
        self._encoders = encoders
        self._unknown, self._values = Counter[str](), Counter[str]()
        self._examples: dict[str, pa.Array] = {}

    def add(
        self, origin: str, ids: Sequence[NDArray[np.int64]], columns: Sequence[pa.Array]
    ) -> None:
        """Counts one block, given as each field's ids and raw values. Raises if it is misread."""
        suspects = []
        for encoder, own, values in zip(self._encoders, ids, columns, strict=True):
            recipe, unknown = encoder.recipe, own.size - int(np.count_nonzero(own))
            count = own.size - (int((own == encoder.field.size).sum()) if encoder.slots > 1 else 0)
            self._unknown[recipe.name] += unknown
            self._values[recipe.name] += count
            if unknown and recipe.name not in self._examples:
                self._examples[recipe.name] = values.slice(int(own.argmin()) // encoder.slots, 1)
            is_high = unknown and _is_high(unknown / count, encoder.unknown_share or 0.0)
            is_checked = is_high and recipe.rule.keeps_text and recipe.lookup is None
            is_checked = is_checked and values.null_count < len(values)
            if is_checked and (tokens := _unknown_tokens(encoder, values, own)):
                suspects.append(_Suspect(encoder, tokens, unknown / count, count))
        for suspect in suspects:
            if cause := self._misreading(suspect, suspects):
                raise DataError(
                    f"{origin}, column {suspect.encoder.recipe.column!r}: {suspect.share:.0%} of "
                    f"the values are unknown to the model, and {cause}. If they really are new "
                    "values, leave their cells empty."
                )

    def _misreading(self, suspect: _Suspect, suspects: list[_Suspect]) -> str | None:
        doubted = {each.encoder.recipe.name for each in suspects}
        for other in self._encoders:
            if _holds_values_of(other, suspect, other.recipe.name in doubted):
                example = next(token for token in suspect.unknown if token in other.by_token)
                return (
                    f"{quoted(example)} is a value of {other.recipe.column!r}. The columns seem "
                    "shifted or swapped: put each under its own name"
                )
        if _is_respelt(suspect) or _is_another_coding(suspect):
            return (
                f"they seem spelt differently: {quoted(suspect.unknown[0])}, where training had "
                f"{_known_examples(suspect.encoder)}. Spell them as in training"
            )
        return None

    def shares(self) -> Iterator[tuple[str, float, float | None]]:
        """Yields each field's name, its share of unknown values, and validation's share."""
        for encoder in self._encoders:
            name = encoder.recipe.name
            yield name, self._unknown[name] / max(1, self._values[name]), encoder.unknown_share

    def warn(self) -> None:
        """Names the fields that have far more new or missing values than validation had."""
        for encoder, (name, share, usual) in zip(self._encoders, self.shares(), strict=True):
            count = self._values[name]
            # An encoder of format 1 stores no share, so it warns only if most values are unknown.
            if _far_above(share, count, 0.6 if usual is None and count > 20 else usual or 0.0):
                here = as_text(self._examples[name])[0].as_py().replace(ITEM_MARK, "|")
                warnings.warn(
                    f"Field {name!r} is unknown or missing in {share:.0%} of the values to score"
                    + ("" if usual is None else f", and in {usual:.0%} of validation's")
                    + f". These rows have {quoted(here)}, where training had "
                    f"{_known_examples(encoder)}. They are scored as new values.",
                    DataWarning,
                    stacklevel=2,
                )


def _unknown_tokens(encoder: FieldEncoder, values: pa.Array, ids: NDArray[np.int64]) -> list[str]:
    values = values.take(np.flatnonzero((ids == 0).any(axis=1))[:_SAMPLE_ROWS])
    if isinstance(rule := encoder.recipe.rule, Categories):
        tokens = rule.tokens(values).flatten()
    else:
        tokens = rule.tokens(as_dictionary(values).dictionary)
    return [each for each in to_numpy(tokens.unique()) if each and each not in encoder.by_token]


def _known_examples(encoder: FieldEncoder) -> str:
    return ", ".join(map(quoted, encoder.vocabulary[:2])) or "no value"


def _holds_values_of(other: FieldEncoder, suspect: _Suspect, is_doubted_too: bool) -> bool:
    own, unknown = suspect.encoder, suspect.unknown
    if other is own or not other.recipe.rule.keeps_text:
        return False
    found = [token for token in unknown if token in other.by_token]
    # A new number, or a word such as "other", may belong to another field by chance.
    is_telling = is_doubted_too or sum(not _NUMBER.fullmatch(token) for token in found) >= 3
    if 2 * len(found) <= len(unknown) or not is_telling:
        return False
    return not (_shares_values(own, other) or _shares_values(other, own))  # as item and last_item


def _shares_values(encoder: FieldEncoder, other: FieldEncoder) -> bool:
    tokens = encoder.vocabulary[:_COMMONEST]
    return 2 * sum(token in other.by_token for token in tokens) > len(tokens)


def _is_respelt(suspect: _Suspect) -> bool:
    """Whether the values are known ones with other punctuation, case or prefix."""
    encoder, unknown = suspect.encoder, suspect.unknown[:_ENOUGH_TO_COMPARE]
    if encoder.numbering.is_changed_in(unknown) or is_known_uuid(unknown[0], encoder.by_token):
        return True
    found = sum(map(encoder.lookalikes.resembles, unknown)) if len(unknown) > 1 else 0
    return found > 1 and 2 * found > len(unknown)


def _is_another_coding(suspect: _Suspect) -> bool:
    """Whether a small, fixed set such as Mon to Sun has been replaced, as by Monday or by 0."""
    vocabulary, unknown = suspect.encoder.vocabulary, suspect.unknown
    if len(vocabulary) > _MOST_IN_A_FIXED_SET or not vocabulary:
        return False
    styles = {_style(vocabulary), _style(unknown)}
    differs = len(styles) == 2 and None not in styles
    # Even one value shows these two, as in one day's file or in a request for one user.
    has_names = [all(map(_DAY_OR_MONTH.fullmatch, each)) for each in (vocabulary, unknown)]
    if any(has_names) and "numbers" in styles:
        return True
    if (all(has_names) or styles == {"abbreviations", "words"}) and all(
        _is_longer_or_shorter(token, vocabulary) for token in unknown
    ):
        return True
    is_replaced = 2 <= len(unknown) <= len(vocabulary) and suspect.share > 0.9
    is_fixed = suspect.encoder.unknown_share == 0
    return differs and is_fixed and is_replaced and _far_above(suspect.share, suspect.count, 0.0)


def _is_longer_or_shorter(token: str, vocabulary: list[str]) -> bool:
    """Whether it spells out a known word or cuts one short, as Female does F."""
    pairs = (sorted((token.lower(), known.lower())) for known in vocabulary)
    return not _NO_VALUE.fullmatch(token) and any(b.startswith(a) and a != b for a, b in pairs)


def _style(tokens: list[str]) -> str | None:
    """Tokens of letters with digits, as most ids are, have no style that new ones must share."""
    if all(map(_NUMBER.fullmatch, tokens)):
        return "numbers"
    if all(map(_WORD.fullmatch, tokens)):
        return "abbreviations" if max(map(len, tokens)) <= 3 else "words"
    return None


def _is_high(share: float, usual: float) -> bool:
    return usual < 1 and share >= min(2 * usual + 0.2, (1 + usual) / 2)


def _far_above(share: float, count: int, usual: float) -> bool:
    """Whether a share is far above the usual one, and by Chernoff's bound not by chance."""
    if not _is_high(share, usual):
        return False
    chance = max(usual, 0.02)
    divergence = share * math.log(share / chance)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance))
    return count * divergence > math.log(1000)
