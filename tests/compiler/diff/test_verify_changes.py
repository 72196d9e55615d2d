"""A `verify` is a gate to `diff`, and the rest of its step is an agent's step."""

import pytest
from kit import END, FAIL, section, var, verify, workflow
from test_diff import commit

CHECK = verify(f"sh check.sh {var('limit')}")
EARLY = section("Early", "finish")


def version(check=CHECK, words="Work.", targets=("end", "work"), more=(), **keys):
    gotos = "".join(f'{{{{ goto("{each}") }}}}' for each in targets)
    step = section("Work", "request_action", f"{words}{gotos}\n\n{check}", **keys)
    inputs = {
        "limit": {"type": "int", "default": 5},
        "mood": {"type": "int", "default": 7},
    }
    return workflow(step, END, *more, inputs=inputs, brief=True)


def changes(project, old, new):
    project.write("check.sh", "exit 1")
    project.add("w", old)
    commit(project)
    project.add("w", new)
    return [(e["change"], e["risky"]) for e in project.json("diff")["changes"]]


SHOWING = version(words=var("mood"))
NARROW = version(verify_on=["end"])
EDITS = {
    "removed": (version(), version(""), [("script-changed", True)]),
    "added": (version(""), version(), [("script-changed", False)]),
    "changed": (version(), version(verify("true")), [("script-changed", True)]),
    "retries": (version(), version(retries=9), [("setting-changed", True)]),
    "narrowed": (version(), NARROW, [("setting-changed", True)]),
    "widened": (NARROW, version(), [("setting-changed", False)]),
    "reworded": (version(), version(words="Toil."), [("wording-changed", False)]),
    "a new brief": (
        version(),
        version(more=[section("Rules", "text", "Be kind.")]),
        [("wording-changed", False)],
    ),
    "what it reads": (
        version(),
        version().replace('"default" = 5', '"default" = 6'),
        [("value-changed", True)],
    ),
    "what it shows": (
        SHOWING,
        SHOWING.replace('"default" = 7', '"default" = 8'),
        [("value-changed", False)],
    ),
    "a way to give up": (
        version(),
        version(targets=("end", "work", "fail"), more=[FAIL]),
        [("transition-added", False), ("step-added", False)],
    ),
    "a way round": (
        NARROW,
        version(targets=("end", "work", "early"), more=[EARLY], verify_on=["end"]),
        [("transition-added", True), ("step-added", False)],
    ),
    "a renamed target": (
        version(),
        version(targets=("done", "work")).replace("## End", "## Done"),
        [("step-renamed", False)],
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_edits(project, name):
    old, new, expected = EDITS[name]
    assert changes(project, old, new) == expected


def test_the_reason_names_the_verify(project):
    changes(project, version(), version(""))
    assert "RISKY: the `verify` of `work` is gone" in project.cli("diff").out


def test_a_file_that_the_check_runs(project):
    assert changes(project, version(), version()) == []
    project.write("check.sh", "exit 0")
    (change,) = project.json("diff")["changes"]
    assert change["risks"] == ["the verified step `work` uses it"]


def test_the_brief_is_part_of_an_irreversible_instruction(project):
    ask = section("Ask", "ask_human", '{{ goto("act") }}')
    act = section("Act", "request_action", '{{ goto("end") }}', irreversible=True)
    old = workflow(ask, act, END, brief=True)
    new = old.replace("A sample.", "Deploy to prod.")
    assert changes(project, old, new) == [("wording-changed", True)]
