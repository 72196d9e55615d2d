"""The proof and the warnings, where steps run side by side."""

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
    var,
    verify,
    workflow,
)

X, N, FILE = {"x": "int"}, {"n": "int"}, {"file": "path"}
OTHER = branch("Other")
CHECKED = branch("A", text=verify(f"test {var('x')} -gt 0"), outputs=X)


def found(project, *sections, **keys):
    project.add("w", workflow(*sections, END, FAIL, allow=["unreachable-step"], **keys))
    return project.json("check", "w", code=None)["diagnostics"]


def codes(project, *sections, **keys):
    return [each["code"] for each in found(project, *sections, **keys)]


def send(name="n"):
    return branch("Send", "run_script", code=f"echo {var(name)}", irreversible=True)


def act(name):
    return script("Act", f"echo {var(name)}", irreversible=True)


def test_an_irreversible_branch_is_guarded_before_its_fork_and_runs(project):
    assert not found(project, gate("G", "fork", "n > 0"), fork(send()), inputs=N)
    assert project.json("start", "w", "n=1")["status"] == "finished"


@pytest.mark.parametrize(
    ("before", "code", "path"),
    [
        ([], "ungated-irreversible", ["fork", "send"]),
        ([action("Do", "fork")], "ungated-irreversible", ["do", "fork", "send"]),
        ([gate("G", "fork", code="true")], "unchecked-value", ["g", "fork", "send"]),
    ],
)
def test_an_irreversible_branch_without_its_check(project, before, code, path):
    (error,) = found(project, *before, fork(send(), OTHER), inputs=N)
    assert error["code"] == code and error["message"].endswith(" → ".join(path) + ".")


def test_a_way_back_to_the_fork_needs_a_guard_too(project):
    again = fork(send(), failed="fork")
    assert codes(project, gate("G", "fork", "n > 0"), again, inputs=N) == [
        "ungated-irreversible"
    ]


def test_an_irreversible_agent_reads_the_text_of_its_fork(project):
    both = fork(branch("Send", irreversible=True), text=var("n"))
    assert codes(project, gate("G", "fork", code="true"), both, inputs=N) == [
        "unchecked-value"
    ]


def test_neither_the_join_nor_a_verify_in_a_branch_vouches(project):
    (error,) = found(project, fork(CHECKED, ok="act"), act("x"))
    assert error["code"] == "ungated-irreversible" and "no guard" in error["hint"]
    steps = fork(CHECKED, ok="g"), gate("G", "act", code="true"), act("x")
    (error,) = found(project, *steps)
    assert error["code"] == "unchecked-value" and "join of `fork`" in error["hint"]


def test_a_checked_value_stays_checked_across_a_fork(project):
    steps = fork(OTHER, ok="h"), gate("H", "act", code="true"), act("n")
    assert not found(project, gate("G", "fork", "n > 0"), *steps, inputs=N)


def test_an_irreversible_branch_reads_no_path(project):
    check = gate("G", "fork", code=f"test -f {var('file')}")
    (error,) = found(project, check, fork(send("file")), inputs=FILE)
    assert error["code"] == "unchecked-value" and "path `file`" in error["message"]


def calling(callee, heading="Call", following="end", **keys):
    return section(heading, "call", workflow=callee, goto_on_success=following, **keys)


def add_callees(project, kind):
    """The type of the value that is acted on is inferred, two calls down."""
    copy = section("Copy", "set", with_={"copy": "file"}, next="g")
    check = gate("G", "act", code=f"test -f {var('copy')}")
    inputs = {"file": {"type": kind, "default": "a.txt"}}
    project.add("deep", workflow(copy, check, act("copy"), END, inputs=inputs))
    steps = calling("middle", "Again"), calling("./deep.md"), END
    start = action("Pick", "again", "call")
    project.add(
        "middle", workflow(start, *steps, inputs={"n": {"type": "int", "default": 0}})
    )


ITEMS = {"for_each": {"n": [1, 2]}}


@pytest.mark.parametrize(
    ("step", "line"),
    [
        (fork(branch("B", "call", workflow="middle")), 'workflow = "middle"'),
        (calling("middle", parallel=2, **ITEMS), "parallel = 2"),
    ],
)
def test_no_callee_at_any_depth_acts_on_a_path(project, step, line):
    add_callees(project, "str")
    assert not found(project, step)
    project.json("compile")
    add_callees(project, "path")
    (error,) = found(project, step)
    assert error["code"] == "unchecked-value" and "`act` of `deep`" in error["message"]
    assert project.read(error["file"]).split("\n")[error["line"] - 1] == line
    assert project.cli("compile").code == 1
    assert project.json("start", "w", code=1)["error"]["code"] == "invalid-workflow"


