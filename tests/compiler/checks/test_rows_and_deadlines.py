"""The proof and the data flow, with rows, deadlines, waits and undos."""

import pytest
from kit import (
    END,
    FAIL,
    action,
    branch,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)

UNGATED, UNCHECKED = "ungated-irreversible", "unchecked-value"


def approve(*targets, **keys):
    return action("Approve", *targets, "fail", kind="ask_human", **keys)


def act(name, ok="end", failed="fail", code=None, **keys):
    code = code or f"echo {name} >> effects"
    return script(name, code, ok, failed, irreversible=True, **keys)


def found(project, *sections, **keys):
    """Each diagnostic's code, and the text of its line."""
    text = workflow(*sections, END, FAIL, **keys)
    project.add("w", text)
    return [(code, text.split("\n")[line - 1]) for code, line in project.findings()]


FUNCTION = section(
    "b", "function", irreversible=True, goto_on_success="c", goto_on_failure="fail"
)
SIDE_BY_SIDE = fork(branch("x", "run_script", code="true", irreversible=True))


@pytest.mark.parametrize(
    "rest",
    [
        [act("a", "b"), FUNCTION, act("c")],
        [action("a", "b", "fail", irreversible=True), act("b")],
        [action("a", "b", "c", irreversible=True), act("b", "c"), act("c")],
        [act("a", "fork"), SIDE_BY_SIDE],
        [act("a", "b"), action("b", "approve", "end", irreversible=True)],
    ],
)
def test_one_guard_covers_a_row(project, rest):
    assert found(project, approve("a"), *rest) == []


@pytest.mark.parametrize(
    "steps",
    [
        [act("a", failed="b"), act("b")],
        [act("a", "b", "b"), act("b")],
        [act("a", goto_on_code={"3": "b"}), act("b")],
        [act("a", max_visits=1, goto_on_exhausted="b"), act("b")],
        [act("a", "w"), section("w", "wait", duration=1, next="b"), act("b")],
        [script("a", "true", "b", "fail"), act("b")],
        [act("a", "b"), action("b", "b", "end", irreversible=True)],
        [act("a", "b"), act("b", "c"), action("c", "b", "end", irreversible=True)],
    ],
)
def test_only_a_success_continues_a_row_and_never_in_a_circle(project, steps):
    assert found(project, approve("a"), *steps) == [(UNGATED, "## b")]


def test_a_row_begins_at_a_guard(project):
    assert found(project, act("a", "b"), act("b")) == [(UNGATED, "## a")]


def test_what_a_row_sets_is_unchecked(project):
    reading = f"echo {var('id')}"
    steps = act("a", "b", outputs={"id": "str"}), act("b", code=reading)
    assert found(project, approve("a"), *steps) == [(UNCHECKED, reading)]


def test_an_approval_holds_for_its_whole_row_each_time(project):
    again = action("Again", "approve", "end")
    project.add(
        "w", workflow(approve("a"), act("a", "b"), act("b", "again"), again, END, FAIL)
    )
    run = project.resolve(project.json("start", "w", code=3), "a")
    project.resolve(project.answer(run, "approve", code=3), "a")
    assert project.read("effects").split() == ["a", "b", "a", "b"]


def test_a_retry_in_a_row_keeps_its_approval(project):
    a = act("a", "b", code="if [ -e cut ]; then rm cut; exit 124; fi")
    again = action("Again", "approve", "end")
    project.add("w", workflow(approve("a"), a, act("b", "again"), again, END, FAIL))
    run = project.resolve(project.json("start", "w", code=3), "a")
    project.write("cut", "")
    run = project.resolve(project.answer(run, "approve", code=3), "a", code=3)
    assert project.resolve(run, "retry")["step"] == "again"


def test_an_approval_does_not_last_round_a_verified_loop(project):
    loop = action("a", "a", "end", text=verify("test -d ."), irreversible=True)
    project.add("w", workflow(approve("a"), loop, END, FAIL))
    run = project.resolve(project.json("start", "w", code=3), "a")
    assert project.answer(run, "a", code=3)["stop"]["reason"] == "repeat"


