"""What the options of the `data:` block are made of: names, durations and a file's notation."""

import io
import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

_DURATION = re.compile(r"(\d+(?:\.\d+)?) *(s|sec|m|min|h|d) *")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _position_as_name(value: object) -> object:
    return str(value) if type(value) is int else value


def known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise ValueError("must be a text encoding such as utf-8, cp1252 or utf-16") from None
    return name


def _one_separator(text: str) -> str:
    if text != "::" and (len(text) != 1 or not text.isascii() or text in '"\r\n\0'):
        raise ValueError('must be one ASCII character (a tab is "\\t", in double quotes) or "::"')
    return text


def seconds_in(duration: str) -> float:
    if not re.fullmatch(f"(?:{_DURATION.pattern})+", duration.lower()):
        raise ValueError("must be a time such as 90s, 45m, 1h30m or 2d")
    parts = _DURATION.findall(duration.lower())
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in parts)


def _a_duration(value: object) -> str:
    text = "0s" if value == 0 else str(value)
    seconds_in(text)
    return text


def as_list(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


ColumnName = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_position_as_name, json_schema_input_type=str | int),
]
Key = ColumnName | Annotated[list[ColumnName], Field(min_length=1, max_length=4)]
Duration = Annotated[str, BeforeValidator(_a_duration)]


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, serialize_by_alias=True
    )


class ReadingOptions(Options):
    """How a file is read, where the file itself can't tell."""

    format: Literal["csv", "parquet", "jsonl", "libfm"] | None = Field(
        default=None,
        description="By default the suffix tells, or the first line. `csv` covers any separator, "
        "and `libfm` also covers libsvm and libffm.",
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] = Field(
        default="utf-8", description="The text encoding, such as cp1252 or utf-16."
    )
    separator: Annotated[str, AfterValidator(_one_separator)] | None = Field(
        default=None, description="Between columns. Comma, semicolon, tab and `|` are found."
    )
    quotes: bool = Field(default=True, description="False reads quotation marks as plain text.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark, where 1,234 could be read in two ways."
    )
