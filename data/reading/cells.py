"""Converts cells to text, lists or numbers, however they were spelled."""

import ast
import re
import string
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.errors import CellError, flag, quoted
from data.reading.sql import query

TEXT = pa.large_string()
ITEM_MARK = "\x1f"  # joins the items of a list; no item holds this control character
_HARMLESS = (string.ascii_letters + string.digits + "-_|/:+").encode()
_TYPESET = {"\u00a0": " ", "\u202f": " ", "−": "-", "’": "'"}
_EMPTY = pa.scalar("", TEXT)
_BOOLEANS = pa.array(["True", "TRUE", "False", "FALSE"], TEXT)
# These mean "missing" among numbers and dates. Among other text they are categories.
_MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"], TEXT)

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A list as Python, NumPy, JSON, Spark or PostgreSQL prints it.
BRACKETED = (
    rf"\[({_QUOTED}|[^\[\]])*\]|\{{({_QUOTED}|[^{{}}:])*\}}"
    rf"|\((({_QUOTED}|\d+), ?)+({_QUOTED}|\d+)?\)"
)

PLAIN_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_SPACES = " \u00a0\u202f'"
# Numbers with thousands marks, by their decimal mark. 1,234 and 1.234 match both patterns.
WRITTEN_NUMBER = {
    ".": rf"[+−-]?(\d+|[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+)(\.\d+)?([eE][+-]?\d+)?",
    ",": rf"[+−-]?(\d+|[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+)(,\d+)?([eE][+-]?\d+)?",
}
UNCLEAR_COMMA = r"[+-]?[1-9]\d{0,2},\d{3}"
ASK_FOR_DECIMAL_MARK = (
    f"can be read in two ways. Give the decimal mark: {flag('decimal', ',')} or "
    f"{flag('decimal', '.')}"
)


def is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def holds_any(values: pa.Array, characters: bytes) -> bool:
    """Scans all the bytes of a text array at once, which can spare a pass over every cell."""
    content = bytes_of(values) if is_text(values) else b""
    return any(character in content for character in characters)


def bytes_of(values: pa.Array) -> bytes:
    return bytes(values.buffers()[2] or b"")


def matches(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def is_missing(values: pa.Array) -> NDArray[np.bool_]:
    return to_numpy(pc.is_in(pc.ascii_lower(values), _MISSING))


def to_numpy(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def as_text(values: pa.Array) -> pa.Array:
    """Spells values of any type as a CSV file would. A missing value becomes empty."""
    kind = values.type
    if values.null_count == len(values):
        return pa.repeat(_EMPTY, len(values))
    if is_text(values):
        values = values if kind == TEXT else values.cast(TEXT)
    elif pa.types.is_dictionary(kind):
        values = as_text(values.dictionary_decode())
    elif pa.types.is_timestamp(kind):  # writing one is slow, and a request's rows share theirs
        encoded = values.dictionary_encode()
        values = encoded.dictionary.cast(TEXT).take(encoded.indices)
    elif pa.types.is_floating(kind):  # Arrow would write the id 10000000000.0 as 1e+10
        numbers = to_numpy(values).astype(np.float64)
        whole = (np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers))
        texts = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(TEXT)
        fractional = ~whole & ~np.isnan(numbers)
        values = pc.if_else(fractional, values.cast(TEXT), texts) if fractional.any() else texts
    elif pa.types.is_decimal(kind):  # Arrow would write a zero as 0E-9
        texts = values.cast(TEXT).dictionary_encode()
        fixed = [f"{Decimal(t):f}" if "E" in t else t for t in to_numpy(texts.dictionary)]
        values = pa.array(fixed, TEXT).take(texts.indices)
    elif pa.types.is_struct(kind):  # such as an entry of a map
        values = pc.binary_join_element_wise(*map(as_text, values.flatten()), pa.scalar("=", TEXT))
    elif pa.types.is_nested(kind):
        if pa.types.is_map(kind):
            values = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        offsets = np.cumsum(np.append(0, to_numpy(pc.list_value_length(values).fill_null(0))))
        lists = pa.LargeListArray.from_arrays(offsets, as_text(values.flatten()))
        values = pc.binary_join(lists, pa.scalar(ITEM_MARK, TEXT))
    elif isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):  # UUIDs and raw ids
        values = pa.array(map(_object_as_text, values.to_pylist()), TEXT)
    else:
        values = values.cast(TEXT)
    return values.fill_null("") if values.null_count else values


def as_dictionary(values: pa.Array) -> pa.DictionaryArray:
    """Finds the distinct values, so that a request's one user is converted once, not per row."""
    is_exact = pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type)
    return (values if is_exact and not values.null_count else as_text(values)).dictionary_encode()


def _object_as_text(value: object) -> str:
    if not isinstance(value, bytes):
        return "" if value is None else str(value)
    try:
        return value.decode()
    except UnicodeError:
        return value.hex()


def clean(values: pa.Array) -> pa.Array:
    """Gives each value one spelling: no spaces around it, 260 for 260.0, and true for True."""
    values = as_text(values)
    content = bytes_of(values)
    if unusual := content.translate(None, _HARMLESS):
        values = pc.utf8_trim_whitespace(values)
        for typeset, typed in _TYPESET.items():
            if typeset.encode() in unusual:
                values = pc.replace_substring(values, typeset, typed)
        if b'"' in unusual:  # a parser keeps the quotes that follow spaces
            values = pc.replace_substring_regex(values, r'^"\s*([^"]*?)\s*"$', r"\1")
        if b"." in unusual and pc.any(pc.ends_with(values, "0")).as_py():
            values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
        if not unusual.isascii():
            values = pa.array([unicodedata.normalize("NFC", t) for t in to_numpy(values)], TEXT)
    if b"T" in content or b"F" in content:
        values = pc.if_else(pc.is_in(values, _BOOLEANS), pc.ascii_lower(values), values)
    return values


