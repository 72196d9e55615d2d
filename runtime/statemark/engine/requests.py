"""What a handler is told of a waiting step: its prompt, and the JSON schema of its answer."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..model.names import handler_names, output_names
from ..model.text import Fetch
from ..model.types import STR, Type, describe
from ..model.values import Typed
from ..model.workflow import Step
from . import failures, live_text
from .context import Context
from .effects import HandlerCall, Request, Work
from .render import in_words, text_of
from .view import agent_of, brief_of


def handler_call(context: Context, first_showing: bool) -> Work[HandlerCall]:
    step = context.step
    request = yield from _request(context, step, first_showing)
    outputs = {python: name for name, python in output_names(step.outputs).items()}
    return HandlerCall(request, handler_names(context.workflow)[step.id], outputs, 0.0)


def _request(context: Context, step: Step, first_showing: bool) -> Work[Request]:
    values = context.read(list(context.bindings))
    records = {}
    holes = [e for e in (*step.text, *context.workflow.brief) if isinstance(e, Fetch)]
    for query in live_text.fetches(context, holes) if holes else ():
        records[query.name] = yield context.in_cwd(query)
    reword = partial(in_words, records)
    said = [message["text"] for message in context.messages]
    choices = [
        f"- {name}"
        + (f" (with {', '.join(step.choices[to])})" * bool(step.choices[to]))
        for name, to in step.choice_names.items()
    ]
    outputs = [
        f"- {name}: {describe(each)}. {each.help}".rstrip()
        for name, each in step.outputs.items()
    ]
    parts = [
        brief_of(context, first_showing=False, reword=reword),
        *said,
        failures.of_scripts(failed) if (failed := context.failures) else "",
        f"# {step.title}",
        text_of(context, first_showing, reword=reword),
        "\n".join(["Answer with one choice:", *choices]),
    ]
    return Request(
        run=context.options.run or None,
        workflow=context.workflow.name,
        step=step.id,
        branch=context.path,
        agent=agent_of(step),
        cwd=context.cwd,
        choices=tuple(step.choice_names),
        values=values,
        prompt="\n\n".join(
            filter(
                None, [*parts, "\n".join(["The outputs:", *outputs]) if outputs else ""]
            )
        ),
        schema=answer_schema(step),
        feedback=context.feedback.strip(),
    )


_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}
# Anthropic's limit
MAX_UNIONS = 16
# OpenAI's limits
MAX_LEVELS = 10
MAX_ENUM_VALUES = 1000
MAX_ENUM_CHARACTERS = 15_000
_LEVEL_OF_OUTPUTS = 3  # inside the answer and its `outputs`
_NOTE = {
    "type": "string",
    "description": "What whoever takes the next step must know, such as what to change. Otherwise empty.",
}


def answer_schema(step: Step) -> dict[str, Any]:
    """In the subset that both OpenAI and Anthropic accept: closed objects, all required."""
    writer = _Writer()
    choice = {"choice": writer.enum(tuple(step.choice_names))}
    outputs = {
        name: writer.field(
            each,
            _LEVEL_OF_OUTPUTS,
            is_always_taken=all(name in given for given in step.choices.values()),
        )
        for name, each in step.outputs.items()
    }
    given = {"outputs": _closed(outputs)} if outputs else {}
    return _closed(choice | given | {"note": dict(_NOTE)})


class _Writer:
    """Past a provider's limit, the description says what the schema can't."""

    def __init__(self) -> None:
        self.unions = self.enum_values = self.enum_characters = 0

    def enum(self, values: tuple[str, ...]) -> dict[str, Any]:
        number = self.enum_values + len(values)
        characters = self.enum_characters + sum(map(len, values))
        if number > MAX_ENUM_VALUES or characters > MAX_ENUM_CHARACTERS:
            return {"type": "string"}
        self.enum_values, self.enum_characters = number, characters
        return {"type": "string", "enum": list(values)}

    def field(
        self, declared: Type, level: int, is_always_taken: bool = True
    ) -> dict[str, Any]:
        """Null stands for a field that is left out."""
        if declared.required and is_always_taken:
            return self.value(declared, level)
        self.unions += 1
        may_be_null = self.unions <= MAX_UNIONS
        schema = self.value(declared, level)
        if not may_be_null:
            if not declared.required:
                default = json.dumps(declared.default, ensure_ascii=False)
                schema["description"] += f" Its default is {default}."
            if not is_always_taken:
                schema["description"] += " A choice that does not take it ignores it."
            return schema
        if "enum" in schema:  # Anthropic refuses a list of types beside it
            description = schema.pop("description")
            return {"anyOf": [schema, {"type": "null"}], "description": description}
        return schema | {"type": [schema["type"], "null"]}

    def value(self, declared: Type, level: int) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": _JSON_TYPES.get(declared.kind, "string")}
        words = describe(declared)
        if _is_encoded(declared, level):
            words += ", encoded as a string"
        elif declared.kind == "enum":
            schema = self.enum(declared.values)
        elif declared.kind == "list":
            items = self.value(declared.items or STR, level + 1)
            schema = {"type": "array", "items": items}
        elif declared.fields is not None:
            fields = declared.fields.items()
            schema = _closed({key: self.field(each, level + 1) for key, each in fields})
        return schema | {"description": f"{words}. {declared.help}".rstrip()}


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _is_encoded(declared: Type, level: int) -> bool:
    """Whether it is asked for as JSON in a string: it has no fixed form, or lies too deep."""
    return (
        declared.kind == "json"
        or (declared.kind == "record" and declared.fields is None)
        or (declared.kind in ("list", "record") and level > MAX_LEVELS)
    )


def decoded(step: Step, choice: str, outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs of an answer that follows the schema."""
    name = step.choice_named(choice)
    taken = step.choices[step.choice_names[name]] if name else {}
    return _decoded_fields(
        taken,
        {
            name: value
            for name, value in outputs.items()
            if name in taken or name not in step.outputs
        },
        _LEVEL_OF_OUTPUTS,
    )


def _decoded_fields(
    declared: Mapping[str, Type], given: Mapping[str, Any], level: int
) -> dict[str, Any]:
    return {
        name: _decoded(declared.get(name, STR), value, level)
        for name, value in given.items()
        if value is not None
    }


def _decoded(declared: Type, value: Any, level: int) -> Any:
    """Undo what the schema asks for only because it is strict."""
    if isinstance(value, str) and _is_encoded(declared, level):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return Typed(value)  # so that it is refused as not being JSON
    if isinstance(value, list) and declared.kind == "list":
        return [_decoded(declared.items or STR, item, level + 1) for item in value]
    if isinstance(value, dict) and declared.fields is not None:
        return _decoded_fields(declared.fields, value, level + 1)
    return value
