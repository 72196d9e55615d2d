"""What diagrams say about choices: the author's words, checks and risks."""

import re
import subprocess

import kit
import pytest
from statemark.model.text import Goto, Text, Var
from statemark_compiler.emit.labels import choice_words
from test_diagrams import AWKWARD, texts

HEAD = '# Sample\n\n```toml statemark\nsteps = "##"\n```\n\n'
CHECK = "```bash statemark verify\ntest -e ok\n```\n\n"


def text_of(source):
    """`@a` is a choice, and `$n` a value."""
    holes = {"@": Goto, "$": Var}
    parts = filter(None, re.split(r"([@$]\w)", source))
    return Text(tuple(holes[p[0]](p[1]) if p[0] in holes else p for p in parts))


@pytest.mark.parametrize(
    "source, expected",
    [
        ("- If so → `@a`\n- Otherwise -> `@b`.", {"a": ["If so"], "b": ["Otherwise"]}),
        ("- **If `a_b`** [fails](x.md) → *`@a`*", {"a": ["If a_b fails"]}),
        ("- It broke.\n  Twice → `@a`", {"a": ["It broke. Twice"]}),
        ("- Red → `@a`\n- Blue → `@a`", {"a": ["Red", "Blue"]}),
        ("- Over $n → `@a`", {"a": ["Over ‹n›"]}),
        ("1. If it fails, `@a`.", {"a": ["If it fails"]}),
        ("4. If you made changes, do `@a`.", {"a": ["If you made changes"]}),
        ("If all pass, proceed to @a.", {"a": ["If all pass"]}),
        ("- Nothing to do: `@a`", {"a": ["Nothing to do"]}),
        (
            "Work.\nIf tests\nfail, @a\nIf not, @b",
            {"a": ["If tests fail"], "b": ["If not"]},
        ),
        ("- `@a` if it fails.", {"a": ["if it fails"]}),
        ("Run `@a` when it is green.", {"a": ["when it is green"]}),
        ("Tell them of `@a` when you can.", {}),
        ("`@a` if yes, `@b` if no", {}),
        ("Work.\n\n3. `@a`\n4. Then `@b`", {}),
        ("When it is done: `@a`\n\nTo approve: `@b`", {}),
        ("word " * 30 + "@a", {}),
        ("```\nIf so, @a\n```\n\nIf not, @b", {"b": ["If not"]}),
    ],
)
def test_the_words_of_a_choice(source, expected):
    assert choice_words(text_of(source)) == expected


def labels(chart):
    shown = re.findall(r'\|"([^"]*)"\|', chart)
    return [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), each) for each in shown]


def test_a_verified_step_tells_guarded_choices_from_the_rest(project):
    arrows = "- Done → next\n- Stuck → fail\n\n"
    project.add("w", f"{HEAD}## Work\n\n{arrows}{CHECK}## Rest\n\nSit.\n")
    chart = project.cli("show", "w", "--format", "mermaid").out
    assert labels(chart) == ["Done<br>(verified)", "Stuck<br>(not verified)"]
    assert '"Work<br>VERIFIED"' in chart and '"Rest"' in chart


@pytest.mark.parametrize("words", [*AWKWARD, "%%{init: 1}%% |x|"])
def test_words_stay_text(project, words):
    project.add("w", f"{HEAD}## Work\n\n- ` {words} ` → finish\n")
    assert labels(project.cli("show", "w", "--format", "mermaid").out) == [words]
    assert words in texts(project.cli("show", "w", "--format", "svg").out)


def picture_of_change(project, old, new):
    project.add("w", old)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
        subprocess.run([*git, *command], cwd=project.root, check=True)
    project.add("w", new)
    return project.cli("diff", "--format", "markdown").out.partition("```mermaid")[2]


def test_a_way_round_a_gate_is_marked_and_not_green(project):
    rest = kit.gate("Hold", "end", "1 > 0", allow=["constant-rule"]), kit.END
    old = kit.workflow(kit.action("Work", "hold"), *rest)
    new = kit.workflow(kit.action("Work", "hold", "end", "work"), *rest)
    chart = picture_of_change(project, old, new)
    assert labels(chart) == ["(+) RISKY", "(+)"]
    links = [line for line in chart.splitlines() if "->" in line]
    colours = {
        links[int(number)].split('"')[1]: colour
        for number, colour in re.findall(r"linkStyle (\S+) stroke:(#\w+)", chart)
    }
    assert colours == {"(+) RISKY": "#d1242f", "(+)": "#2da44e"}


def test_a_dropped_check_is_marked_on_its_step(project):
    old = f"{HEAD}## Work\n\nWork.\n\n{CHECK}"
    chart = picture_of_change(project, old, old.replace(CHECK, ""))
    assert '"(changed) RISKY Work"' in chart


def test_other_words_make_no_new_transition(project):
    old = f"{HEAD}## Work\n\n- Done → finish\n"
    chart = picture_of_change(project, old, old.replace("Done", "All done"))
    assert labels(chart) == ["All done"] and "(changed) Work" in chart
