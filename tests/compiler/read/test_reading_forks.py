"""One mistake in a `parallel` step gives one diagnostic, at its line."""

import pytest
from kit import END, FAIL, action, branch, config, fork, gate, section, workflow

X = {"x": "int"}
A, B = "### A\n\nWork.", "### B\n\nWork."
SETS_X = branch("A", outputs=X)
PLAIN = section("Fork", "parallel")


def classic(*sections):
    return workflow(*sections, END, FAIL)


def plain(*sections, steps="##"):
    return workflow(*sections, steps=steps)


@pytest.mark.parametrize(
    ("text", "code", "line", "said"),
    [
        (
            classic(fork(SETS_X, branch("B", outputs={"x": "str"}))),
            "bad-config",
            '"str"',
            "branch `a` too",
        ),
        (classic(fork(SETS_X, SETS_X)), "duplicate-id", "### A", "id `a`"),
        (
            classic(
                fork(A + ' {{ goto("on") }} {{ goto("end") }}'), action("On", "end")
            ),
            "bad-structure",
            "goto(",
            "no transitions",
        ),
        (
            classic(fork(SETS_X, B, need=3, ok="g"), gate("G", "end", "x > 0")),
            "bad-config",
            "need = 3",
            "only 2",
        ),
        (
            classic(fork(branch("A", "parallel"), "#" + SETS_X)),
            "bad-structure",
            '"parallel"',
            "call a workflow",
        ),
        (
            classic(fork(SETS_X, branch("B"))).replace("parallel", "paralel"),
            "unknown-kind",
            "paralel",
            "`parallel`",
        ),
        (
            classic(action("Do", "end"), SETS_X, branch("B")),
            "bad-structure",
            "```toml",
            'kind = "parallel"',
        ),
        (classic(fork("#" + SETS_X)), "bad-structure", "```toml", "`###` heading"),
        (
            classic(fork(f"### A\n\n{config(rules=[])}")),
            "bad-structure",
            "### A",
            "call a workflow",
        ),
        (
            classic(fork(f"{A}\n\n```bash statmark script\ntrue\n```")),
            "dropped-fence",
            "statmark",
            "never runs",
        ),
        (
            classic(fork(f"{A} Do it with care.\n---\nMore.")),
            "accidental-heading",
            "---",
            "ends the step",
        ),
        (
            classic(action("Do", "end", "fail"), fork(A, B)),
            "unreachable-step",
            "## Fork",
            "`fork`",
        ),
        (
            plain(PLAIN, A, B, "- success → finish\n- failure → fail"),
            "bad-structure",
            "success",
            "above its first branch",
        ),
        (
            plain("## Do\n\n- Go → [A](#a)", PLAIN, A),
            "unknown-target",
            "(#a)",
            "is a branch",
        ),
        (
            plain(PLAIN, "### Finish\n\nWork."),
            "bad-structure",
            "### Finish",
            "another `id`",
        ),
        (
            plain(PLAIN, "- failure → [Fix](#fix)", A, "## Fix\n\n- Then → fail"),
            "falls-into",
            "## Fork",
            "`fix`",
        ),
    ],
)
def test_one_mistake_gives_one_diagnostic(project, text, code, line, said):
    project.add("w", text)
    (found,) = project.json("check", code=None)["diagnostics"]
    assert found["code"] == code and line in text.split("\n")[found["line"] - 1]
    assert said in f"{found['message']} {found['hint']}"


@pytest.mark.parametrize(
    "text",
    [
        plain("## Part", f"#{PLAIN}", f"#{A}", f"#{B}", steps="###"),
        plain(
            PLAIN.replace("Fork", "1. Fork"), "### 1.1 A", "### 1.2 B", steps="numbered"
        ),
        plain("## Fork\n\n```yaml statemark\nkind: parallel\n```", A, B),
        plain(
            '## Fork\n\n```json statemark\n{"limit": 2, "kind": "parallel"}\n```', A, B
        ),
        plain(PLAIN, '{% for each in "AB" %}\n### {{ each }}\n\nWork.\n{% endfor %}'),
    ],
)
def test_ways_to_write_two_branches(project, text):
    project.add("w", text)
    assert project.findings() == []
    assert [each["branch"] for each in project.json("start", "w")["open"]] == ["a", "b"]
