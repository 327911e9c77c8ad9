"""Turns pydantic's errors into messages that name a key and the rule that it breaks."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from study.spec.document import Key

_UNQUOTED_TYPES = ("int_type", "float_type", "bool_type")


class Mistake(NamedTuple):
    key: Key
    rule: str


def unknown(word: object, known: Iterable[str], kind: str = "key") -> str:
    names = list(known)
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.55)
    if nearest:
        return f"unknown {kind}; did you mean `{nearest[0]}`?"
    return f"unknown {kind}; the {kind}s here are {', '.join(names) or 'none'}"


def rule_of(errors: list[ErrorDetails]) -> str:
    """One sentence for the errors on one value. A union gives an error for each of its types."""
    error = errors[-1]
    if error["type"] == "missing":
        return "this key is required"
    if error["type"] == "union_tag_not_found":
        return f"the key {error['ctx']['discriminator']} is required"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "union_tag_invalid":
        context = error["ctx"]
        return (
            f"{context['discriminator']} should be one of {context['expected_tags']}, "
            f"but is {context['tag']!r}"
        )
    rule = error["msg"].removeprefix("Input ")
    if error["type"] in ("model_type", "dict_type", "model_attributes_type"):
        rule = "should be a block of keys and values"
    elif len(errors) > 1 and errors[0]["type"] == "literal_error":
        rule += f" (or {errors[0]['ctx']['expected']})"
    is_text = isinstance(error["input"], str) and error["type"] in _UNQUOTED_TYPES
    return f"{rule}, but is {'the text ' if is_text else ''}{reprlib.repr(error['input'])}"


def mistakes_in(failure: ValidationError, model: type[BaseModel], document: Any) -> list[Mistake]:
    by_key: dict[Key, list[ErrorDetails]] = {}
    for error in failure.errors():
        by_key.setdefault(_key_of(error, document), []).append(error)
    mistakes = []
    for key, errors in by_key.items():
        if errors[-1]["type"] == "extra_forbidden":
            rule = unknown(key[-1], _keys_at(model, errors[-1]["loc"][:-1]))
        else:
            rule = rule_of(errors)
        if errors[-1]["type"] == "union_tag_invalid":
            key = (*key, errors[-1]["ctx"]["discriminator"].strip("'"))
        mistakes.append(Mistake(key, rule))
    return mistakes


def _key_of(error: ErrorDetails, document: Any) -> Key:
    """The error's location. pydantic adds the names of union members, which are no keys."""
    key = []
    for part in error["loc"]:
        in_list = isinstance(document, list) and isinstance(part, int)
        if in_list or (isinstance(document, dict) and part in document):
            key.append(part)
            document = document[part]
    return (*key, error["loc"][-1]) if error["type"] == "missing" else tuple(key)


def _keys_at(model: type[BaseModel], location: Key) -> list[str]:
    candidates = [model]
    for part in location:
        fields = [each.model_fields[part] for each in candidates if part in each.model_fields]
        tagged = [each for each in candidates if part in _tags(each)]
        nested = [inner for field in fields for inner in _models_in(field.annotation)]
        candidates = (tagged if len(candidates) > 1 else []) or nested or candidates
    return list(dict.fromkeys(name for each in candidates for name in each.model_fields))


def _tags(model: type[BaseModel]) -> tuple[Any, ...]:
    kind = model.model_fields.get("kind")
    return (model.__name__, *(get_args(kind.annotation) if kind else ()))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
