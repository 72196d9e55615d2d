"""The settings of a step's agent, from the source to whoever answers it."""

import re

import pytest
from kit import END, action, branch, fork, section, verify, workflow
from test_diff import commit

DEFAULTS = {"model": "small", "tools": ["edit", "read"], "timeout": "10m"}


def settings_of(project):
    steps = project.json("show", "w")["steps"].items()
    return {
        name: tuple(each["agent"][key] for key in DEFAULTS)
        for name, each in steps
        if "agent" in each
    }


def test_a_steps_own_settings_replace_the_defaults_one_by_one(project):
    steps = (
        action("A", "b"),
        action("B", "c", model="gpt-5.1", tools=[]),
        action("C", "d", timeout=5),
        action("D", "end", kind="ask_human"),
    )
    project.add("w", workflow(*steps, END, agent=DEFAULTS))
    assert settings_of(project) == {
        "a": ("small", ["read", "edit"], 600),
        "b": ("gpt-5.1", [], 600),
        "c": ("small", ["read", "edit"], 5),
    }


def test_beside_a_verify_the_timeout_is_the_checks(project):
    checked = action(
        "A", "end", text=verify("true"), timeout=5, agent={"timeout": "1h"}
    )
    project.add("w", workflow(checked, END))
    step = project.module("w").MACHINE.a
    assert (step.timeout, step.agent_timeout) == (5, 3600)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "smal"}, "Did you mean `small`?"),
        ({"model": "Large"}, "Did you mean `large`?"),
        ({"model": "--yolo"}, "an agent's own name"),
        ({"tools": ["write"]}, "some of `read`, `edit`, `shell`, `web`"),
        ({"tools": "read"}, "a list"),
        ({"effort": "hihg"}, "Did you mean `high`?"),
        ({"role": "a=b"}, 'such as "reviewer"'),
        ({"session": True}, 'such as "author"'),
        ({"timeout": "soon"}, "a duration"),
        ({"agent": {"tool": ["read"]}}, "Did you mean `tools`?"),
        ({"agent": "claude"}, "a table"),
        ({"model": "small", "agent": {"model": "large"}}, "given once"),
        ({"kind": "ask_human", "model": "small"}, "no key `model`"),
    ],
)
def test_a_mistake_is_one_error(project, keys, said):
    project.add("w", workflow(action("A", "end", **keys), END))
    [found] = project.json("check", code=1)["diagnostics"]
    assert said in f"{found['message']} {found['hint']}"


def test_an_agent_and_a_handler_are_told(project):
    project.add("w", workflow(action("A", "b"), action("B", "end", **DEFAULTS), END))
    assert "For this step" not in project.cli("start", "w").out
    printed = project.cli("next", "r1.1", "b").out
    [line] = [each for each in printed.splitlines() if "For this step" in each]
    assert all(each in line for each in ("model small", "tools read, edit", "10m"))
    told = []

    class Handlers:
        def a(self, step):
            told.append(step.agent)
            return step.choices[0]

        b = a

    project.module("w").MACHINE().run(Handlers())
    shown = project.json("status", "r1")["agent"]
    assert told == [dict.fromkeys(shown), shown]


def test_effort_role_and_session_are_drawn_and_diffed(project):
    keys = {"effort": "low", "role": "critic", "session": "notes"}
    project.add("w", workflow(action("A", "end"), END))
    commit(project)
    project.add("w", workflow(action("A", "end", **keys), END))
    assert project.json("start", "w")["agent"].items() >= keys.items()
    drawn = project.cli("show", "w", "--format", "dot").out
    assert all(f"{key}: {value}" in drawn for key, value in keys.items())
    changes = project.json("diff")["changes"]
    assert not any(each["risky"] for each in changes)
    assert all(value in str(changes) for value in keys.values())


def test_a_session_has_one_role(project):
    steps = action("A", "b"), action("B", "end", role="critic")
    project.add("w", workflow(*steps, END, agent={"session": "author"}))
    [found] = project.json("check", code=1)["diagnostics"]
    assert "an earlier step of `author` has no role" in found["message"]


