"""The JSON schema of a step's answer, and reading an answer that follows it."""

import json
from collections.abc import Mapping
from typing import Any

from ..model.types import STR, Type
from ..model.values import Typed, describe
from ..model.workflow import Step

_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}


def answer_schema(step: Step) -> dict[str, Any]:
    """In the strict subset that models accept: closed objects, with null for what is left out."""
    outputs = {
        name: _schema(
            each,
            may_be_null=not (
                each.required and all(name in given for given in step.choices.values())
            ),
        )
        for name, each in step.outputs.items()
    }
    choice = {"choice": {"type": "string", "enum": list(step.choices)}}
    return _closed(choice | ({"outputs": _closed(outputs)} if outputs else {}))


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _is_free_form(declared: Type) -> bool:
    return declared.kind == "json" or (
        declared.kind == "record" and declared.fields is None
    )


def _schema(declared: Type, may_be_null: bool = False) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _JSON_TYPES.get(declared.kind, "string")}
    if declared.kind == "enum":
        schema["enum"] = [*declared.values, *[None] * may_be_null]
    elif declared.kind == "list":
        schema = {"type": "array", "items": _schema(declared.items or STR)}
    elif declared.fields is not None:
        schema = _closed(
            {
                key: _schema(each, not each.required)
                for key, each in declared.fields.items()
            }
        )
    encoded = ", encoded as a string" if _is_free_form(declared) else ""
    schema["description"] = f"{describe(declared)}{encoded}. {declared.help}".rstrip()
    return schema | ({"type": [schema["type"], "null"]} if may_be_null else {})


def decoded(step: Step, choice: str, outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs of an answer that follows the schema."""
    taken = step.choices.get(choice, {})
    return _decoded_fields(
        taken,
        {
            name: value
            for name, value in outputs.items()
            if name in taken or name not in step.outputs
        },
    )


def _decoded_fields(
    declared: Mapping[str, Type], given: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        name: _decoded(declared.get(name, STR), value)
        for name, value in given.items()
        if value is not None
    }


def _decoded(declared: Type, value: Any) -> Any:
    """Undo what the schema asks for only because it is strict."""
    if isinstance(value, str) and _is_free_form(declared):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return Typed(value)  # so that it is refused as not being JSON
    if isinstance(value, list) and declared.kind == "list":
        return [_decoded(declared.items or STR, item) for item in value]
    if isinstance(value, dict) and declared.fields is not None:
        return _decoded_fields(declared.fields, value)
    return value