def split_items(values: pa.Array, separator: str, brackets: bool) -> pa.Array:
    """Splits each cell into a list. With `brackets`, a cell such as ['a', 'b'] gives its items."""
    values = as_text(values)
    cells = pc.replace_substring(values, separator, ITEM_MARK)
    if brackets and holds_any(values, b"[{("):
        values = pc.utf8_trim_whitespace(values)
        printed = matches(values, BRACKETED)
        insides = (cell[1:-1] for cell in to_numpy(values.filter(printed)))
        items = [ITEM_MARK.join(_items(inside, separator)) for inside in insides]
        cells = pc.replace_with_mask(cells, printed, pa.array(items, TEXT))
    return pc.split_pattern(cells, ITEM_MARK)


def _items(text: str, separator: str) -> Iterable[str]:
    text = re.sub(r"np\.\w+\((.*?)\)", r"\1", text)
    if re.fullmatch(r"[\d\s.e+-]*", text):  # NumPy prints no commas
        return [number.removesuffix(".") for number in text.split()]
    if separator in text and not re.search("[,'\"]", text):  # as in [a|b]
        return text.split(separator)
    items = re.findall(rf"{_QUOTED}|[^,\s][^,]*", text)
    return [_unquoted(item) for item in items if item not in ("None", "nan", "null", "NULL")]


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(ValueError, SyntaxError):  # UTF-16 joins the surrogate pairs of JSON
            return str(ast.literal_eval(item)).encode("utf-16", "surrogatepass").decode("utf-16")
    return item[1:-1] if item[0] == item[-1] in "'\"" else item


def with_decimal_point(values: pa.Array, mark: str | None) -> pa.Array:
    """Respells the cells that are numbers with this decimal mark as plain numbers."""
    if mark is None or not holds_any(values, b"," if mark == "." else b",."):
        return values
    trimmed = pc.utf8_trim_whitespace(values)
    digits = pc.replace_substring_regex(trimmed, f"[{',.'.replace(mark, '')}{_SPACES}]", "")
    respelled = pc.replace_substring(digits, mark, ".")
    return pc.if_else(matches(trimmed, WRITTEN_NUMBER[mark]), respelled, values)


def try_numbers(values: pa.Array) -> NDArray[np.float64]:
    """Converts clean text to numbers. What is no number, or could be two, becomes NaN."""
    with suppress(pa.ArrowInvalid):  # a query takes longer than casting a prediction's few rows
        if not bytes_of(values).translate(None, b"0123456789.-"):
            return to_numpy(pc.if_else(pc.equal(values, ""), None, values).cast(pa.float64()))
    if not matches(values, r"[+−-]?[\d.].*").any():  # words, the commonest other case
        return np.full(len(values), np.nan)
    sql = """SELECT CASE
        WHEN regexp_full_match(v, $plain) THEN v
        WHEN regexp_full_match(v, $unclear) THEN NULL
        WHEN regexp_full_match(v, $point) THEN translate(v, ',' || $spaces, '')
        WHEN regexp_full_match(v, $comma) THEN translate(v, ',.' || $spaces, '.')
    END::DOUBLE FROM cells"""
    patterns = {"plain": PLAIN_NUMBER, "point": WRITTEN_NUMBER["."], "comma": WRITTEN_NUMBER[","]}
    unclear = UNCLEAR_COMMA + r"([eE][+-]?\d+)?"
    return to_numpy(query(sql, values, **patterns, unclear=unclear, spaces=_SPACES)[0])


def to_numbers(values: pa.Array) -> NDArray[np.float64]:
    """Converts values of any type to finite numbers, with NaN where missing, or raises."""
    # float32 is converted through text, so that its 0.1 equals the 0.1 of a CSV file.
    if pa.types.is_integer(values.type) or pa.types.is_float64(values.type):
        numbers = to_numpy(values).astype(np.float64)
        bad = np.isinf(numbers)
    else:
        values = booleans_as_digits(clean(values))
        numbers = try_numbers(values)
        bad = ~np.isfinite(numbers) & ~is_missing(values)
    if bad.any():
        cell = clean(values.slice(int(bad.argmax()), 1))[0].as_py()
        problem = "is no finite number. Correct or empty it, or make the column `categorical`"
        problem = ASK_FOR_DECIMAL_MARK if re.fullmatch(UNCLEAR_COMMA, cell) else problem
        raise CellError(int(bad.argmax()), f"{quoted(cell)} {problem}")
    return numbers


def booleans_as_digits(values: pa.Array) -> pa.Array:
    for word, digit in (("true", "1"), ("false", "0")) if holds_any(values, b"e") else ():
        values = pc.if_else(pc.equal(values, word), pa.scalar(digit, TEXT), values)
    return values


def require_exact_ids(numbers: NDArray[Any], single_precision: bool) -> None:
    """Refuses ids that were floats, if they are too large for a float to tell them apart."""
    if (rounded := np.abs(numbers) >= 2 ** (24 if single_precision else 53)).any():
        raise CellError(
            int(rounded.argmax()),
            "as a float, this id has lost digits. Read the column from its source as text "
            "(in pandas, `dtype=str`)",
        )
