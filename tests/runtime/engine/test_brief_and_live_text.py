"""The brief, text that depends on values, and the run's folder."""

from pathlib import Path
from types import SimpleNamespace as Handlers

import pytest
from kit import END, action, gate, script, section, var, workflow

RUN_DIR = "{{ run_dir() }}"


def briefed(brief, *steps, **keys):
    return workflow(*steps, brief=True, **keys).replace("A sample.", brief)


def call(heading, following, callee="inner"):
    return section(heading, "call", workflow=callee, goto_on_success=following)


def when(condition, text):
    return f'{{% call when("{condition}") %}}{text}{{% endcall %}}'


def value(expression):
    return f'{{{{ value("{expression}") }}}}'


@pytest.fixture
def nested(project):
    steps = action("First", "a"), call("A", "b"), call("B", "last")
    inputs = {"who": {"type": "str", "default": "Outer"}}
    rule = f"{var('who')} rule."
    project.add("w", briefed(rule, *steps, action("Last", "end"), END, inputs=inputs))
    project.add("inner", briefed("Inner rule.", action("Work", "end"), END))


def test_each_brief_is_shown_once_and_again_by_status(project, nested):
    run, briefs = project.json("start", "w"), []
    for target in ("a", "end", "end", "end"):
        briefs.append((run["brief"], project.json("status", "r1")["brief"]))
        run = project.answer(run, target)
    both = "Outer rule.\n\nInner rule."
    assert briefs == [
        ("Outer rule.", "Outer rule."),
        ("Inner rule.", both),
        ("", both),
        ("", "Outer rule."),
    ]


def test_every_prompt_has_the_briefs(project, nested):
    prompts = []

    def answer(step):
        prompts.append(step.prompt)
        return step.choices[0]

    handlers = Handlers(first=answer, work=answer, last=answer)
    project.module("w").W().start().run(handlers)
    assert all(each.startswith("Outer rule.") for each in prompts)
    assert ["Inner rule." in each for each in prompts] == [False, True, True, False]


def test_a_migration_shows_a_brief_that_a_caller_has_gained(project):
    project.add("inner", workflow(action("Work", "end"), END))
    project.add("w", workflow(call("Go", "end"), END))
    project.json("start", "w")
    project.add("w", briefed("A rule.", call("Go", "end"), END))
    assert project.json("migrate", "r1")["brief"] == "A rule."


def test_an_expression_that_raises_stops_before_the_step_is_shown(project):
    step = action("Work", "end", text=value("6 // n") + when("n > 2", " Many."))
    project.add("w", workflow(step, END, inputs={"n": "int"}))
    run = project.json("start", "w", "n=0", code=3)
    assert run["stop"]["reason"] == "error"
    assert project.resolve(run, "retry", "n=3")["text"].startswith("2 Many.")


def test_a_file_in_the_brief_must_be_as_it_was_checked(project):
    steps = [
        gate("Check", "pause", code=f"test -s {var('plan')}"),
        action("Pause", "ready"),
        gate("Ready", "send", code="true"),
        action("Send", "end", irreversible=True),
    ]
    project.add("w", briefed(var("plan"), *steps, END, inputs={"plan": "path"}))
    project.write("plan", "first")
    run = project.json("start", "w", "plan=plan")
    project.write("plan", "second")
    run = project.answer(run, "ready", code=3)
    assert run["stop"]["reason"] == "changed"
    assert project.resolve(run, "retry")["status"] == "waiting"


@pytest.mark.parametrize(
    ("question", "is_seen"),
    [
        (value("r"), True),
        (value("r['file']"), True),
        (when("r['n'] > 0", var("r")), True),
        (value("r['n']"), False),
        (when("r['n'] > 5", var("r")), False),
        (when("r['file'] != ''", "There is a file."), False),
    ],
)
def test_a_person_approves_only_the_files_that_are_shown(project, question, is_seen):
    steps = [
        action("Read", "edit", text=var("r"), kind="ask_human"),
        action("Edit", "again"),
        action("Again", "check", text=question, kind="ask_human"),
        gate("Check", "apply", "r['n'] > 0"),
        script("Apply", f"echo {var('r')}", irreversible=True),
    ]
    record = {"type": "record", "fields": {"file": "path", "n": "int"}}
    project.add("w", workflow(*steps, END, inputs={"r": record}))
    project.write("plan", "first")
    run = project.json("start", "w", 'r={"file": "plan", "n": 1}', code=3)
    run = project.resolve(run, "edit")
    project.write("plan", "second")
    run = project.resolve(project.answer(run, "again", code=3), "check", code=None)
    assert run["status"] == ("finished" if is_seen else "needs_person")


@pytest.mark.parametrize("is_stored", [False, True])
def test_scripts_callees_and_text_share_the_runs_folder(project, is_stored):
    python = f'open({RUN_DIR} + "/b", "w")'
    steps = [
        script("Shell", 'touch "$STATEMARK_RUN_DIR/a"', "go"),
        call("Go", "show"),
        action("Show", "end", text=RUN_DIR),
    ]
    project.write("statemark.toml", 'state_dir = "my state"\n')
    project.add("w", workflow(*steps, END))
    project.add("inner", workflow(script("Write", python, language="python"), END))
    machine = project.module("w").W
    texts = [
        project.json("start", "w")["text"] if is_stored else machine().start().text
        for _ in range(2)
    ]
    one, other = (Path(text.splitlines()[0]) for text in texts)
    assert one != other and one.parent == project.root / "my state" / "runs"
    assert sorted(each.name for each in one.iterdir()) == ["a", "b"]


def test_a_folder_that_only_a_callers_brief_names_is_made(project):
    project.add("w", briefed(RUN_DIR, call("Go", "end"), END))
    project.add("inner", workflow(action("Work", "end"), END))
    assert Path(project.json("start", "w")["brief"]).is_dir()


@pytest.mark.parametrize(
    ("code", "kept"),
    [("true", 0), ("echo $STATEMARK_RUN_DIR", 1), (f"echo {RUN_DIR}", 1)],
)
def test_the_folder_is_kept_if_a_script_names_it(project, code, kept):
    project.add("w", workflow(script("Run", code), END))
    project.json("start", "w")
    assert len(list(project.root.glob(".statemark/runs/*"))) == kept


def test_a_restored_run_keeps_its_folder(project):
    project.add("w", workflow(action("Show", "end", text=RUN_DIR), END))
    machine = project.module("w").W
    run = machine().start()
    assert machine.restore(run.snapshot()).text == run.text


def test_a_list_has_its_lines_to_itself(project):
    step = action("A", "end", text=f"Files: {value('files')}Mind them.")
    project.add("w", workflow(step, END, inputs={"files": "list"}))
    text = project.json("start", "w", 'files=["a", "b"]')["text"]
    assert text.startswith("Files: \n- a\n- b\nMind them.")


def test_a_brief_is_shown_anew_when_its_value_changes(project):
    steps = action("A", "b"), action("B", "end"), END
    project.add("inner", briefed(f"Only {var('t')}.", *steps, inputs={"t": "str"}))
    each = {"for_each": {"t": "['x', 'x', 'y']"}, "goto_on_success": "end"}
    project.add("w", workflow(section("Each", "call", workflow="inner", **each), END))
    run, briefs = project.json("start", "w"), []
    while run["status"] == "waiting":
        briefs.append(run["brief"])
        run = project.answer(run, run["choices"][0]["target"])
    assert briefs == ["Only x.", "", "", "", "Only y.", ""]
