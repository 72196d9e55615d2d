"""Checking a stranger's file is bounded, runs none of its code and stays in the project."""

import json
import resource
import sys

import pytest
from kit import END, action, script, workflow

GREEDY = [
    "{{ 9**(9**9) }}",
    "{{ 'a' * 10**10 }}",
    "{{ 'a'|center(10**9) }}",
    "{{ 'a'.zfill(10**9) }}",
    "{{ range(10**9)|list }}",
    "{{ '%999999999d' % 1 }}",
    "{{ '{:{}}'.format(1, 999999999) }}",
    "{{ ('a' * 99999)|replace('a', 'b' * 99999) }}",
    "{{ range(99999)|join('b' * 99999) }}",
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "{% set n = namespace(a='x') %}{% for i in range(99) %}{% set n.a = n.a ~ n.a %}{% endfor %}",
    "{% set n = namespace(a=[1]) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}{{ n.a }}",
    "x" * 11_000_000,
    "x\n" * 2_000_000,
    "{{ " * 5000,
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_each_limit_holds_under_a_memory_cap(project):
    for number, text in enumerate(GREEDY):
        project.add(f"w{number}", workflow(action("A", "end", text=text), END))
    process = project.spawn(
        "check",
        "--json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    found = json.loads(process.communicate()[0])["diagnostics"]
    assert {each["file"] for each in found if each["code"] == "too-large"} == {
        f"workflows/w{n}.md" for n in range(len(GREEDY))
    }


@pytest.mark.parametrize(
    "text",
    [
        "{% include 'w.md' %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ ''.__class__ }}",
        "{{ lipsum() }}",
        "{{ [1]|random }}",
    ],
)
def test_what_the_sandbox_refuses(project, text):
    project.add("w", workflow(action("A", "end", text=text), END))
    assert [code for code, _ in project.findings()] == ["bad-template"]


@pytest.mark.parametrize(
    "path",
    [
        "@/../secret.md",
        "../../secret.md",
        "@/link.md",
        "@/folder/secret.md",
        "{outside}",
    ],
)
@pytest.mark.parametrize("form", ['{{{{ include("{}") }}}}', '{{% include "{}" %}}'])
def test_nothing_outside_the_project_is_read(project, path, form):
    secret = project.root.parent / "secret.md"
    secret.write_text("SECRET {{ oops")
    (project.root / "link.md").symlink_to(secret)
    (project.root / "folder").symlink_to(secret.parent)
    project.add(
        "w",
        workflow(
            action("A", "end", text=form.format(path.format(outside=secret))), END
        ),
    )
    printed = project.cli("compile")
    assert (
        printed.code == 1
        and "outside the project" in printed.out
        and "SECRET" not in printed.out
    )


def test_links_out_of_the_project_are_neither_read_nor_written(project):
    outside = project.root.parent / "outside"
    outside.mkdir()
    (outside / "w.md").write_text(workflow(action("Secret", "end"), END))
    (project.root / "workflows/folder").symlink_to(outside)
    (project.root / "generated").symlink_to(outside)
    assert project.json("list")["workflows"] == []
    assert "outside the project" in project.json("compile", code=1)["error"]["message"]
    (project.root / "workflows/w.md").symlink_to(outside / "w.md")
    printed = project.cli("check")
    assert printed.code == 1 and "Secret" not in printed.out
    assert [each.name for each in outside.iterdir()] == ["w.md"]


def test_checking_and_compiling_run_nothing(project):
    inputs = {"id": {"type": "ref", "fetch": "touch ran", "default": "x"}}
    project.add("w", workflow(script("A", "touch ran"), END, inputs=inputs))
    project.json("compile")
    module = project.root / "generated/w.py"
    module.write_text(module.read_text() + "\nopen('ran', 'w')\n")
    for arguments in (
        ["check"],
        ["compile", "--check"],
        ["list"],
        ["show", "w"],
        ["compile"],
    ):
        project.cli(*arguments)
    assert not (project.root / "ran").exists()