@pytest.mark.parametrize(
    "setting", ['roles = "x"', '[roles]\na = ""', "[roles]\na = 1"]
)
def test_a_wrong_table_of_roles_is_refused(project, setting):
    project.write("statemark.toml", setting)
    assert "`roles`" in project.json("list", code=1)["error"]["message"]


def test_each_branch_has_its_own(project):
    both = fork(branch("A", model="large"), branch("B", tools=["web"]), failed=None)
    project.add("w", workflow(both, END))
    first, second = project.json("start", "w")["open"]
    assert (first["agent"]["model"], second["agent"]["model"]) == ("large", None)
    assert "only the tools web" in project.cli("status", second["ticket"]).out
    assert "tools: web" in project.cli("show", "w", "--format", "dot").out


@pytest.mark.parametrize(
    ("after", "is_risky"),
    [
        ([action("A", "end", tools=["read", "edit", "shell"])], True),
        ([action("A", "end", tools=["web"])], True),
        ([action("A", "end")], True),
        ([action("A", "end", tools=["read"], model="large", timeout=5)], False),
        ([action("A", "b", tools=["read", "edit"]), action("B", "end")], True),
        (
            [
                action("A", "b", tools=["read", "edit"]),
                action("B", "end", tools=["edit"]),
            ],
            False,
        ),
    ],
)
def test_wider_tools_are_risky(project, after, is_risky):
    project.add("w", workflow(action("A", "end", tools=["read", "edit"]), END))
    commit(project)
    project.json("start", "w")
    project.add("w", workflow(*after, END))
    assert any(each["risky"] for each in project.json("diff")["changes"]) == is_risky
    assert ("error" in project.json("migrate", "r1", code=None)) == is_risky


@pytest.mark.parametrize(
    "setting",
    [
        'models = "x"',
        '[models]\nsmall = "x"',
        '[models.a]\ntiny = "x"',
        "[models.a]\nsmall = 1",
    ],
)
def test_a_wrong_table_of_models_is_refused(project, setting):
    project.write("statemark.toml", setting)
    assert "[models." in project.json("list", code=1)["error"]["message"]


READS = action("A", "end", tools=["read"])


def calling(name, title="A", to="end"):
    return section(title, "call", workflow=name, goto_on_success=to)


def first(steps):
    """A step for the run to wait at, in both versions."""
    title = re.search(r"#+ (\w+)", steps[0])[1]
    return [action("First", title.lower())]


def is_risky(project):
    return any(each["risky"] for each in project.json("diff")["changes"])


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([READS], [calling("free")], True),
        ([READS], [calling("outer", "B")], True),
        ([READS], [calling("reads", "B")], False),
        ([calling("reads")], [calling("free")], True),
        ([calling("reads")], [action("A", "end")], True),
        ([calling("free")], [calling("reads")], False),
        (
            [calling("free", "F", "a"), calling("reads")],
            [calling("free", "F", "a"), calling("free")],
            True,
        ),
        (
            [action("F", "a"), READS],
            [action("F", "b"), action("B", "end", text="New.")],
            True,
        ),
        (
            [action("F", "a"), READS],
            [action("F", "a"), action("A", "b", tools=["read"]), action("B", "end")],
            False,
        ),
        ([action("A", "end")], [calling("free")], False),
        ([calling("empty")], [calling("free")], False),
    ],
)
def test_wider_tools_through_a_call_or_a_new_name(project, before, after, expected):
    project.add("reads", workflow(READS, END))
    project.add("free", workflow(action("A", "end"), END))
    project.add("outer", workflow(calling("free"), END))
    project.add("empty", workflow(END))
    project.add("w", workflow(*first(before), *before, END))
    commit(project)
    project.json("start", "w")
    project.add("w", workflow(*first(after), *after, END))
    assert is_risky(project) == expected
    assert ("error" in project.json("migrate", "r1", code=None)) == expected


@pytest.mark.parametrize(("keys", "expected"), [({}, True), ({"tools": []}, False)])
def test_wider_tools_in_a_renamed_file(project, keys, expected):
    project.add("w", workflow(READS, END))
    commit(project)
    next(project.root.rglob("w.md")).unlink()
    project.add("v", workflow(action("A", "end", **keys), END))
    assert is_risky(project) == expected
