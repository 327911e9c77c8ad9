"""A JSON Schema of the study file, for editors. `python -m study.spec.schema` prints it."""

import json
from typing import Any

from pydantic import BaseModel

from models import catalogue
from models.training import Boosting, Training
from study.spec.sections import StudyFile

Schema = dict[str, Any]


def _block(properties: Schema, *required: str) -> Schema:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": list(required)} if required else {})


def _searchable(option: Schema) -> Schema:
    notes = {key: option[key] for key in ("description", "default") if key in option}
    value = {key: each for key, each in option.items() if key not in (*notes, "title")}
    values = {"type": "array", "items": value, "minItems": 1}
    forms = [value, _block({"choice": values}, "choice")]
    kinds = {each.get("type") for each in value.get("anyOf", [value])}
    if "array" not in kinds:
        forms.append(values)
    if kinds & {"integer", "number"}:
        forms.append(_block({"min": value, "max": value, "log": {"type": "boolean"}}, "min", "max"))
    return notes | {"anyOf": forms}


def _options(owner: type[BaseModel]) -> Schema:
    properties = owner.model_json_schema()["properties"]
    return {name: _searchable(option) for name, option in properties.items()}


def schema() -> Schema:
    document = StudyFile.model_json_schema()
    definitions, keys = document["$defs"], document["properties"]
    for kind in (Training, Boosting):
        definitions[kind.__name__] = _block(_options(kind))
    keys["training"] = {"$ref": "#/$defs/Training"}
    for name in catalogue.MODELS:
        training = {"$ref": f"#/$defs/{catalogue.family_of(name).training.__name__}"}
        named = {"model": {"type": "string"}, "training": training}
        block = _block(named | _options(catalogue.options_type(name)))
        definitions[name] = block | {"type": ["object", "null", "boolean"]}

    def says(name: str) -> Schema:
        return {"type": "object", "properties": {"model": {"const": name}}, "required": ["model"]}

    # A block's `model` picks its options; without one, its label does.
    by_key = [{"if": says(name), "then": {"$ref": f"#/$defs/{name}"}} for name in catalogue.MODELS]
    has_key = {"type": "object", "required": ["model"]}
    keys["models"] |= {
        "additionalProperties": {"type": ["object", "null", "boolean"]},
        "patternProperties": {"": {"allOf": by_key}},
        "properties": {
            name: {"if": has_key, "else": {"$ref": f"#/$defs/{name}"}} for name in catalogue.MODELS
        },
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | document


if __name__ == "__main__":
    print(json.dumps(schema(), separators=(",", ":")))
