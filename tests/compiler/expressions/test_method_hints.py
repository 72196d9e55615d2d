"""The hint for a method is an expression that gives its value."""

import json
import re

import pytest
from kit import END, action, section, workflow

VALUES = {"text": "xax", "items": ["x", "y"], "record": {"a": "b"}}


@pytest.mark.parametrize(
    "source, right",
    [
        ("text.count('x')", 2),
        ("items.count('x')", 1),
        ("text.length", 3),
        ("items.size()", 2),
        ("text.startswith('xa')", True),
        ("text.endswith('a' + 'x')", True),
        ("text.contains('a')", True),
        ("items.includes('z')", False),
        ("items.append('z')", ["x", "y", "z"]),
        ("items.extend(items)", ["x", "y", "x", "y"]),
        ("record.a", "b"),
        ("record.get('a')", "b"),
        ("record.get('a', 'c')", "b"),
        ("record.keys()", ["a"]),
        ("record.values()", ["b"]),
        ("inputs.text", "xax"),
    ],
)
def test_the_hint_for_a_method_gives_its_value(project, source, right):
    def add(expression):
        types = {"text": "str", "items": "list"}
        types["record"] = {"type": "record", "fields": {"a": "str"}}
        compute = section("A", "set", with_={"got": expression}, next="wait")
        project.add("w", workflow(compute, action("Wait", "end"), END, inputs=types))

    add(source)
    [error] = project.json("check", code=1)["diagnostics"]
    add(re.search("`(.*?)`", error["hint"])[1])
    given = [f"{k}={v if k == 'text' else json.dumps(v)}" for k, v in VALUES.items()]
    project.json("start", "w", *given)
    assert project.json("get", "r1", "got")["value"] == right
