"""How Markdown that was not written for statemark is cut into steps."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import Scratch

TWO = "## 1. Look\n\nLook.\n\n## 2. Tidy\n\nTidy.\n"


def shown(project, text, *options):
    project.write("x.md", text)
    assert project.json("check", "x.md", *options)["diagnostics"] == []
    return project.json("show", "x.md", *options)


def walk(project, *options):
    """All that two whole runs show: one in JSON, and one as text."""
    run, in_json = project.json("start", "x.md", *options), []
    twin = f"r{int(run['run'][1:]) + 1}"
    as_text = [project.cli("start", "x.md", *options).out]
    while run["status"] == "waiting":
        in_json += [run["brief"], run["title"], run["text"]]
        (choice,) = run["choices"]
        ticket = run["ticket"].replace(run["run"], twin)
        as_text.append(project.cli("next", ticket, choice["target"]).out)
        run = project.answer(run, choice["target"])
    assert run["status"] == "finished"
    return "\n".join(in_json), "\n".join(as_text)


@pytest.mark.parametrize(
    ("headings", "ids"),
    [
        ("## Step 1: Look|## Notes|## Step 2: Tidy", "look tidy"),
        (
            "# Guide|## Process|### Phase 1 – Plan|#### 1.1 Read|### Phase 2 – Do",
            "plan do",
        ),
        ("# 5 whys|## 1. Ask|## 2. Ask", "ask ask_2"),
        ("# Step 1: Ask|## 1. Who|# Step 2: Tell", "ask tell"),
        ("## 1. Fail|## 2. Finish|## 3. Finish", "fail finish_2 finish_3"),
        (
            "## 🚀 1. Launch|## **2.** 设计|## 3. ✅|## 4. ???",
            "launch 设计 step_3 step_4",
        ),
        ("1\\. Not this\n---|Step 1: Look\n---|Step 2: Tidy\n---", "look tidy"),
        ("## Top 10 tips|## Python 3 support|## 1. Alone", "x"),
        ("## 1. Look|```\n## 2. Quoted\n```|## 2. Tidy|~~~\n## 3. Open", "look tidy"),
    ],
)
def test_the_numbered_headings_are_the_steps(project, headings, ids):
    text = "".join(f"{each}\n\nText.\n\n" for each in headings.split("|"))
    assert list(shown(project, text)["steps"]) == [*ids.split(), "finish"]


def test_headings_with_no_letters_or_with_python_words(project):
    text = "##\n\n## ✨\n\n## class\n\n## __init__\n\n## a-b\n\n## a b\n\n## -1\n"
    steps = shown(project, text, "--steps", "##")["steps"]
    assert list(steps)[:3] == ["step", "step_2", "class"] and len(steps) == 8
    assert "__init__" in walk(project, "--steps", "##")[0]
    for form in ("mermaid", "dot", "svg"):
        drawn = project.json("show", "x.md", "--steps", "##", "--format", form)
        assert "a b" in drawn["diagram"]


@pytest.mark.parametrize(
    "matter",
    [
        "---\nname: secret\nargument-hint: [a] [b]\n---\n",
        "---\ndescription: Use: when\n\nContext: secret\n<example>\n---\n",
        "---\n\n# a comment\nname: |\n  secret\n  ---\n...\n",
        "---\nTitle: secret\nTags:\n- a\n---\n",
        '\n--- \n{ "name": "secret" }\n---\n',
        '+++\ntitle = "secret"\n+++\n',
        "---\n---\n",
    ],
)
def test_front_matter_is_skipped(project, matter):
    assert shown(project, f"{matter}Rule.\n\n{TWO}")["brief"] == "Rule."


@pytest.mark.parametrize(
    "opening",
    [
        "---\n\n# Title\n\nKeep this.\n\n---",
        "---\n# Title\n\nusage: keep this\n\n---",
        "---\nNote: be careful\n\nKeep this.\n\n---",
        "---\nname: never closed",
    ],
)
def test_text_after_a_rule_is_no_front_matter(project, opening):
    assert shown(project, f"{opening}\n\n{TWO}")["brief"] == opening


def test_a_file_of_front_matter_alone_runs_with_a_note(project):
    project.write("x.md", "---\ndescription: Nothing yet\n---\n")
    printed = project.cli("start", "x.md")
    assert printed.code == 0 and "nothing but front matter" in printed.err
    project.write("x.md", "\n")
    assert project.findings("x.md") == [("bad-structure", 1)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files(project, encoding):
    text = f"---\nname: x\n---\nRègle.\n\n{TWO}"
    assert shown(project, text) == shown(
        project, text.replace("\n", "\r\n").encode(encoding)
    )


@pytest.mark.parametrize(
    "example",
    [
        '````markdown\n```toml statemark\nsteps = "##"\n```\n````',
        '```markdown\n# Mine\n```toml statemark\nsteps = "##"\n```',
        '```toml\nsteps = "##"\n```',
        '{% include "gone.md" %} {{ goto("x") }} {% raw %} {# $1',
    ],
)
def test_an_example_of_a_workflow_is_only_text(project, example):
    assert example in shown(project, f"{TWO}\n{example}\n")["steps"]["tidy"]["text"]


@pytest.mark.parametrize(
    "block",
    [
        *(
            f'```{info}\nsteps = "##"\n```'
            for info in ("toml", "statemark", "toml statemrak", "statemark toml", "")
        ),
        "'''toml statemark\nsteps = \"##\"\n'''",
        '``toml statemark\nsteps = "##"\n``',
    ],
)
def test_a_mistyped_title_block_is_an_error_on_its_line(project, block):
    project.add("w", f"# Mine\n\n{block}\n\n{TWO}")
    assert project.findings("workflows/w.md") == [("bad-structure", 3)]
    refused = project.json("start", "workflows/w.md", code=1)
    assert "toml statemark" in refused["diagnostics"][0]["hint"]
    assert "Line 3 looks like a config block" in project.cli("check").out
    assert project.json("start", "workflows/w.md", "--steps", "##")["step"] == "look"


def test_steps_in_the_front_matter_are_no_title_block(project):
    project.write("x.md", f'---\nsteps: "##"\n---\n{TWO}')
    assert project.findings("x.md") == [("bad-structure", 2)]


def test_a_script_with_no_title_block_is_refused(project):
    project.write("x.md", f"{TWO}\n```bash statemark script\ntouch ran\n```\n")
    assert project.findings("x.md") == [("bad-structure", 9)]
    printed = project.cli("start", "x.md", "--steps", "numbered")
    assert printed.code == 0 and "only text, line 9 too" in printed.err


_BEFORE = [
    *("", "", "# ", "## ", "### ", "## 1. ", "## Step 2:  ", "### 3) ", "#### 1.1 "),
    *("- ", "> ", "> ## 1. ", "    ", "\t", "```", "````", "~~~", "<!-- ", "<div>"),
    *("[a]: ", "| ", "Note: "),
]
_AFTER = [
    *("", "", " {{ x }}", " {% if", " $ARGUMENTS", " <b>", " -->", " → next"),
    *(' """ \\', " \\N{x}", " 设计 ✅", " a\u2028b", " a\u00a0b\tc", " %s {0}"),
]
_BARE = ["", "", "---", "===", "```", "~~~", "+++", "...", "</div>", "## Finish"]
_LINES = st.lists(
    st.tuples(st.sampled_from(_BEFORE), st.sampled_from(_AFTER))
    | st.sampled_from(_BARE),
    max_size=20,
)


