"""What a gate or a person saw is what the irreversible step gets."""

import json
import os

import pytest
from kit import END, action, gate, script, section, var, workflow

DB = {"db": "str"}
PLAN = {"plan": "path"}
APPROVE = action("Approve", "edit", text=var("plan"), kind="ask_human")


def applying(name="plan"):
    return [
        gate("Last", "apply", code=f"test -e {var(name)}"),
        script("Apply", f"ls {var(name)} >> applied", irreversible=True),
        END,
    ]


def call(heading, name, following):
    return section(
        heading,
        "call",
        workflow=name,
        with_={"plan": "plan"},
        goto_on_success=following,
    )


def directly(project):
    project.add(
        "w", workflow(APPROVE, action("Edit", "last"), *applying(), inputs=PLAN)
    )


def through_a_copy(project):
    copy = section("Copy", "set", with_={"same": "plan"}, next="last")
    steps = [APPROVE, action("Edit", "copy"), copy, *applying("same")]
    project.add("w", workflow(*steps, inputs=PLAN))


def in_a_callee(project):
    project.add("inner", workflow(*applying(), inputs=PLAN))
    steps = [APPROVE, action("Edit", "go"), call("Go", "inner", "end"), END]
    project.add("w", workflow(*steps, inputs=PLAN))


def after_a_callee(project):
    done = section("Edit", "finish")
    project.add("inner", workflow(APPROVE, done, inputs=PLAN))
    steps = [call("Go", "inner", "edit"), action("Edit", "last"), *applying()]
    project.add("w", workflow(*steps, inputs=PLAN))


def approved(project, plan="plan.sql"):
    project.write("plan.sql", "approved")
    return project.resolve(project.json("start", "w", f"plan={plan}", code=3), "edit")


def go_on(project, run):
    return project.answer(run, run["choices"][0]["target"], code=None)


@pytest.mark.parametrize("add", [directly, through_a_copy, in_a_callee, after_a_callee])
def test_only_a_person_replaces_an_approval(project, add):
    add(project)
    assert go_on(project, approved(project))["status"] == "finished"
    run = approved(project)
    project.write("plan.sql", "rewritten")
    run = go_on(project, run)
    assert "since a person saw it" in run["stop"]["message"]
    assert project.read("applied") == "plan.sql\n"
    assert project.resolve(run, "retry")["status"] == "finished"


def test_a_persons_word_covers_no_later_change(project):
    directly(project)
    run = approved(project)
    project.write("plan.sql", "rewritten")
    project.resolve(go_on(project, run), "retry", "--record-only")
    project.write("plan.sql", "and again")
    assert project.json("resume", "r1", code=3)["stop"]["reason"] == "changed"


@pytest.mark.parametrize(
    ("file", "is_change"),
    [
        ("folder/__pycache__/a.cpython-311.pyc", False),
        ("folder/.pytest_cache/v", False),
        (".git/index", False),
        (".statemark/work/note", False),
        ("folder/__pycache__/a.sql", True),
        ("folder/.hidden", True),
        ("../outside/data", True),
    ],
)
def test_what_counts_as_a_change_to_a_folder(project, file, is_change):
    directly(project)
    project.write("folder/a.py", "")
    project.write("../outside/data", "old")
    os.symlink("../../outside", project.root / "folder/link")
    os.symlink("..", project.root / "folder/loop")
    run = approved(project, ".")
    project.write(file, "new")
    assert bool(go_on(project, run)["stop"]) == is_change


def test_a_person_is_shown_what_a_terminal_would_hide(project):
    ask = action("Approve", "end", text=var("db"), kind="ask_human")
    project.add("w", workflow(ask, END, inputs=DB))
    given = "db=\x1b[31mtest\x1b[0m\x1b]prod\x07\r\n"
    assert "test\\x1b]prod\\x07\n" in project.json("start", "w", given, code=3)["text"]


def deploy(project, rule, use, declared, value, **keys):
    act = script("Act", f"printf '%s|' {use} >> got", irreversible=True, **keys)
    steps = [gate("Check", "act", rule), act, END]
    project.add("w", workflow(*steps, inputs={"db": declared}))
    project.write("value", value if isinstance(value, str) else json.dumps(value))
    return project.json("start", "w", "db=@value", code=None)


@pytest.mark.parametrize(
    "value", ["prod\n", "prod\r\n", "prod\n\n", "pr\0od", "prod\n\0"]
)
@pytest.mark.parametrize("use", [var("db"), f'"$(echo "{var("db")}")"', "$DB"])
def test_a_rule_holds_for_what_the_script_gets(project, value, use):
    env = {"env": {"DB": "db"}} if use == "$DB" else {}
    run = deploy(project, "db != 'prod'", use, "str", value, **env)
    assert (run["stop"]["reason"], project.read("got")) == ("rejected", "")


