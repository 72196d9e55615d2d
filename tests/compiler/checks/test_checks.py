"""Each mistake gets one diagnostic, in the right place, that says how to fix it."""

import re

import pytest
from kit import END, REPOSITORY, action, config, gate, script, section, var, workflow
from statemark.project.warnings import ALLOWABLE

PAGE = (REPOSITORY / "docs/reference/diagnostics.md").read_text(encoding="utf-8")
EXAMPLES = dict(
    re.findall(
        r"^### `([a-z-]+)`$.*?^````diff\n(.*?)^````$", PAGE, re.MULTILINE | re.DOTALL
    )
)
ERRORS = """bad-encoding too-large bad-structure bad-config unknown-key unknown-kind missing-key
missing-script duplicate-id unknown-target dead-end misplaced-goto bad-template runtime-template
bad-expression type-mismatch unset-in-expression unknown-workflow bad-call ungated-irreversible
unchecked-value name-clash falls-into"""


def diagnostics(project):
    return project.json("check", code=None)["diagnostics"]


def places(project):
    return [
        (each["code"], each["line"], each["column"]) for each in diagnostics(project)
    ]


def test_every_code_has_an_example():
    assert EXAMPLES.keys() == {*ERRORS.split(), *ALLOWABLE}


@pytest.mark.parametrize("side", "-+")
@pytest.mark.parametrize("code", EXAMPLES)
def test_the_examples(project, code, side):
    lines = [line[1:] for line in EXAMPLES[code].splitlines() if line[0] in (" ", side)]
    named = re.fullmatch(r"<!-- (.*) -->", lines[0])
    if lines[0] != "# Explicit":
        head = config(steps="##", inputs={"size": "int", "name": "str"})
        first = [] if lines[0].startswith("## ") else ["## Work"]
        lines = ["# Example", head, *first, *lines]
    text = "\n".join([*lines, END])
    project.add("lint", workflow(END, inputs={"level": "int"}))
    project.write(
        f"workflows/{named[1] if named else 'example.md'}",
        text.encode().replace(rb"\xe9", b"\xe9"),
    )
    assert {each["code"] for each in diagnostics(project)} == (
        {code} if side == "-" else set()
    )


def step(keys, text="", language="toml"):
    """A workflow whose step has its heading on line 5 and its first key on line 7."""
    head = config(inputs={"n": "int", "s": "str", "files": "list"})
    return f"# T\n{head}\n## A\n```{language} statemark\n{keys}\n```\n{text}\n\n{END}\n"


def branch(condition):
    return step(
        f'kind = "branch"\nwhen = [{{ if = "{condition}", goto = "end" }}]\notherwise = "end"'
    )


GO, SH = '{{ goto("end") }}', "```bash statemark script\ntrue\n```"
ASK, GATE = 'kind = "request_action"\n', 'kind = "gate"\nnext = "end"\n'
RUN = 'kind = "run_script"\ngoto_on_success = "end"\ngoto_on_failure = "end"\n'
MACRO = '{% macro go() %}\n{{ goto("edn") }}\n{% endmacro %}\n{{ go() }}'
LOOP = '{% for i in range(3) %}\nTry {{ goto("edn") }}\n{% endfor %}'

# The file; the code, line and column of its one diagnostic; words of the message or hint.
MISTAKES = [
    (step(ASK + 'next = "end"'), "unknown-key", 8, 1, GO),
    (step('kind = "output"\ngoto = "end"'), "unknown-key", 8, 1, "mean `next`"),
    (
        step(RUN.replace("goto_on_success", "next"), SH),
        "unknown-key",
        8,
        1,
        "mean `goto_on_success`",
    ),
    (step(RUN + 'command = "make"'), "unknown-key", 10, 1, "bash statemark script"),
    (step(RUN, "```bash\nmake\n```"), "missing-script", 5, 1, "only `bash`"),
    (step(RUN + 'timeout = "soon"', SH), "bad-config", 10, 1, "seconds"),
    (step(RUN + 'env = { CI = "1" }', SH), "bad-config", 10, 9, "in the script"),
    (step('type = "request_action"', GO), "unknown-key", 7, 1, "mean `kind`"),
    (step('kind = "shell"'), "unknown-kind", 7, 1, "mean `run_script`"),
    (step("kind = finish"), "bad-config", 7, 8, "quotes"),
    (
        step(ASK + '[inputs]\nq = "str"', GO + var("q")),
        "unknown-key",
        8,
        2,
        "under the title",
    ),
    (step(ASK + 'outputs = ["f"]', GO), "bad-config", 8, 1, '{ name = "str" }'),
    (
        step(ASK + '[outputs]\nf = "list[string]"', GO),
        "bad-config",
        9,
        1,
        'items = "str"',
    ),
    (step(ASK + '[outputs]\nf = "The file"', GO), "bad-config", 9, 1, "`help`"),
    (
        step(ASK + '[outputs]\nf = { type = "str", description = "x" }', GO),
        "unknown-key",
        9,
        21,
        "mean `help`",
    ),
    (
        step(ASK + '[outputs]\nf = { type = "str", required = true }', GO),
        "unknown-key",
        9,
        21,
        "Remove it",
    ),
    (step(GATE + 'require = "n > 1"'), "unknown-key", 9, 1, "[[rules]]"),
    (step(GATE + '[rules]\nrequire = "n > 1"'), "bad-config", 9, 2, "[[rules]]"),
    (
        step('kind = "gate"\n[[rules]]\nrequire = "n > 1"\nnext = "end"'),
        "unknown-key",
        10,
        1,
        "Move `next`",
    ),
    (
        step(GATE + '[[rules]]\nrequire = "n > 1"\n[[rules]]\nrequire = "file"'),
        "bad-expression",
        12,
        1,
        "mean `files`",
    ),
    (branch("n > 1 && n < 3"), "bad-expression", 8, 11, "`and`"),
    (branch("var('n') > 1"), "bad-expression", 8, 11, "bare name"),
    (branch("n = 1"), "bad-expression", 8, 11, "`==`"),
    (branch("$n > 1"), "bad-expression", 8, 11, "bare name"),
    (branch("inputs.n > 1"), "bad-expression", 8, 11, "bare name"),
    (branch("s == null"), "bad-expression", 8, 11, "`None`"),
    (branch("s == done"), "bad-expression", 8, 11, "'done'"),
    (branch("files.length > 0"), "bad-expression", 8, 11, "len(files)"),
    (branch("s.startswith('a')"), "bad-expression", 8, 11, "slice"),
    (branch("n == '1'"), "type-mismatch", 8, 11, "int(…)"),
    (step(ASK, '{{ goto("finish") }}'), "unknown-target", 10, 1, "`a`, `end`"),
    (step(ASK, MACRO), "unknown-target", 11, 1, "mean `end`"),
    (step(ASK, LOOP), "unknown-target", 11, 5, "mean `end`"),
    (
        step('{"kind": "output",\n  "next": "edn"}', language="json"),
        "unknown-target",
        8,
        3,
        "mean `end`",
    ),
    (
        step(
            "kind: branch\notherwise: end\nwhen:\n  - if: n > 1\n    goto: edn",
            language="yaml",
        ),
        "unknown-target",
        11,
        5,
        "mean `end`",
    ),
    (step("kind = “finish”"), "bad-config", 7, 8, "curly"),
    (step('kind\u00a0= "finish"'), "bad-config", 7, 5, "no-break space"),
    (step(ASK, "{{ goto(“end”) }}"), "bad-template", 10, 9, "curly"),
]