@settings(max_examples=30)
@given(_LINES, st.sampled_from(["", "##", "###", "numbered"]), st.booleans())
def test_no_line_is_lost(tmp_path_factory, drawn, way, has_front_matter):
    project = Scratch(tmp_path_factory.mktemp("skill"))
    lines = [
        each if isinstance(each, str) else f"{each[0]}W{number}w{each[1]}"
        for number, each in enumerate(drawn)
    ]
    matter = "---\nname: x\n---\n" if has_front_matter else "Intro.\n\n"
    project.write("x.md", "\n".join([f"{matter}## 1. A\n### 1. B", *lines]))
    options = ["--steps", way] if way else []
    assert project.json("check", "x.md", *options)["diagnostics"] == []
    for seen in walk(project, *options):
        for line, each in zip(lines, drawn, strict=True):
            if not isinstance(each, str):
                assert seen.count(line.lstrip("#").strip()) == 1, line


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (f"{TWO}## Examples\n### Example 1: Hall\n### Example 2: Yard", "look tidy"),
        (f"# T\n{TWO}# A worked example\n## Step 1: A\n## Step 2: B", "look tidy"),
        ("## Option 1: Fast\n## Option 2: Slow", "x"),
        ("## Set up\n### Step 1: Look\n## Work\n### Step 2: Tidy", "look tidy"),
        ("Do:\n\n1. **Look** around\n   - twice\n2. Tidy. Then rest.", "look tidy"),
        ("1. Look:\n\n```\nls\n```\n\n2. Tidy", "look tidy"),
        ("## Steps\n1. Look\n2. Tidy\n## Rollback steps\n1. A\n2. B", "look tidy"),
        ("Deploy it.\n## Rollback\n1. Look\n2. Tidy", "x"),
        ("# Roll back\n## Rollback\n1. Look\n2. Tidy", "look tidy"),
        ("## 1. Look\n## 2. Tidy\n## 3. Rollback\n## 4. Troubleshooting", "look tidy"),
        ("## 1. Look\n## 2. Roll back the flag", "look roll_back_the_flag"),
        ("## 1a. Mac\nA.\n## 1b. PC\nB.\n## 2. Tidy", "mac_1b_pc tidy"),
        ("**1. Look**\n\n**2.5 GB** is much.\n\n**2.** Tidy", "look tidy"),
        ("The report should contain:\n\n1. Look\n2. Tidy", "x"),
        ("Never do these:\n\n1. Look\n2. Tidy", "x"),
        ("Choose one of these:\n\n1. Look\n2. Tidy", "x"),
        ("1. [Look](#look)\n2. [Tidy](#tidy)\n## Look\n## Tidy", "x"),
        ("## 404 Not Found\n## 500 Server Error", "x"),
        ("## 1. Purpose\n## 2. Procedure\n1. Look\n2. Tidy\n## 3. Links", "look tidy"),
        ("## Edit the rules\n### Step 1: Look\n### Step 2: Tidy", "look tidy"),
        ("**Step 1: Look**\n\nWell.\n\n**Step 2.** Tidy", "look tidy"),
        ("1. Look\n\n```\nls\n```\n\n1. Tidy", "look tidy"),
        ("1. Look\n\nIf it fails, wait:\n\n2. Tidy", "look tidy"),
        ("## Before\n- [ ] Look\n## After\n- [x] Tidy", "look tidy"),
        (
            "## Rules\n1. A\n2. B\n## Workflow\n1. Look\n1. Tidy\n## End\n- [ ] C\n- [ ] D",
            "look tidy",
        ),
    ],
)
def test_the_steps_are_its_one_sequence(project, text, ids):
    assert list(shown(project, f"{text}\n")["steps"]) == [*ids.split(), "finish"]


