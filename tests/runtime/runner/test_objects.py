"""Records as dataclasses and pydantic models, wherever an application gives a value."""

import json
from dataclasses import dataclass, make_dataclass
from enum import Enum, IntEnum
from types import SimpleNamespace as Handlers
from typing import Any

import pydantic
import pydantic.v1
import pytest
import statemark as sm
from kit import END, action, script, section, workflow
from statemark.engine import commands
from statemark.runner.functions import as_result
from statemark.runner.handlers import as_answer
from statemark_temporal.orders import from_order, to_order


class Size(Enum):
    LARGE = "large"


class Count(IntEnum):
    TWO = 2


LINE = {
    "size": ["small", "large"],
    "count": "int",
    "note": {"type": "str", "default": "none"},
    "extra": {"type": "json", "default": 1},
}
LINES = {"type": "list", "items": {"type": "record", "fields": LINE}}
ORDER = {"order": {"type": "record", "fields": {"lines": LINES}}}
PLAIN = {"lines": [{"size": "large", "count": 2, "note": "none", "extra": None}]}
FIELDS = {"size": Size, "count": Count, "note": str | None, "extra": Any}


def class_of(library, name, fields):
    if library is None:
        return make_dataclass(name, fields.items(), slots=True)
    return library.create_model(name, **{k: (v, ...) for k, v in fields.items()})


@pytest.fixture(params=[None, pydantic, pydantic.v1], ids=["dataclass", "v2", "v1"])
def order(request):
    line = class_of(request.param, "Line", FIELDS)
    lines = [line(size=Size.LARGE, count=Count.TWO, note=None, extra=None)]
    return class_of(request.param, "Order", {"lines": list[line]})(lines=lines)


@pytest.fixture
def build(project):
    def compiled(*sections, **keys):
        project.add("w", workflow(*sections, END, **keys))
        return project.module("w")

    return compiled


def test_in_inputs_and_a_persons_answer(build, order):
    outputs = {"again": ORDER["order"]}
    w = build(action("Ask", "end", kind="ask_human", outputs=outputs), inputs=ORDER)
    run = w.MACHINE().start(order=order).resolve("end", again=order, by="me")
    assert run.values == {"order": PLAIN, "again": PLAIN}


def test_in_answers(build, order):
    w = build(action("Ask", "end", outputs=ORDER))
    assert w.MACHINE().start().next("end", order=order).values == {"order": PLAIN}
    run = w.MACHINE().run(Handlers(ask=lambda step: w.AskToEnd(order=order)))
    assert run.values == {"order": PLAIN}
    # In the form of the schema, null always means that the field is left out.
    whole = make_dataclass("Whole", ["choice", "outputs"])("end", {"order": order})
    run = w.MACHINE().run(Handlers(ask=lambda step: whole))
    assert run.values["order"]["lines"] == [PLAIN["lines"][0] | {"extra": 1}]


def test_in_a_functions_result(build, order):
    w = build(section("Make", "function", outputs=ORDER, goto_on_success="end"))
    for result in (sm.Outputs(order=order), {"order": order}):
        run = w.MACHINE().run(Handlers(make=lambda step, result=result: result))
        assert run.values == {"order": PLAIN}


def test_what_goes_to_temporal_is_json(order):
    class Done(sm.Choice, choice="end"):
        pass

    sent = [
        as_answer(Done(order=order), {}).outputs,
        as_result({"order": order}, {}).outputs,
        from_order(to_order(commands.Start("w", {"order": order}))).inputs,
    ]
    lines = [PLAIN["lines"][0] | {"note": None}]
    assert json.loads(json.dumps(sent)) == [{"order": {"lines": lines}}] * 3


@dataclass
class Box:
    lines: Any


def test_what_does_not_fit_is_refused_by_its_name(build):
    machine = build(action("Wait", "end"), inputs=ORDER).MACHINE()
    cycle = Box([])
    cycle.lines += [cycle, cycle]
    for value, problem in [
        (Box(None), r"order\['lines'\]`: expected a JSON list"),
        (Box([Box([])]), "takes no `lines`"),
        (Box, "expected a JSON object"),
        (cycle, "expected a JSON object"),
    ]:
        with pytest.raises(sm.Refused, match=problem):
            machine.start(order=value)


def test_null_from_a_command_line_is_no_default(project):
    project.add("w", workflow(action("Wait", "end"), END, inputs=ORDER))
    given = json.dumps({"lines": [PLAIN["lines"][0] | {"note": None}]})
    error = project.json("start", "w", f"order={given}", code=1)["error"]
    assert "['note']" in error["message"]


def test_in_stand_ins(build):
    box = {"type": "record", "fields": {"lines": "list"}}
    w = build(
        script("Make", "false", outputs={"box": box}),
        inputs={"bug": {"type": "ref", "fetch": "false"}},
    )
    run = w.MACHINE(
        scripts={"make": lambda _: sm.ScriptResult(outputs={"box": Box(["a"])})},
        fetches={"bug": Box},
    ).start(bug="B1")
    assert (run.get("box"), run.get("bug", "lines")) == ({"lines": ["a"]}, "B1")
