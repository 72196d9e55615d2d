"""What `diff` says of waits, deadlines and undos."""

import pytest
from kit import END, FAIL, action, gate, script, section, undo, verify, workflow
from test_diff import commit

CHECK = gate("Check", "end", code="test -e ok")


def undone(code="echo back", name="Book", **keys):
    return [script(name, "echo book", "end", "fail", text=code and undo(code), **keys)]


def function(**keys):
    return [section("Book", "function", goto_on_success="end", **keys)]


def poll(code="test -e green", **keys):
    keys = {"deadline": "1h", "next": "check"} | keys
    return [section("Poll", "wait", code=code, **keys), CHECK]


def pause(duration):
    return [section("Pause", "wait", duration=duration, next="check"), CHECK]


def work(text="Work.", **keys):
    return [action("Work", "check", text=text, **keys), CHECK]


def late(deadline="1h", to="fail", **keys):
    return work(deadline=deadline, goto_on_deadline=to, **keys)


def changes(project, old, new):
    project.add("w", workflow(*old, END, FAIL))
    commit(project)
    project.add("w", workflow(*new, END, FAIL))
    return [(each["detail"], each["risky"]) for each in project.json("diff")["changes"]]


RED = {"goto_on_code": {"1": "fail"}}
VERIFIED = {"text": verify("test -e done")}
EDITS = {
    "a new undo": (undone(""), undone(), [("its undo is new", False)]),
    "a lost undo": (undone(), undone(""), [("its undo is gone", True)]),
    "another undo": (undone(), undone("true"), [("its undo", True)]),
    "an undo's timeout": (undone(), undone(timeout=1), [("`timeout`: 60 → 1", True)]),
    "a function's undo": (
        function(undo=True),
        function(),
        [("its undo is gone", True)],
    ),
    "a renamed step": (undone(), undone(name="Hold"), [("was `book`", False)]),
    "renamed, with another undo": (
        undone(),
        undone("true", "Hold"),
        [("was `book`", False), ("its undo", True)],
    ),
    "a pause": (pause("2h"), pause(90), [("`duration`: 2h → 90s", False)]),
    "respelt": (pause("2h"), pause(7200), []),
    "an interval": (poll(), poll(every="5m"), [("`every`: 30s → 5m", False)]),
    "another script": (poll(), poll("true"), [("", True)]),
    "a new way to give up": (poll(), poll(**RED), [("on exit 1", False)]),
    "a lost way to give up": (poll(**RED), poll(), [("on exit 1", True)]),
    "a code that leads on": (
        poll(),
        poll(goto_on_code={"1": "check"}),
        [("next or on exit 1; it was next", True)],
    ),
    "a new deadline": (
        work(),
        late(),
        [("`deadline`: none → 1h", False), ("at its deadline", False)],
    ),
    "less time": (late(), late("1m"), [("`deadline`: 1h → 1m", False)]),
    "more time": (late(), late("2d"), [("`deadline`: 1h → 2d", True)]),
    "less time before a way round": (
        late(to="check", **VERIFIED),
        late("1m", "check", **VERIFIED),
        [("`deadline`: 1h → 1m", True)],
    ),
    "a deadline round a gate": (
        late(),
        late(to="end"),
        [("at its deadline", True), ("at its deadline", False)],
    ),
    "a deadline round a verify": (
        work(deadline="1h", **VERIFIED),
        late(to="check", **VERIFIED),
        [("a choice or at its deadline; it was a choice", True)],
    ),
}


@pytest.mark.parametrize("old, new, expected", EDITS.values(), ids=EDITS)
def test_an_edit(project, old, new, expected):
    assert changes(project, old, new) == expected


def test_a_step_that_goes_takes_its_undo_along(project):
    first = action("First", "end")
    assert ("run_script", True) in changes(project, [first, *undone()], [first])


def test_a_callees_deadline_leads_round_its_guard_for_the_caller_too(project):
    def inner(**keys):
        asking = action("Work", "end", deadline="1h", **VERIFIED, **keys)
        project.add("inner", workflow(asking, END))

    inner()
    call = section("Go", "call", workflow="inner", goto_on_success="check")
    project.add("w", workflow(call, CHECK, END))
    commit(project)
    inner(goto_on_deadline="end")
    assert [each["risky"] for each in project.json("diff")["changes"]] == [True]


def test_a_file_that_an_undo_runs_is_a_part_of_it(project):
    project.write("back.sh", "echo back")
    project.add("w", workflow(*undone("sh back.sh"), END, FAIL))
    commit(project)
    project.write("back.sh", "true")
    [change] = project.json("diff")["changes"]
    assert change["risks"] == ["the undo of `book` uses it"]