def test_items_in_a_row_may_act_on_a_path(project):
    add_callees(project, "path")
    assert not found(project, calling("middle", **ITEMS))


def test_a_branch_that_calls_its_own_workflow(project):
    check = gate("G", "act", code=f"test -f {var('file')}")
    again = fork(branch("B", "call", workflow="w", with_={"file": "file"}), ok="g")
    assert codes(project, again, check, act("file"), inputs=FILE) == ["unchecked-value"]


@pytest.mark.parametrize(
    ("own", "keys", "is_unset"),
    [
        ({}, {}, False),
        ({}, {"need": 2}, False),
        ({}, {"need": 1}, True),
        ({"if": "x > 1"}, {}, True),
        ({"if": "x > 1"}, {"need": 2}, False),
        ({}, {"failed": "g"}, True),
    ],
)
def test_a_branch_that_may_not_succeed_unsets_its_values(project, own, keys, is_unset):
    both = fork(branch("A", outputs=X, **own), OTHER, ok="g", **keys)
    errors = found(project, both, gate("G", "end", "x > 0"), inputs=X)
    assert [each["code"] for each in errors] == ["unset-in-expression"] * is_unset
    assert all("branch `a` fails or is skipped" in each["hint"] for each in errors)


def test_a_second_round_may_find_a_value_unset(project):
    again = fork(
        branch("A", "run_script", code=f"echo {var('x')}", outputs=X), failed="fork"
    )
    assert codes(project, again, inputs=X) == ["unset-value"]


def test_a_branch_does_not_see_its_siblings_value(project):
    (warning,) = found(
        project, fork(branch("A", outputs=X), branch("B", text=var("x")))
    )
    assert warning["code"] == "unset-value" and "at the join" in warning["hint"]


def test_the_brief_is_held_to_a_branch(project):
    note = f"## Note\n\n{var('x')}"
    both = fork(branch("A", outputs=X))
    assert codes(project, note, both, brief=True) == ["unset-value"]


@pytest.mark.parametrize(
    ("setter", "expected"),
    [(branch("A", outputs=X), ["late-detection"]), (CHECKED, [])],
)
def test_a_branchs_answer_is_noticed_late(project, setter, expected):
    later = action("Use", "g", text=var("x")), gate("G", "end", "x > 0")
    assert codes(project, fork(setter, ok="use"), *later) == expected


@pytest.mark.parametrize(
    ("shown", "expected"), [("", ["stale-output"]), (var("b"), [])]
)
def test_repairs_in_branches_show_the_failed_scripts_output(project, shown, expected):
    one = script("One", "true", "two", save_stdout_to="a")
    two = script("Two", "true", failed="fork", save_stdout_to="b")
    repairs = fork(branch("A", text=var("a")), branch("B", text=shown))
    assert codes(project, one, two, repairs) == expected


def test_an_if_is_held_to_be_a_condition(project):
    probe = script("Probe", "echo false", "fork", save_stdout_to="out")
    both = fork(branch("A", **{"if": "out"}), branch("B", **{"if": "size"}))
    assert codes(project, probe, both, inputs={"size": ["s", "l"]}) == [
        "text-as-condition",
        "type-mismatch",
    ]


def test_a_loop_of_forks_has_no_exit(project):
    assert codes(project, fork(OTHER, ok="fork", failed="fork")) == ["no-exit"]


@pytest.mark.parametrize(
    ("steps", "lag"),
    [
        ([fork(branch("A", outputs=X), ok="g")], 1),
        ([fork(CHECKED, ok="do"), action("Do", "g")], 1),
        ([fork(branch("A", outputs=X), ok="do"), action("Do", "g")], 2),
        ([action("Do", "fork", outputs=X), fork(OTHER, ok="g")], 4),
    ],
)
def test_the_worst_lag_is_what_a_run_measures(project, steps, lag):
    found(project, *steps, gate("G", "end", "x > 0"))
    assert f"checks `x` at most {lag} step" in project.cli("show", "w").out
    run = project.json("start", "w")
    while run["status"] == "waiting" and not project.json("report")["errors"]:
        choice = run["choices"][0]
        values = ["x=0"] * bool(choice["outputs"])
        run = project.answer(run, choice["target"], *values, code=None)
    assert project.json("report")["errors"][0]["lag"] == lag