@pytest.mark.parametrize(
    ("rule", "declared", "value"),
    [
        ("'prod' not in db", "list", ["test", "prod\n"]),
        ("db['name'] != 'prod'", "record", {"name": "prod\n"}),
        ("db != 'prod'", "json", '"prod\\n"'),
    ],
)
def test_also_inside_lists_and_records(project, rule, declared, value):
    assert deploy(project, rule, var("db"), declared, value)["status"] == "needs_person"


@pytest.mark.parametrize(
    ("rule", "use", "value", "got"),
    [
        ("db == 'test'", var("db"), "test\n", "test|"),
        ("len(db) > 0", f'"{var("db")}"', "a line\n", "a line\n|"),
        ("db[-1] == '\\n'", f'"{var("db")}"', "a\nb\n", "a\nb\n|"),
    ],
)
def test_an_ordinary_file_passes_and_is_kept_whole(project, rule, use, value, got):
    assert deploy(project, rule, use, "str", value)["status"] == "finished"
    assert (project.read("got"), project.json("get", "r1", "db")["value"]) == (
        got,
        value,
    )


@pytest.mark.parametrize("sign, status", [("==", "finished"), ("!=", "needs_person")])
def test_equal_texts_stay_equal(project, sign, status):
    act = script("Act", f"echo {var('db')}", irreversible=True)
    steps = [gate("Check", "act", f"db {sign} other"), act, END]
    project.add("w", workflow(*steps, inputs=DB | {"other": "str"}))
    run = project.json("start", "w", "db=prod\n", "other=prod\n", code=None)
    assert run["status"] == status


@pytest.mark.parametrize("is_input", [False, True])
@pytest.mark.parametrize(
    "given, is_pinned", [(["n=1"], False), (["n=1", "plan=b"], True)]
)
def test_a_correction_vouches_only_for_what_it_gives(
    project, is_input, given, is_pinned
):
    both, words = PLAN | {"n": "int"}, ["plan=b", "n=9"]
    pick = action("Pick", "first", outputs={} if is_input else both)
    steps = [pick, gate("First", "edit", "n < 5"), action("Edit", "last"), *applying()]
    project.add("w", workflow(*steps, inputs=both if is_input else {}))
    project.write("b", "seen")
    run = project.json("start", "w", *words * is_input)
    run = project.answer(run, "first", *words * (not is_input), code=3)
    run = project.resolve(run, "correct", *given)
    run = go_on(project, run) if is_input else run
    project.write("b", "edited")
    assert bool(go_on(project, run)["stop"]) == is_pinned


def test_a_file_that_was_never_hashed_is_not_taken_as_unchanged(project):
    def write(irreversible):
        first = gate("First", "edit", code=f"test -s {var('plan')}")
        act = script("Act", f"cat {var('plan')}", irreversible=irreversible)
        steps = [first, action("Edit", "last"), gate("Last", "act", code="true"), act]
        project.add("w", workflow(*steps, END, inputs=PLAN))

    write(False)
    project.write("b", "seen")
    project.json("start", "w", "plan=b")
    write(True)
    run = go_on(project, project.json("migrate", "r1", person=True))
    assert run["stop"]["reason"] == "changed"
    assert project.resolve(run, "retry")["status"] == "finished"


def test_a_rule_that_holds_for_only_one_form_says_so(project):
    run = deploy(project, "db == 'test'", f'"{var("db")}"', "str", "test\n")
    assert "with or without a final line end" in run["text"]


def test_a_pattern_holds_for_what_the_script_gets(project):
    declared = {"type": "str", "pattern": "[^/]+"}
    refusal = deploy(project, "db != '.'", var("db"), declared, "\n")["error"]
    assert "a script would get ''" in refusal["message"]


@pytest.mark.parametrize("condition", ["db == 'prod'", "is_prod"])
def test_a_line_end_leads_round_no_approval(project, condition):
    when = [{"if": condition, "goto": "approve"}]
    steps = [
        section("Judge", "set", with_={"is_prod": "db == 'prod'"}, next="route"),
        section("Route", "branch", when=when, otherwise="check"),
        action("Approve", "check", text=var("db"), kind="ask_human"),
        gate("Check", "act", "db != ''"),
        script("Act", f"echo {var('db')}", irreversible=True),
    ]
    project.add("w", workflow(*steps, END, inputs=DB))
    assert project.json("start", "w", "db=prod\n", code=3)["step"] == "approve"
