"""The examples and links in the documentation are true."""

import re
import shlex
import subprocess
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from kit import REPOSITORY
from markdown_it import MarkdownIt
from statemark_compiler.read.sections import default_id
from statemark_compiler.read.steps import COMMON_KEYS, KINDS

PAGES = ["README.md"] + sorted(
    path.relative_to(REPOSITORY).as_posix() for path in REPOSITORY.glob("docs/**/*.md")
)


def read(page):
    return (REPOSITORY / page).read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt().enable("table").parse(read(page))


def fences(page, language):
    return [
        each.content
        for each in tokens(page)
        if each.type == "fence" and each.info == language
    ]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
        for opener, title in pairwise(tokens(page))
        if opener.type == "heading_open"
    }


@pytest.mark.parametrize("page", ["README.md", "docs/format.md", "docs/plain.md"])
def test_complete_workflows_have_no_diagnostics(project, page):
    examples = [each for each in fences(page, "markdown") if each.startswith("# ")]
    assert examples
    for example in examples:
        project.add(default_id(example.partition("\n")[0]), example)
    assert len(project.json("list")["workflows"]) == len(examples)
    assert project.findings() == []


def test_the_readme_shows_real_runs(project):
    project.add("fix", fences("README.md", "markdown")[0])
    project.write("Makefile", "test:\n\t@echo 'FAILED test_sum: 3 != 2'; false\n")
    project.write(
        ".claude/skills/release/SKILL.md",
        "Never push to main.\n\n## 1. Bump the version\n\n"
        "Raise the version in pyproject.toml.\n\n## 2. Tag\n\nTag the commit.\n",
    )
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    shown = "".join(fences("README.md", "console")[:2]).split("$ statemark ")[1:]
    assert len(shown) == 3
    for each in shown:
        command, _, output = each.partition("\n")
        rest = project.cli(*shlex.split(command)).out
        for part in filter(None, output.split("...\n")):
            _, found, rest = rest.partition(part)
            assert found, part


def test_the_readme_quotes_the_real_class():
    (excerpt,) = [
        each for each in fences("README.md", "python") if each.startswith("class ")
    ]
    rest = read("generated/review.py")
    for part in re.split(r" +\.\.\.\n", excerpt):
        _, found, rest = rest.partition(part)
        assert found, part


def test_the_format_names_every_kind_and_key():
    names = {*KINDS, *COMMON_KEYS}.union(*(keys for _, keys, _ in KINDS.values()))
    page = read("docs/format.md")
    assert {name for name in names if f"`{name}`" not in page} == set()


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    inline = [child for each in tokens(page) for child in each.children or ()]
    links = [each.attrGet("href") or each.attrGet("src") for each in inline]
    for link in map(urlsplit, filter(None, links)):
        if link.scheme:
            continue
        here = REPOSITORY / page
        target = here.parent / unquote(link.path) if link.path else here
        assert target.exists(), link.geturl()
        if link.fragment and target.suffix == ".md":
            assert unquote(link.fragment) in anchors(target), link.geturl()
