"""Files as people save them give the machine that the clean file gives."""

import re

import pytest
from kit import END, action, script, var, without_hashes, workflow

CLEAN = workflow(
    script(
        "Look around", "cat <<END\nseen \\\nall\nEND", "decide", save_stdout_to="seen"
    ),
    action("Decide", "look_around", "end", text=f"Two\nlines: {var('seen')}"),
    END,
)
SAVED = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 le": CLEAN.encode("utf-16"),
    "utf-16 be": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "padded lines": CLEAN.replace("\n", " \t\n"),
    "front matter": "---\n# a comment\nname: {{ x }}\n---\n" + CLEAN,
    "preamble": "<!-- a\n## b\n-->\n![badge](x.svg)\n\nSome words.\n\n" + CLEAN,
    "underlined": re.sub(
        r"^## (.+)",
        r"\1\n---",
        CLEAN.replace("# Sample", "Sample\n==="),
        flags=re.MULTILINE,
    ),
    "closing hashes": re.sub(r"^#+ .+", r"\g<0> ###", CLEAN, flags=re.MULTILINE),
    "tildes": CLEAN.replace("```", "~~~~"),
    "long fences": CLEAN.replace("```", "`````"),
    "indented fences": re.sub(
        r"(?s)```.*?```", lambda fence: "   " + fence[0].replace("\n", "\n   "), CLEAN
    ),
    "loud info": CLEAN.replace("bash statemark script", "  BASH   Statemark  Script "),
    "commented step": CLEAN.replace(
        "## End", f"<!--\n{action('Old', 'gone', text='{{ x')}\n-->\n\n## End"
    ),
}


def machine(project, content):
    project.add("w", content)
    assert project.findings() == []
    return without_hashes(project.module("w").__loader__.get_source(None))


@pytest.mark.parametrize("name", SAVED)
def test_saved_file_gives_the_same_module(project, name):
    assert machine(project, SAVED[name]) == machine(project, CLEAN)


def test_an_authors_hard_line_break_stays(project):
    project.add("w", workflow(action("A", "end", text="one  \ntwo"), END))
    assert project.json("start", "w")["text"].startswith("one  \ntwo")


@pytest.mark.parametrize(
    "data", [CLEAN.replace("Two", "Zwölf").encode("latin-1"), CLEAN.encode("utf-16-le")]
)
def test_another_encoding_is_named(project, data):
    project.add("w", data)
    assert [code for code, _ in project.findings()] == ["bad-encoding"]


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_settings_as_windows_saves_them(project, encode):
    project.write(
        "statemark.toml", encode('# Ours\nworkflow_dirs = [".\\\\my flows"]\n')
    )
    project.write("my flows/w.md", CLEAN)
    assert [each["name"] for each in project.json("list")["workflows"]] == ["w"]


@pytest.mark.parametrize(
    "braces",
    [
        "${#a[@]}",
        "{{.State}}",
        "${{ github.sha }}",
        "{{ path }}",
        "{{ range .Items }}",
        "{%s}",
        "{{a}",
        "{{ x | y }}",
    ],
)
def test_foreign_braces_stay_beside_real_jinja(project, braces):
    text = f"{{{{ 6 * 7 }}}} `{braces}`\n\n```\n{braces}\n```"
    project.add("w", workflow(action("A", "end", text=text), END))
    assert project.json("start", "w")["text"].startswith(
        f"42 `{braces}`\n\n```\n{braces}\n```"
    )


def test_a_readme_that_shows_a_workflow_is_none(project):
    project.add("README", f"# Notes\n\n````markdown\n{CLEAN}````\n")
    assert project.json("list")["workflows"] == []


def test_installed_packages_are_not_searched_for_workflows(project):
    project.write("statemark.toml", 'workflow_dirs = ["."]')
    for folder in ("mine", "node_modules/theirs", "venv/lib/site-packages/theirs"):
        project.write(f"{folder}/w.md", CLEAN)
    assert [each["name"] for each in project.json("list")["workflows"]] == ["mine/w"]