def test_an_item_is_shown_as_typed_and_a_closing_remark_is_for_all(project):
    found = shown(project, "Hi.\n\n1. Look\n   - twice\n2. Tidy\n\nNever delete.\n")
    assert found["steps"]["look"]["text"].startswith("1. Look\n   - twice\n\nWhen")
    assert found["brief"] == "Hi.\n\nNever delete."


def test_equal_sequences_are_one_step_until_one_is_chosen(project):
    project.write("x.md", "## Mac\n1. Brew\n2. Run\n## Linux\n1. Apt\n2. Run\n")
    assert "`--steps 2` gives the 2 from line 5" in project.cli("start", "x.md").err
    assert project.json("start", "x.md", "--steps", "2")["step"] == "apt"
    assert project.cli("start", "x.md", "--steps", "3").code == 1


def test_words_stand_for_arguments(project):
    project.write("x.md", "On $ARGUMENTS.\n\n## 1. Fix $ARGUMENTS\n\n## 2. Test\n")
    run = json.loads(
        project.cli("start", "x.md", "--json", "--", "a=@b", "--x", "{{ y }}").out
    )
    assert run["brief"] == "On a=@b --x {{ y }}." and "Fix a=@b" in run["text"]
    assert run["title"] == "1. Fix …"
    assert project.json("start", "x.md")["brief"] == "On $ARGUMENTS."
    project.write("x.md", TWO)
    assert "has no $ARGUMENTS" in project.cli("start", "x.md", "--", "12").err


@pytest.mark.parametrize(
    ("matter", "model", "tools"),
    [
        (
            "model: haiku\nallowed-tools: Bash(git add:*), Grep",
            "haiku",
            ["read", "shell"],
        ),
        (
            "model: inherit\nallowed-tools:\n- Edit\n- mcp__x__y\nname: Bash",
            None,
            ["read", "edit"],
        ),
        ("name: x", None, None),
    ],
)
def test_front_matter_holds_for_the_agent(project, matter, model, tools):
    agent = shown(project, f"---\n{matter}\n---\n{TWO}")["steps"]["tidy"]["agent"]
    assert (agent["model"], agent["tools"]) == (model, tools)
