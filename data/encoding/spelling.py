"""Recognises a category that rows to score spell differently from training, as 7 for 007."""

import re
import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data.reading.cells import TEXT, as_text, bytes_of, matches, to_numpy

_PLAIN = (string.ascii_lowercase + string.digits).encode()
# The exponent needs a sign, since a hexadecimal id such as 12e45 is no number.
_FRACTION = r"[+-]?(\d{0,15}\.\d+|\d{1,15}\.|\d(\.\d+)?e[+-]\d\d?)|\+\d{1,15}"
_PUNCTUATION = re.compile(r"(?!^-)[\W_]")  # a minus sign is part of its number
_PREFIX = re.compile(r"^\D+(?=\d+$)")
_MOST_LOOKALIKES = 100_000
# What databases and pandas write for no value. NA is left out, since it is also a region.
NULLS = ("NULL", "null", "\\N", "NaN", "nan", "None", "<NA>")
_FLAGS = (("true", "false"), ("1", "0"), ("yes", "no"))


def plain_spelling(tokens: pa.Array) -> pa.Array:
    """Returns lower case, a space for `_` and `-`, and each number in its shortest form."""
    unusual = bytes_of(tokens).translate(None, _PLAIN)
    if unusual.translate(None, b" _-"):
        tokens = pc.ascii_lower(tokens) if unusual.isascii() else pc.utf8_lower(tokens)
    if pc.any(padded := pc.and_(pc.starts_with(tokens, "0"), pc.ascii_is_decimal(tokens))).as_py():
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


def spelling_matters(tokens: pa.Array) -> bool:
    """Whether two of these distinct tokens differ in their spelling alone, as Sale and sale do."""
    plain = plain_spelling(tokens)
    if plain is tokens:
        return False
    changed = to_numpy(pc.not_equal(plain, tokens))
    respelt = plain.filter(changed).unique()
    if len(respelt) < changed.sum():
        return True
    others = tokens.filter(~changed)
    return bool(pc.any(pc.is_in(others, respelt)).as_py()) if others else False


def ids_by_plain_spelling(vocabulary: list[str]) -> dict[str, int] | None:
    """Returns the ids of the tokens that are not plain already, or None if two would merge."""
    tokens = pa.array(vocabulary, TEXT)
    if spelling_matters(tokens):
        return None
    plain = plain_spelling(tokens)
    changed = np.flatnonzero(to_numpy(pc.not_equal(plain, tokens)))
    ids = dict(zip(plain.take(changed).to_pylist(), (changed + 1).tolist(), strict=True))
    few = plain.to_pylist() if len(plain) <= 3 else []  # a flag may have a value for "unknown"
    for true, false in _FLAGS:
        if true in few and false in few:
            for words in _FLAGS:
                ids |= dict(zip(words, (few.index(true) + 1, few.index(false) + 1), strict=True))
    return ids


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


def null_spelling(values: pa.Array) -> str:
    """Returns the one word that a column has in place of empty cells, if it has one."""
    short = values.filter(pc.less(pc.binary_length(values), 5))
    found = short.filter(pc.is_in(short, pa.array(["", *NULLS], TEXT))).unique()
    return str(found[0].as_py()) if len(found) == 1 else ""
