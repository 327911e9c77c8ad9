"""Turns the values of key columns into numbers, and finds a key's latest entry at a given time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.guessing.notation import date_readings
from data.guessing.times import all_match
from data.hashing import Hashes, hashes_of_texts
from data.reading.cells import as_dictionary, booleans_as_digits, clean, is_missing, to_numpy
from data.reading.dates import DATE_SHAPE, try_dates
from data.shaping.spelling import holds_whole_numbers, plain_spelling, spelling_matters

# A key and a time in one number. NumPy sorts and searches complex numbers by their real part first,
# and a float holds both 53 bits of a hash and a time in microseconds exactly.
Stamps = NDArray[np.complex128]
MISSING = np.uint64(0)


@dataclass(frozen=True)
class KeyColumn:
    """Hashes a column's values so that 7 equals 007, unless its own values tell them apart."""

    name: str
    exact_spelling: bool = True
    whole_numbers: bool = False
    date_format: str | None = None
    is_flag: bool = False

    @classmethod
    def of(cls, name: str, distinct: pa.Array, date_format: str | None = None) -> Self:
        some = distinct[:100].to_pylist()
        if all_match(distinct, DATE_SHAPE) and (found := date_readings(distinct, date_format)):
            return cls(name, date_format=next(iter(found)))
        exact, words = spelling_matters(distinct, some), {each.lower() for each in some}
        is_flag = len(distinct) <= 3 and (words >= {"yes", "no"} or words >= {"y", "n"})
        return cls(name, exact, holds_whole_numbers(some), is_flag=is_flag)

    @classmethod
    def for_ids(cls, name: str) -> Self:
        """For ids that are all new in later rows, so that training shows nothing of them."""
        return cls(name, exact_spelling=False, whole_numbers=True)

    def hashes(self, cells: pa.Array) -> Hashes:
        encoded = as_dictionary(cells)
        return self.hashes_of_clean(clean(encoded.dictionary)).take(to_numpy(encoded.indices))

    def hashes_of_clean(self, values: pa.Array) -> Hashes:
        """Saved models hold these hashes, so the function must never change."""
        missing = is_missing(values)
        if self.date_format:
            dates = try_dates(values, self.date_format).astype("datetime64[us]")
            values = pc.if_else(
                np.isnat(dates), values, pa.array(dates.view("i8")).cast(values.type)
            )
        elif not self.exact_spelling:
            values = booleans_as_digits(plain_spelling(values, self.whole_numbers))
        for words, digit in (("y|yes", "1"), ("n|no", "0")) if self.is_flag else ():
            values = pc.replace_substring_regex(values, f"^({words})$", digit)
        return np.where(missing, MISSING, hashes_of_texts(to_numpy(values)))


def stamps_of(keys: Hashes, moments: NDArray[Any] | float) -> Stamps:
    stamps = np.empty(len(keys), np.complex128)
    stamps.real, stamps.imag = (keys >> np.uint64(11)).view(np.int64), moments
    return stamps


def latest(entries: Stamps, wanted: Stamps) -> NDArray[np.intp]:
    """Finds each wanted key's last entry up to the wanted time, or -1. The entries are sorted."""
    if not len(entries):
        return np.full(len(wanted), -1)
    found = np.searchsorted(entries, wanted, side="right") - 1
    return np.where(entries.real[found] == wanted.real, found, -1)


def are_first(stamps: Stamps) -> NDArray[np.bool_]:
    """Marks each key's first entry among sorted stamps."""
    return np.concatenate([[True], stamps.real[1:] != stamps.real[:-1]])[: len(stamps)]
