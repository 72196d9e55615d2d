"""From files to workflows: spellings, sections, directives, settings and names."""

import pytest
from kit import END, action, config, section, undo, workflow
from statemark.project.root import find_project
from statemark_cli.main import run as run_cli

SIMPLE = workflow(action("Work", "end"), END)
DONNA = """\
# Old style

```toml donna
id = "primary"
kind = "donna.lib.workflow"
start_operation_id = "say.hello"
```

## Last

```toml donna
id = "the-end"
kind = "donna.lib.finish"
fsm_mode = "final"
```

Bye.

## Hello

```toml donna config
id = "say.hello"
kind = "donna.lib.output"
next_operation_id = "run"
fsm_mode = "start"
```

Hello.

## Background

```toml donna
kind = "donna.lib.text"
```

## Run

```toml donna
kind = "donna.lib.run_script"
save_stdout_to = "said"
goto_on_success = "ask"
goto_on_failure = "the-end"
```

```bash donna script
printf hi
```

## Ask

```toml donna
kind = "donna.lib.request_action"
```

It said {{ donna.lib.task_variable("said") }}. `{{ donna.lib.goto("the-end") }}`
"""


def steps(project, source):
    project.add("a", source)
    return list(project.json("show", "a")["steps"])


def shown(project, text):
    project.add("sub/a", workflow(section("End", "finish", text)))
    return project.json("start", "sub/a")["text"]


def names(project):
    return sorted(each["name"] for each in project.json("list")["workflows"])


@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_donnas_spellings(project, start, newline):
    project.add("old.donna", start + DONNA.replace("\n", newline))
    run = project.json("start", "old")
    assert run["messages"] == [{"step": "say.hello", "text": "Hello."}]
    assert run["text"] == "It said hi. `statemark next r1.1 the-end`"
    assert project.answer(run, "@/workflows/old.donna.md:the-end")["text"] == "Bye."


@pytest.mark.parametrize(
    "block",
    [
        '```json statemark\n{"id": "x", "kind": "finish"}\n```',
        "```yaml donna config\nid: x\nkind: finish\n```",
        '~~~~toml statemark\nid = "x"\nkind = "finish"\n~~~~',
    ],
)
def test_config_languages(project, block):
    assert steps(project, workflow(f"## End\n\n{block}")) == ["x"]


@pytest.mark.parametrize(
    "language, body",
    [("json", "{"), ("json", "[1]"), ("yaml", "a: ["), ("yaml", "- a"), ("toml", "a")],
)
def test_a_broken_config_block_is_a_diagnostic(project, language, body):
    project.add("a", workflow(f"## End\n\n```{language} statemark\n{body}\n```"))
    assert "bad-config" in dict(project.findings())


def test_notes_and_nested_headings_are_no_steps(project):
    body = "### Deep\n\n> ## Quoted\n\n- ## Listed\n\n```\n## Fenced\n```"
    source = workflow(
        "## Plain note\n\nAn example:\n\n```toml\nkind = 'finish'\n```",
        section("Typed note", "text"),
        f"<!--\n{section('Dropped', 'finish', '{{ broken(')}\n-->",
        section("End", "finish", body),
    )
    assert steps(project, source) == ["end"]
    assert project.json("start", "a")["text"] == body


@pytest.mark.parametrize(
    "heading, id",
    [("(Run) `mypy` -- 2!", "run_mypy_2"), ("Größe ÄNDERN", "größe_ändern")],
)
def test_default_ids(project, heading, id):
    assert steps(project, workflow(section(heading, "finish"))) == [id]


def test_templates_can_produce_steps(project):
    repeated = section("Say {{ n }}", "output", "Hi.", next="say_{{ n + 1 }}")
    loop = "{% for n in [1, 2] %}\n" + repeated + "\n\n{% endfor %}"
    source = workflow(loop, section("Say 3", "finish"))
    assert steps(project, source) == ["say_1", "say_2", "say_3"]


def test_path_and_include(project):
    project.write("notes.md", "## Raw {{ goto('x') }}")
    project.write("workflows/b.txt", "")
    text = '{{ path("../b.txt") }}|{{ path("../b.txt", mode="absolute") }}|'
    assert shown(project, text + '{{ include("@/notes.md") }}').split("|") == [
        "@/workflows/b.txt",
        f"{project.root}/workflows/b.txt",
        "## Raw {{ goto('x') }}",
    ]