@pytest.mark.parametrize(
    "text, code, line, column, words", MISTAKES, ids=[each[-1] for each in MISTAKES]
)
def test_a_mistake(project, text, code, line, column, words):
    project.add("w", text)
    assert places(project) == [(code, line, column)]
    assert words in "{message} {hint}".format(**diagnostics(project)[0])


def test_the_slices_that_hints_offer_compile(project):
    project.add("w", branch("s[:2] == 'ab' or s[-2:] == 'ab'"))
    assert places(project) == []


def test_several_mistakes_have_no_follow_on_noise(project):
    project.add(
        "w",
        step(
            'kind = "branch"\nwhen = [{ condition = "n > 1", next = "end" }]\nelse = "end"'
        ),
    )
    assert places(project) == [
        ("unknown-key", 8, 11),
        ("unknown-key", 8, 32),
        ("unknown-key", 9, 1),
    ]


def test_a_mistake_in_an_include_is_reported_there(project):
    project.write("workflows/_part.md", 'Work.\nThen {{ goto("edn") }}\n')
    project.add("w", step(ASK, '{% include "@/workflows/_part.md" %}'))
    assert places(project) == [("unknown-target", 2, 6)]
    assert diagnostics(project)[0]["file"] == "workflows/_part.md"


def test_text_has_a_caret_and_a_hint(project):
    project.add("w", step(ASK, '完了 {{ goto("edn") }}'))
    printed = project.cli("check")
    assert printed.code == 1
    assert (
        "workflows/w.md:10:4: error[unknown-target]: There is no step `edn`.\n"
        '  10 | 完了 {{ goto("edn") }}\n'
        "     |      ^\n"
        "     = Did you mean `end`?\n"
    ) in printed.out


def test_the_example_path_is_one_that_shows_the_problem(project):
    project.add(
        "w",
        workflow(
            action("Pick", "check", "skip"),
            gate("Check", "send", code="true"),
            section("Skip", "output", next="send"),
            script("Send", "true", irreversible=True),
            END,
        ),
    )
    (found,) = diagnostics(project)
    assert found["path"] == ["pick", "skip", "send"]
    assert "pick → skip → send" in found["message"]


@pytest.mark.parametrize("where", ["step", "workflow", "settings", "another step"])
def test_strict_fails_on_a_warning_unless_it_is_allowed(project, where):
    def allow(place):
        return {"allow": ["no-exit"]} if place == where else {}

    project.add(
        "w",
        workflow(
            action("A", "b", **allow("another step")),
            action("B", "b", **allow("step")),
            **allow("workflow"),
        ),
    )
    if where == "settings":
        project.write("statemark.toml", 'allow = ["no-exit"]')
    assert project.cli("check").code == 0
    assert project.cli("check", "--strict").code == (where == "another step")


def test_an_error_cannot_be_allowed(project):
    project.add("w", step(ASK + 'allow = ["dead-end"]'))
    assert places(project) == [("dead-end", 5, 1), ("unknown-allow", 8, 1)]


def test_github_annotations_are_escaped(project, monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    project.add("a,b", step('kind = "5%\\n::x"'))
    assert project.cli("check", "--format", "github").out.startswith(
        "::error file=workflows/a%2Cb.md,line=7,col=1,title=unknown-kind::workflows/a,b.md:7:1: There is no kind `5%25%0A::x`."
    )


@pytest.mark.parametrize(
    "setting, meant",
    [('workflow_dir = ["x"]', "workflow_dirs"), ('allow = ["no-exits"]', "no-exit")],
)
def test_a_misspelt_setting_gets_a_suggestion(project, setting, meant):
    project.write("statemark.toml", setting)
    printed = project.cli("check", "--strict")
    assert printed.code != 0
    assert f"mean `{meant}`" in printed.out + printed.err