def test_a_rewind_into_a_row_repeats_only_the_step_that_it_names(project):
    steps = approve("a"), act("a", "b"), act("b", "last"), action("Last", "end")
    project.add("w", workflow(*steps, END, FAIL))
    project.resolve(project.json("start", "w", code=3), "a")
    run = project.json("rewind", "r1", "a", person=True, code=3)
    assert (run["step"], run["stop"]["reason"]) == ("b", "repeat")


LATE = {"deadline": "1h", "goto_on_deadline": "a"}


@pytest.mark.parametrize(
    "steps",
    [
        [approve("a", **LATE), act("a")],
        [action("Work", "a", "fail", text=verify("test -d ."), **LATE), act("a")],
        [section("Poll", "wait", code="true", next="end", **LATE), act("a")],
        [approve("fork", deadline=5, goto_on_deadline="fork"), SIDE_BY_SIDE],
    ],
)
def test_a_deadline_may_not_lead_straight_to_an_irreversible_step(project, steps):
    [(code, line)] = found(project, *steps)
    assert code == UNGATED and line.startswith("goto_on_deadline")


def test_a_deadlines_route_sets_and_checks_nothing(project):
    reading = f"echo {var('who')} {var('sum')}"
    keys = {"deadline": 5, "goto_on_deadline": "check", "outputs": {"who": "str"}}
    steps = (
        approve("check", text=var("sum"), **keys),
        gate("Check", "a", code="test -d ."),
        act("a", code=reading),
    )
    codes = [code for code, _ in found(project, *steps, inputs={"sum": "int"})]
    assert sorted(codes) == [UNCHECKED, UNCHECKED, "unset-value"]


def test_an_irreversible_steps_undo_reads_checked_values_and_its_outputs(project):
    code = f"echo {var('id')} {var('seen')}\necho {var('unseen')}"
    steps = (
        approve("a", text=var("seen")),
        act("a", "b", text=undo(code), outputs={"id": "str"}),
        script("b", "true", failed="fail", text=undo(code)),
    )
    inputs = {"seen": "str", "unseen": "str"}
    assert found(project, *steps, inputs=inputs) == [
        (UNCHECKED, f"echo {var('unseen')}")
    ]


def test_what_an_undo_or_a_wait_reads_must_be_set(project):
    early, own = f"echo {var('later')}", f"echo {var('id')}"
    steps = (
        action("a", "fork", text=undo(f"{own}\n{early}"), outputs={"id": "str"}),
        fork(branch("x", text=undo(f"echo {var('y')}"), outputs={"y": "str"}), ok="w"),
        section("w", "wait", code=f"{early} # polled", deadline=5, next="b"),
        action("b", "end", outputs={"later": "str"}),
    )
    assert found(project, *steps) == [
        ("unset-value", early),
        ("unset-value", f"{early} # polled"),
    ]


@pytest.mark.parametrize(
    "code, warning",
    [
        (f"eval ls {var('text')}", "value-as-code"),
        ('cd "$(dirname "$0")"', "script-folder"),
        (f"echo {var('txet')}", "unset-value"),
    ],
)
def test_script_warnings_cover_undos_and_waits(project, code, warning):
    steps = (
        script("a", "echo yes", "w", "fail", text=undo(code), save_stdout_to="out"),
        section("w", "wait", code=code, deadline=5, next="end"),
    )
    assert found(project, *steps, inputs={"text": "str"}) == [(warning, code)] * 2


@pytest.mark.parametrize(
    "step",
    [
        action("a", "end", text=undo("true")),
        section("a", "wait", code="true", deadline=5, next="end"),
    ],
)
def test_a_ban_on_scripts_covers_undos_and_waits(project, step):
    chosen = {"plan": {"type": "workflow", "scripts": False}}
    call = section("Run", "call", workflow_from="plan", goto_on_success="end")
    project.add("outer", workflow(call, END, inputs=chosen))
    project.add("inner", workflow(step, END))
    refused = project.cli("start", "outer", "plan=inner")
    assert refused.code and "has a script" in refused.err
