"""`Request.schema` against the limits that OpenAI and Anthropic publish."""

from types import SimpleNamespace as Handlers

import jsonschema
import pytest
from kit import END, action, workflow

KEYWORDS = {
    *("type", "enum", "anyOf", "description", "items"),
    *("properties", "required", "additionalProperties"),
}
SIZE = {"type": "enum", "values": ["s", "l"], "default": "s"}


def nodes(schema, level=1):
    yield schema, level
    for each in schema.get("anyOf", ()):
        yield from nodes(each, level)
    for each in (*schema.get("properties", {}).values(), schema.get("items")):
        if each:
            yield from nodes(each, level + 1)


def assert_accepted(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    unions = values = 0
    for node, level in nodes(schema):
        assert node.keys() <= KEYWORDS and ("anyOf" in node) != ("type" in node)
        unions += "anyOf" in node or isinstance(node["type"], list)
        if "enum" in node:
            assert node["type"] == "string" and None not in node["enum"]
            assert sum(map(len, node["enum"])) <= 15_000
            values += len(node["enum"])
        if "properties" in node:
            assert node["additionalProperties"] is False and level <= 10
            assert node["required"] == list(node["properties"])
    assert unions <= 16 and values <= 1000


@pytest.fixture
def answered(project):
    """The values that an answer gives, and the schema that asked for it."""

    def answer(outputs, given, follows=True):
        project.add("w", workflow(action("Ask", "end", outputs=outputs), END))
        reply, asked = {"choice": "end", "outputs": given, "note": ""}, []
        run = project.module("w").MACHINE().start()
        run.run(Handlers(ask=lambda step: asked.append(step.schema) or reply))
        assert_accepted(asked[0])
        assert jsonschema.Draft202012Validator(asked[0]).is_valid(reply) == follows
        return run.values, asked[0]["properties"]["outputs"]["properties"]

    return answer


def test_an_enum_may_be_left_out(answered):
    rows = {"type": "list", "items": {"type": "record", "fields": {"size": SIZE}}}
    given = {"size": None, "rows": [{"size": None}, {"size": "l"}]}
    values, _ = answered({"size": SIZE, "rows": rows}, given)
    assert values == {"size": "s", "rows": [{"size": "s"}, {"size": "l"}]}


@pytest.mark.parametrize("last, follows", [(7, True), (None, False)])
def test_past_16_optional_fields_the_default_is_named(answered, last, follows):
    outputs = {f"n{n}": {"type": "int", "default": n} for n in range(17)}
    values, fields = answered(outputs, dict.fromkeys(outputs) | {"n16": last}, follows)
    assert (values["n15"], values["n16"]) == (15, last or 16)
    assert "Its default is 16." in fields["n16"]["description"]


@pytest.mark.parametrize("count, width", [(1000, 4), (300, 60)])
def test_a_huge_enum_is_described(answered, count, width):
    words = [f"w{n}".ljust(width, "x") for n in range(count)]
    values, fields = answered({"word": words}, {"word": words[-1]})
    assert values == {"word": words[-1]} and words[-1] in fields["word"]["description"]


@pytest.mark.parametrize("core, follows", [('{"x": 1}', True), ({"x": 1}, False)])
def test_what_lies_too_deep_comes_as_text(answered, core, follows):
    declared, given, whole = {"type": "record", "fields": {"x": "int"}}, core, {"x": 1}
    for _ in range(8):
        declared = {"type": "record", "fields": {"x": declared}}
        given, whole = {"x": given}, {"x": whole}
    assert answered({"deep": declared}, {"deep": given}, follows)[0] == {"deep": whole}
