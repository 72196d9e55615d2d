"""`simulate` with events and with real handlers, and the gate rules that `uncovered` names."""

import asyncio

import pytest
from kit import END, FAIL, action, branch, fork, gate, section, workflow
from statemark.testing import (
    LATE,
    GateRule,
    assert_covered,
    paths,
    replay,
    simulate,
    uncovered,
)

PAID = {"event": "paid", "outputs": {"cents": "int"}}
RULE = {"require": "cents > 0", "layer": "validation"}
ORDER = workflow(
    section(
        "Pay", "wait", **PAID, next="check", deadline="1h", goto_on_deadline="fail"
    ),
    gate("Check", "pack", RULE, "cents < 100"),
    action("Pack", "ship"),
    section("Ship", "function", reads=["cents"], goto_on_success="end"),
    END,
    FAIL,
)


@pytest.fixture
def order(project):
    project.add("w", ORDER)
    return project.module("w").MACHINE


def test_events_go_by_name_or_by_step(order):
    simulate(order).assert_status("sleeping", at="pay")
    assert (
        simulate(order, events={"paid": LATE}).assert_status("failed").elapsed == 3600
    )
    for key in ("paid", "pay", "w:pay"):
        trial = simulate(order, events={key: [{"cents": 0}, {"cents": 5}]})
        trial.assert_path("pay", "check", "pay", "check", "pack")
    with pytest.raises(AssertionError, match="Did you mean `paid`"):
        simulate(order, events={"paied": None})


def test_real_handlers_do_what_has_no_fake(order):
    shipped, paid = [], {"paid": {"cents": 5}}

    class Desk:
        def pack(self, step):
            return "ship"

        async def ship(self, step, *, cents):
            await asyncio.sleep(0)
            shipped.append(cents)

    async def in_an_async_test():
        return simulate(order, events=paid, handlers=Desk())

    asyncio.run(in_an_async_test()).assert_status("finished")
    faked = simulate(order, events=paid, handlers=Desk(), functions={"ship": None})
    assert (faked.run.status, shipped) == ("finished", [5])


def test_uncovered_names_the_rules_that_never_failed(order):
    trials = [replay(order, path, values={"cents": 5}) for path in paths(order)]
    assert_covered(order, trials)
    trials.append(simulate(order, events={"paid": [{"cents": 0}]}))
    assert uncovered(order, trials) == [GateRule("check", "cents < 100")]
    with pytest.raises(AssertionError, match="`cents < 100` never failed"):
        assert_covered(order, trials, rules=True)


def test_each_branch_gets_the_event_of_its_step(project):
    waits = (branch(x, "wait", event="paid", outputs={x: "int"}) for x in "ab")
    project.add("w", workflow(fork(*waits, branch("c")), END, FAIL))
    made = project.module("w").MACHINE
    trial = simulate(made, events={"b": {"b": 2}, "a": {"a": 1}}, answers={"c": "done"})
    assert trial.run.values == {"a": 1, "b": 2}
    assert_covered(
        made, [replay(made, p, values={"a": 1, "b": 2}) for p in paths(made)]
    )