def test_workflows_directive_lists_by_tag(project):
    project.add("tagged", workflow(END, tags=["fix"]))
    project.add("other", workflow(END))
    text = shown(project, '{{ workflows("fix") }}')
    assert "tagged" in text and "A sample." in text and "other" not in text


@pytest.mark.parametrize(
    "text",
    ["${{ github.sha }}", "a {# b", "`${#a[@]} {{.State}} {{ path }} printf '{%s}'`"],
)
def test_other_braces_stay_as_typed(project, text):
    assert shown(project, text) == text


@pytest.mark.parametrize(
    "text", ['`{{ gotto("end") }}`', "{{ goto }}", "{{ lipsum() }}", "{{ [1]|random }}"]
)
def test_a_wrong_directive_is_reported_on_its_line(project, text):
    source = workflow(action("Work", "end", text=text), END)
    project.add("a", source)
    line = source.splitlines().index(text) + 1
    assert [at for _, at in project.findings()] == [line]


def test_settings_files_rank_within_one_folder(project):
    ranked = {
        "donna.toml": 'workflow_dirs = ["d"]',
        "pyproject.toml": '[tool.statemark]\nworkflow_dirs = ["p"]',
        "statemark.toml": 'workflow_dirs = ["s", "absent"]',
    }
    for file, text in ranked.items():
        project.write(f"{file[0]}/{file[0]}.md", SIMPLE)
    for file, text in ranked.items():
        project.write(file, text)
        assert names(project) == [file[0]]


def test_the_nearest_settings_give_the_root(project):
    inner = project.root / "inner"
    project.write("inner/deep/pyproject.toml", '[project]\nname = "statemark-user"')
    assert find_project(inner / "deep").root == project.root
    project.write("statemark.toml", "")
    project.write("inner/donna.toml", "version = 1")
    assert find_project(inner / "deep").root == inner


@pytest.mark.parametrize(
    "file, text, named",
    [
        ("statemark.toml", "workflow_dir = []", "workflow_dirs"),
        ("statemark.toml", 'output_dir = "../out"', "output_dir"),
        ("statemark.toml", "max_shown = true", "max_shown"),
        ("statemark.toml", "a = ", "TOML"),
        ("pyproject.toml", '[tool.statemark]\nworkflow_dirs = "w"', "workflow_dirs"),
    ],
)
def test_bad_settings_name_their_cause(project, file, text, named):
    project.write(file, text)
    message = project.json("list", code=1)["error"]["message"]
    assert file in message and named in message


def test_donnas_session_folder_is_listed_and_run_but_not_compiled(project):
    project.write("donna.toml", "version = 1")
    project.add("a", workflow(f"## Note\n\n{config(id='note')}", END))
    project.write(".session/donna/plan.donna.md", SIMPLE)
    assert names(project) == ["a", "plan"]
    assert project.json("start", "plan")["step"] == "work"
    project.json("compile")
    assert project.read("generated/a.py") and not project.read("generated/plan.py")


def test_output_and_state_folders_can_move(project):
    project.write("statemark.toml", 'output_dir = "src/out"\nstate_dir = "var/state"')
    project.add("a", SIMPLE)
    project.json("compile")
    project.json("start", "a")
    assert project.read("src/out/a.py") and project.read("var/state/.gitignore")
    assert not (project.root / ".statemark").exists()


def test_which_files_are_workflows(project):
    for file in ("a.md", "b.MD", "rfc/c.donna.md", "_part.md", "d.txt"):
        project.write(f"workflows/{file}", SIMPLE)
    project.add("README", "# Only prose\n\n```toml\nkind = 'finish'\n```\n")
    assert names(project) == ["a", "b", "rfc/c"]


@pytest.mark.parametrize(
    "name",
    [
        "rfc/plan",
        "@/workflows/rfc/plan.donna.md",
        "plan.donna.md",
        "../rfc/plan.donna.md",
    ],
)
def test_a_path_serves_as_a_name_from_any_folder(project, name, monkeypatch, capsys):
    project.add("rfc/plan.donna", SIMPLE)
    monkeypatch.chdir(project.root / "workflows/rfc")
    assert run_cli(["start", name]) == 0
    assert capsys.readouterr().out.startswith("rfc/plan › Work")
    assert project.json("status", "r1")["workflow"] == "rfc/plan"


def test_an_undo_does_not_depend_on_the_when_around_it(project):
    text = '{% call when("n > 1") %}\n\n' + undo("rm -r out") + "\n\n{% endcall %}"
    project.add("w", workflow(action("A", "end", text=text), END, inputs={"n": "int"}))
    assert [code for code, _ in project.findings()] == ["runtime-template"]
