"""Recognises a category that rows to score spell differently from training, as 7 for 007."""

import re
import string
from collections import Counter
from collections.abc import Container
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.reading.cells import TEXT, as_text, bytes_of, matches, to_numpy

_PLAIN = (string.ascii_lowercase + string.digits).encode()
# The exponent needs a sign, since a hexadecimal id such as 12e45 is no number.
_FRACTION = r"[+-]?(\d{0,15}\.\d+|\d{1,15}\.|\d(\.\d+)?e[+-]\d\d?)|\+\d{1,15}"
_PUNCTUATION = re.compile(r"(?!^-)[\W_]")  # a minus sign is part of its number
_PREFIX = re.compile(r"^\D+(?=\d+$)")
_NUMBERED = re.compile(r"([^\W\d_]\D*|['#]?)([0-9]+)(?:\.0+)?")
_SAYS_NEW = re.compile(r"new|guest|anon|unk|unseen|cold|fresh|visitor|test|te?mp", re.IGNORECASE)
_UUID = re.compile(r"(-?[0-9a-fA-F]){32}")
_MOST_LOOKALIKES = 100_000
# What databases and pandas write for no value. NA is left out, since it is also a region.
NULLS = ("NULL", "null", "\\N", "NaN", "nan", "None", "<NA>")
_FLAGS = (("true", "false"), ("1", "0"), ("yes", "no"), ("y", "n"))


def holds_whole_numbers(vocabulary: list[str]) -> bool:
    """Whether leading zeros are mere padding, which in hexadecimal ids they are not."""
    commonest = vocabulary[:100]
    return 4 * sum(map(str.isdigit, commonest)) >= len(commonest)


def plain_spelling(tokens: pa.Array, whole_numbers: bool) -> pa.Array:
    """Returns lower case, a space for `_` and `-`, and each number in its shortest form."""
    unusual = bytes_of(tokens).translate(None, _PLAIN)
    if unusual.translate(None, b" _-"):
        tokens = pc.ascii_lower(tokens) if unusual.isascii() else pc.utf8_lower(tokens)
    if whole_numbers and pc.any(zeros := pc.starts_with(tokens, "0")).as_py():
        padded = pc.and_(zeros, pc.ascii_is_decimal(tokens))
        digits = pc.ascii_lpad(pc.ascii_ltrim(tokens.filter(padded), "0"), 1, "0")
        tokens = pc.replace_with_mask(tokens, padded, digits)
    has_fractions = b"." in unusual or b"+" in unusual or b"E-" in unusual
    if has_fractions and (fractions := matches(tokens, _FRACTION)).any():
        tokens = pc.replace_with_mask(tokens, fractions, _shortest(tokens.filter(fractions)))
    for mark in "_-":
        if mark.encode() in unusual:
            tokens = pc.replace_substring(tokens, mark, " ")
    return tokens


def _shortest(numbers: pa.Array) -> pa.Array:
    """Writes 1.5 for 1.50, and 0.99 for the float32 that a double shows as 0.9900000095367432."""
    doubles = pc.ascii_ltrim(numbers, "+").cast(pa.float64())
    singles = doubles.cast(pa.float32(), safe=False)
    return pc.if_else(pc.equal(singles, doubles), as_text(singles), as_text(doubles))


def spelling_matters(tokens: pa.Array, vocabulary: list[str]) -> bool:
    """Whether two of these distinct tokens differ in their spelling alone, as Sale and sale do."""
    plain = plain_spelling(tokens, holds_whole_numbers(vocabulary))
    if plain is tokens:
        return False
    changed = to_numpy(pc.not_equal(plain, tokens))
    respelt = plain.filter(changed).unique()
    if len(respelt) < changed.sum():
        return True
    others = tokens.filter(~changed)
    return bool(pc.any(pc.is_in(others, respelt)).as_py()) if others else False


