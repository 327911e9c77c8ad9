"""Every cell as text, in one spelling, so that a category is the same however it was saved."""

import string
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError

TEXT = pa.large_string()
# Joins the items of a list cell; a control character, so that it is in no item.
ITEM_MARK = "\x1f"
EXACT_FLOATS_END = 2.0**53
_HARMLESS = (string.ascii_letters + string.digits + "-_|/:+").encode()
_TYPESET = {"\u00a0": " ", "\u202f": " ", "−": "-", "’": "'"}
_BOOLEANS = pa.array(["True", "TRUE", "False", "FALSE"], TEXT)


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def characters(values: pa.Array) -> bytes:
    """All the bytes behind a text array: one scan of them can spare a pass over every cell."""
    buffer = values.buffers()[2]
    return b"" if buffer is None else bytes(buffer.to_pybytes())


def matches(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def to_numpy(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def as_text(values: pa.Array) -> pa.Array:
    """Values of any type as a CSV file would hold them; a missing one is empty."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        values = _floats_as_text(values)
    elif isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = to_numpy(pc.list_value_length(values).fill_null(0))
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        lists = pa.LargeListArray.from_arrays(offsets, as_text(values.flatten()))
        values = pc.binary_join(lists, pa.scalar(ITEM_MARK, TEXT))
    elif values.type != TEXT:
        try:
            values = values.cast(TEXT)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise CellError(
                0, f"its type, {values.type}, is no text, number, date or list. Convert or drop it"
            ) from None
    return values.fill_null("") if values.null_count else values


def _floats_as_text(values: pa.Array) -> pa.Array:
    numbers = to_numpy(values).astype(np.float64)
    # Arrow would write the id 10000000000.0 as 1e+10.
    whole = (np.abs(numbers) < EXACT_FLOATS_END) & (numbers == np.trunc(numbers))
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers))
    if (whole | np.isnan(numbers)).all():
        return integers.cast(TEXT)
    return pc.if_else(whole | np.isnan(numbers), integers.cast(TEXT), values.cast(TEXT))


def clean(values: pa.Array) -> pa.Array:
    """Text without the marks of how it was saved: spaces round it, 260.0 for 260, True for true."""
    values = as_text(values)
    content = characters(values)
    if unusual := content.translate(None, _HARMLESS):
        values = pc.utf8_trim_whitespace(values)
        for typeset, typed in _TYPESET.items():
            if typeset.encode() in unusual:
                values = pc.replace_substring(values, typeset, typed)
        if b'"' in unusual:  # a parser keeps the quotes that follow a space
            values = pc.replace_substring_regex(values, r'^"\s*([^"]*?)\s*"$', r"\1")
        if b"." in unusual and pc.any(pc.ends_with(values, "0")).as_py():
            values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
        if not unusual.isascii():
            composed = [unicodedata.normalize("NFC", text) for text in to_numpy(values)]
            values = pa.array(composed, TEXT)
    if b"T" in content or b"F" in content:
        values = pc.if_else(pc.is_in(values, _BOOLEANS), pc.ascii_lower(values), values)
    return values
