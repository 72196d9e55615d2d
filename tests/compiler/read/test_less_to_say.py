"""What a plain workflow may leave out, and its short ways to retry and to show records."""

import pytest
from kit import config


def script(code):
    return f"```bash statemark script\n{code}\n```"


def add(project, *parts):
    project.add("w", "\n\n".join(["# W", *parts]) + "\n")


def kinds(project):
    return [each["kind"] for each in project.json("show", "w")["steps"].values()]


def test_a_script_alone_makes_a_workflow_but_only_in_a_workflow_folder(project):
    add(project, "## Test", script("touch ran"), "## Ask", "Look.")
    assert kinds(project) == ["run_script", "request_action", "finish", "finish"]
    project.write("docs/w.md", project.read("workflows/w.md"))
    assert project.cli("start", "docs/w.md").code == 1
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    "keys, kind",
    [
        ({"rules": [{"require": "n > 0"}]}, "gate"),
        ({"workflow": "w", "with_": {"n": "n - 1"}}, "call"),
        ({"when": [{"if": "n > 0", "goto": "fail"}]}, "branch"),
        ({"duration": "1s"}, "wait"),
        ({"reads": ["n"]}, "function"),
        ({"outcome": "success"}, "finish"),
        ({"kind": "ask_human"}, "ask_human"),
    ],
)
def test_a_key_gives_the_kind(project, keys, kind):
    add(project, config(inputs={"n": "int"}), "## Do", config(**keys))
    assert kinds(project)[0] == kind


@pytest.mark.parametrize("retry_on, tries", [("failure", 3), ("transient", 1)])
def test_retries_may_cover_any_failure(project, retry_on, tries):
    keys = config(retries=2, retry_delay=0, retry_on=retry_on)
    add(project, "## Fetch", keys, script("echo x >> tries; exit 3"))
    assert project.json("start", "w", code=4)["status"] == "failed"
    assert project.read("tries").count("x") == tries


@pytest.mark.parametrize("more", [{}, {"irreversible": True}])
def test_retry_on_needs_retries_that_are_allowed(project, more):
    ask = ("## Ask", config(kind="ask_human"))
    add(project, *ask, "## Pay", config(retry_on="failure", **more), script("true"))
    assert len(project.findings()) == 1


@pytest.mark.parametrize(
    "rows, shown",
    [
        (
            '[{"a": "x|y", "b": 1}, {"b": 2, "a": ""}]',
            "| a | b |\n| --- | --- |\n| x\\|y | 1 |\n|  | 2 |",
        ),
        ('[{"a": "x\\ny"}]', "- a: x\n    y"),
        ('[{"a": 1}, {"b": 2}]', "- a: 1\n- b: 2"),
    ],
)
def test_like_records_are_a_table(project, rows, shown):
    add(project, config(inputs={"rows": "json"}), "## Read", '{{ value("rows") }}')
    assert shown in project.json("start", "w", f"rows={rows}")["text"]