class Respellings:
    """Finds the ids of tokens that differ from a vocabulary's in their spelling alone."""

    def __init__(self, vocabulary: list[str], ids: dict[str, int]) -> None:
        self._ids, self._whole_numbers = ids, holds_whole_numbers(vocabulary)
        tokens = pa.array(vocabulary, TEXT)
        plain = plain_spelling(tokens, self._whole_numbers)
        changed = np.flatnonzero(to_numpy(pc.not_equal(plain, tokens)))
        pairs = zip(to_numpy(plain.take(changed)), (changed + 1).tolist(), strict=True)
        self._by_plain: dict[str, int] = dict(pairs)
        few = plain.to_pylist() if len(plain) <= 3 else []  # a flag may have a third value
        for true, false in _FLAGS:
            if true in few and false in few:
                both = few.index(true) + 1, few.index(false) + 1
                for words in _FLAGS:
                    self._by_plain.update(zip(words, both, strict=True))

    def complete(self, keys: pa.Array, ids: NDArray[np.int64]) -> None:
        """Fills in those `ids` that are 0, where their keys are respelt tokens."""
        if pa.types.is_integer(keys.type) and not self._by_plain:
            return
        tokens = as_text(keys)
        plain = plain_spelling(tokens, self._whole_numbers)
        if plain is not tokens or self._by_plain:
            unknown = np.flatnonzero(ids == 0)
            ids[unknown] = list(map(self._id, to_numpy(tokens)[unknown], to_numpy(plain)[unknown]))

    def _id(self, token: str, plain: str) -> int:
        if token.endswith(".10") and f"{token[:-2]}9" in self._ids:  # the version after 2.9
            return 0
        return self._by_plain.get(plain) or self._ids.get(plain, 0)


class Lookalikes:
    """Tells whether a token resembles a known one, though too loosely to be read as that one."""

    def __init__(self, vocabulary: list[str]) -> None:
        self._whole = {token.casefold() for token in vocabulary[:_MOST_LOOKALIKES]}
        self._bare = {_PUNCTUATION.sub("", token) for token in self._whole}
        self._bare |= {_PREFIX.sub("", token) for token in self._whole}  # 12 for u12

    def resembles(self, token: str) -> bool:
        # Only one side may lose its marks, since 1_23 and 12_3 are two ids.
        token = token.casefold()
        return (
            token in self._whole
            or token in self._bare
            or _PUNCTUATION.sub("", token) in self._whole
        )


class Numbering:
    """The one prefix, if any, that a field's ids have before their numbers, as u in u12."""

    def __init__(self, vocabulary: list[str], known: Container[str]) -> None:
        sample = vocabulary[:: len(vocabulary) // 500 + 1]
        found = [match for token in sample if (match := _NUMBERED.fullmatch(token))]
        self._known, self._prefixes = known, Counter(match[1] for match in found)
        self._widths = {0} | {len(match[2]) for match in found if match[2].startswith("0")}
        # Among several prefixes, as in a1 and b1, each tells ids apart, and c1 is a new one.
        usual = (each for each, count in self._prefixes.items() if count >= 0.9 * len(sample))
        self._prefix = next(usual, None)

    def is_changed_in(self, tokens: list[str]) -> bool:
        """Whether these unknown tokens are known numbers behind another prefix, or behind none."""
        if (usual := self._prefix) is None:
            return False
        akin = others = 0
        for match in filter(None, map(_NUMBERED.fullmatch, tokens)):
            prefix, number = match[1], match[2].lstrip("0") or "0"
            if prefix == usual == "" or (prefix != usual and self._prefixes[prefix] > 1):
                continue
            if any(usual + number.zfill(width) in self._known for width in self._widths):
                if prefix != usual and _SAYS_NEW.search(prefix):
                    continue
                short, long = sorted(_PUNCTUATION.sub("", p).lower() for p in (prefix, usual))
                akin += long.startswith(short)  # as u and user_ are
                others += 1
        return 4 * akin >= len(tokens) or (others >= 10 and 2 * others > len(tokens))


def is_known_uuid(token: str, known: Container[str]) -> bool:
    """Whether it is a known one with its dashes added or removed."""
    if not _UUID.fullmatch(token):
        return False
    return any(
        form in known or form.upper() in known for form in (UUID(token).hex, str(UUID(token)))
    )


def null_spelling(values: pa.Array) -> str:
    """Returns the one word that a column has in place of empty cells, if it has one."""
    short = values.filter(pc.less(pc.binary_length(values), 5))
    found = short.filter(pc.is_in(short, pa.array(["", *NULLS], TEXT))).unique()
    return str(found[0].as_py()) if len(found) == 1 else ""
