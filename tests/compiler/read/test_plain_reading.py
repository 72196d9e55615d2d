"""Plain workflows: which headings are steps, which lines are transitions, and mistakes."""

import pytest
from kit import config
from statemark_compiler.checks import check
from statemark_compiler.read.workflow import read_workflow

SCRIPT = "```bash statemark script\ntrue\n```"
VERIFY = "```bash statemark verify\ntrue\n```"
MISSPELT = VERIFY.replace("statemark", "statmark")


def read(*parts, steps="##"):
    """The first part is on line 7, and each one-line part two lines further."""
    head = config(steps=steps, inputs={"n": "int"})
    return checked(f"# T\n{head}\n\n" + "\n\n".join(parts) + "\n")


def checked(text):
    document = read_workflow("w", "w.md", lambda _: text)
    check(document, lambda _: None)
    return document


def targets(document):
    assert not document.diagnostics
    steps = document.workflow.steps
    return {name: sorted(steps[name].targets()) for name in steps}


def text_of(text):
    return "".join(each if isinstance(each, str) else "<>" for each in text)


@pytest.mark.parametrize(
    "item",
    [
        "- Again → [A](#a)",
        "* Again -> [A](#a).",
        "1. **Again → [A](#a)**",
        "- Again → *[A](#A)*.",
        "- Again,\n  and again →\n  [A](#a)",
        "- Cases:\n  - Again → [A](#a 'title')",
        "- a → b → [A](#a)",
        "- [ ] Again→[A](#a)",
        "- Again → A",
        "- Again -> **a**.",
    ],
)
def test_an_arrow_however_it_is_written(item):
    found = targets(read("## A", f"{item}\n- Or → finish"))
    assert found == {"a": ["a", "finish"], "finish": []}


@pytest.mark.parametrize(
    "text",
    [
        "See [A](#a).",
        "- input → output",
        "- `x → [A](#a)`",
        "- `x → fail`",
        "```text\n- no → fail\n```",
        "    - no → fail",
        "- pending → failed",
        "- draft → review → A",
        "- If it is empty → next token",
        "- advance to node->a",
        "Open the menu File → A.",
        "For the details → [Part](#part)\n\n### Part",
        "### If red → fail",
        "| from | to |\n|---|---|\n| x → y | next |",
        "<pre>\n- no → fail\n</pre>",
        "```shell script\nmake\n```",
        '```json\n{"require": {"php": ">=8"}}\n```',
        "```toml statemark.toml\nmax_shown = 9\n```",
        "```yaml\nkind: Pod\n```",
        "Set:\n\n```toml\ntimeout = 5\n```",
        "<!--\n- no → fail\n-->",
        "- the docs → [here](https://example.com/#a)",
        "- a --> b",
        "- a word → next token",
    ],
)
def test_text_that_is_no_arrow(text):
    assert targets(read("## A", text)) == {"a": ["finish"], "finish": []}


def test_prose_with_an_arrow_may_stand_among_the_choices():
    found = targets(read("## A", "- input → output\n- Then → next"))
    assert found == {"a": ["finish"], "finish": []}


def test_a_link_goes_by_githubs_anchor_before_the_id():
    first = ["## Test", config(id="one"), "- More → [Test](#test-1)"]
    second = ["## Test", config(id="test"), "- Back → [Test](#test)\n- Or → next"]
    assert targets(read(*first, *second)) == {
        "one": ["test"],
        "test": ["finish", "one"],
        "finish": [],
    }


def test_renumbering_renames_nothing():
    for headings in (
        ["## 1. Build", "## 2. Ship"],
        ["### Step 7: Build", "### 9 Ship"],
    ):
        found = targets(read(*headings, steps="numbered"))
        assert list(found) == ["build", "ship", "finish"]


def test_the_brief_is_all_that_belongs_to_no_step():
    document = read(
        *("Intro.", "## Process", "In order.", "### 1. A", "Do a.", "#### 1.1 How"),
        *("### 2. B", "### Hints", "Be brief.", "## Rules", "Never lie."),
        steps="numbered",
    )
    brief = "Intro.|## Process|In order.|### Hints|Be brief.|## Rules|Never lie."
    assert text_of(document.workflow.brief) == brief.replace("|", "\n\n")
    assert "#### 1.1 How" in text_of(document.workflow.steps["a"].text)


def test_a_note_is_passed_over_and_fail_is_never_next():
    parts = ["## A", "## Aside", config(kind="text"), "## Fail", "Sorry.", "## B"]
    document = read(*parts, "- No → fail\n- Yes → next")
    assert targets(document)["a"] == ["b"]
    assert text_of(document.workflow.steps["fail"].text) == "Sorry."


def test_a_skill_becomes_a_workflow_by_its_title_block_alone():
    text = f"---\nname: tidy\n---\n\n{config(steps='##')}\n\nRules.\n\n## A\n\nWork.\n"
    document = checked(text)
    assert targets(document) == {"a": ["finish"], "finish": []}
    assert text_of(document.workflow.brief) == "Rules."


def test_an_explicit_workflow_has_no_arrows_and_a_brief_only_by_asking():
    step = f"## A\n\n{config(kind='finish')}\n\n- Then → fail\n"
    for head, brief in (("", ""), (config(brief=True), "Rules.")):
        document = checked(f"# T\n\n{head}\n\nRules.\n\n{step}")
        assert targets(document) == {"a": []}
        assert text_of(document.workflow.brief) == brief


def test_an_output_does_not_print_its_arrow():
    document = read("## A", config(kind="output"), "Said.", "- Then → finish")
    assert text_of(document.workflow.steps["a"].text) == "Said."


def test_an_arrow_to_a_failed_end_carries_no_outputs():
    document = read("## A", config(outputs={"n": "int"}), "- → next\n- No → fail")
    choices = document.workflow.steps["a"].choices
    assert {to: list(choices[to]) for to in choices} == {"finish": ["n"], "fail": []}


ROLLBACK = ["## Roll back", "Undo it.\n\n- Then → fail"]
MISTAKES = [
    ("unknown-target", 9, "`#build`", ["## Build", "- Again → [Build](#biuld)"]),
    ("unknown-target", 11, "`#a`", ["## A", "### Part", "- So → [Part](#part)"]),
    ("unlinked-arrow", 9, "→ [Repair](#repair)", ["## Repair", "- Bad → Repiar"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Bad → B, and say why"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Bad → go back to B"]),
    ("unlinked-arrow", 9, "`fail`", ["## B", "- Bad → abort"]),
    ("unlinked-arrow", 9, "`fail`", ["## B", "- Bad → go back to step 1"]),
    ("unlinked-arrow", 9, "`- Bad → [B](#b)`", ["## B", "- **Bad**: [B](#b)"]),
    ("unlinked-arrow", 9, "`finish`", ["## B", "- Good → Gone\n- Bad → fail"]),
    ("unlinked-arrow", 9, "`- If so → [B](#b)`", ["## B", "- If so, go to [B](#b)."]),
    ("unlinked-arrow", 9, "`- no → fail`", ["## B", "> - no → fail"]),
    ("unlinked-arrow", 9, "`- If not → fail`", ["## B", "If not → fail."]),
    ("unlinked-arrow", 9, "`- yes → next`", ["## B", "- yes → next, no → fail"]),
    ("unlinked-arrow", 9, "`- No → fail`", ["## B", "- No → `fail`"]),
    ("unlinked-arrow", 9, "`- No → fail`", ["## B", "- No → fial"]),
    ("unlinked-arrow", 10, "→ fail", ["## B", "<details>\n- Bad → fail\n</details>"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "    - Bad → [B](#b)"]),
    ("unlinked-arrow", 11, "→ [B](#b)", ["## B", "|a|b|\n|-|-|\n| Bad | → [B](#b) |"]),
    ("unlinked-arrow", 13, "`- failure → [A](#a)`", ["## A", SCRIPT, "- failure: A"]),
    ("unlinked-arrow", 13, "`- failure → fail`", ["## A", SCRIPT, "failure → fail"]),
    (
        "unlinked-arrow",
        15,
        "`- success → [A](#a)`",
        ["## A", SCRIPT, "|on|go|\n|-|-|\n| success | [A](#a) |"],
    ),
    ("dropped-fence", 13, "statemark verify", ["## A", SCRIPT, MISSPELT]),
    ("dropped-fence", 11, "statemark verify", ["## A", "# Later", MISSPELT]),
    ("dropped-fence", 9, "own", ["## A", f"<details>{VERIFY}\n</details>"]),
    ("dropped-fence", 9, "toml statemark", ["## A", "```toml\nmax_visits = 2\n```"]),
    (
        "falls-into",
        7,
        "`- success → finish`",
        ["## A", SCRIPT, "- success → next\n- failure → Mend", "## Mend", "- So → A"],
    ),
    (
        "falls-into",
        7,
        "`- Good → finish`",
        ["## A", "- Bad → Roll back\n- Good → next", *ROLLBACK],
    ),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Again => [B](#b)"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Again --> [B](#b)"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Again → [B](#b) at once"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Again → [B](b)"]),
    ("unlinked-arrow", 9, "→ [B](#b)", ["## B", "- Again → [it](w.md#b)"]),
    ("unlinked-arrow", 9, "→ fail", ["## B", "- No → fail (and say why)"]),
    ("unlinked-arrow", 9, "→ fail", ["## B", "- No → fail\nOr go on."]),
    ("unlinked-arrow", 9, "→ next", ["## B", "- Yes → next step"]),
    ("unlinked-arrow", 9, "→ finish", ["## B", "- Done → finsh"]),
    ("unlinked-arrow", 9, "→ fail", ["## B", "- No => fail"]),
    ("unlinked-arrow", 9, "`- Again → [B](#b)`", ["## B", "Again → [B](#b)"]),
    ("bad-structure", 13, "`exit 2`", ["## A", SCRIPT, "- If it works → next"]),
    (
        "bad-structure",
        14,
        "one",
        ["## A", SCRIPT, "- failure → fail\n- failure → next"],
    ),
    ("bad-structure", 11, "Remove", ["## A", "## Finish", "- Again → [A](#a)"]),
    ("bad-structure", 7, "Add a way on", ["## A", "- No → fail", VERIFY]),
    ("bad-structure", 13, "gate", ["## A", SCRIPT, VERIFY]),
    (
        "bad-structure",
        14,
        "goes back",
        ["## A", config(kind="gate", rules=[{"require": "n > 1"}]), "- failure → fail"],
    ),
    (
        "missing-key",
        10,
        'kind = "set"',
        ["## A", config(with_={"n": 1})],
    ),
    ("goto-in-note", 11, '"##"', ["## A", "# Later", "- Again → [A](#a)"]),
    ("unknown-target", 9, "`#a`", ["## A", "- Yes → [B](#b)\n- No → fail", VERIFY]),
    ("unlinked-arrow", 10, "`fail`", ["## A", "- Yes → next\n- No → stop"]),
    ("unlinked-arrow", 9, "`fail`", ["## A", "- No → back to step 1\n- Yes → next"]),
    ("unlinked-arrow", 13, "`fail`", ["## A", SCRIPT, "- exit 2 → skip"]),
    (
        "unlinked-arrow",
        13,
        "failure → [A]",
        ["## A", SCRIPT, "- On failure, go to [A](#a)"],
    ),
    (
        "dropped-fence",
        9,
        "toml statemark",
        ["## A", '```toml\nkind = "ask_human"\n```'],
    ),
    ("duplicate-id", 9, "`id`", ["## 1. Test", "## 2. Test"]),
    ("dropped-fence", 9, "statemark verify", ["## A", "```bash verify\ntrue\n```"]),
    ("dropped-fence", 9, "statemark script", ["## A", "```bash script\ntrue\n```"]),
    ("accidental-heading", 10, "blank line", ["## A", "Do all of it.\n---\nMore."]),
    (
        "falls-into",
        7,
        "- success → finish",
        ["## Smoke", SCRIPT, "- failure → [Roll back](#roll-back)", *ROLLBACK],
    ),
    (
        "falls-into",
        16,
        "→ fail",
        ["## A", SCRIPT, "- failure → [Mend](#mend)\n- success → finish", "## Mend"],
    ),
    (
        "unknown-target",
        10,
        "`finish`",
        ["## A", config(verify_on=["finsh"]), VERIFY],
    ),
]


@pytest.mark.parametrize("code, line, hint, parts", MISTAKES)
def test_a_mistake_gets_one_diagnostic_on_its_line_with_the_fix(
    code, line, hint, parts
):
    found = read(*parts).diagnostics
    assert [(each.code, each.place.line) for each in found] == [(code, line)]
    assert hint in found[0].hint


def test_an_arrow_may_name_a_step_by_its_title():
    routes = "- success → Ship it\n- failure → 2. Wipe"
    parts = ["## 1. Test", SCRIPT, routes, "## 2. Wipe", "- So → fail", "## 3. Ship it"]
    assert targets(read(*parts))["test"] == ["ship_it", "wipe"]


def test_a_report_may_follow_both_outcomes():
    parts = ["## A", SCRIPT, "- success → next\n- failure → Report", "## Report"]
    assert targets(read(*parts))["a"] == ["report"]


@pytest.mark.parametrize(
    "item", ["See also: [A](#a)", "[A](#a)", "old servers → stop them", "typos → skip"]
)
def test_a_list_item_that_is_only_text(item):
    assert read("## A", f"- {item}").diagnostics == []


def test_a_near_miss_can_be_allowed_on_its_step():
    document = read("## A", config(allow=["unlinked-arrow"]), "> - no → fail")
    assert targets(document) == {"a": ["finish"], "finish": []}


@pytest.mark.parametrize("second", ["Tell the whole team\n---", "Done?!\n------"])
def test_steps_with_underlined_headings(second):
    assert len(targets(read("Build it\n---", second))) == 3


def test_a_choice_in_a_section_that_a_run_would_skip_is_an_error():
    note, end = '## Review\n\n{{ goto("end") }}', f"## End\n\n{config(kind='finish')}"
    documents = (
        read("## 1. Edit", "## Review", "- Bad → [Edit](#1-edit)", steps="numbered"),
        checked(f"# T\n\n{note}\n\n{end}\n"),
        checked(f"# T\n\n{end}\n\n{note}\n"),  # nothing leads there
    )
    found = [(each.code, each.is_error) for of in documents for each in of.diagnostics]
    assert found == [("goto-in-note", is_error) for is_error in (True, True, False)]


def test_steps_takes_three_values():
    (found,) = read("## A", steps="h2").diagnostics
    assert (found.code, found.place.line) == ("bad-config", 3)
    assert "numbered" in found.message + (found.hint or "")


def test_a_run_is_told_which_script_failed_and_how(project):
    code = "```bash statemark script\necho out; echo err >&2; false | cat\ntouch later\n```"
    project.add("w", f"# T\n\n{config(steps='##')}\n\n## Build\n\n{code}\n")
    text = project.json("start", "w", code=4)["text"]
    assert all(word in text for word in ("`build`", "exited with 1", "out", "err"))
    assert not (project.root / "later").exists()


def test_giving_up_says_why(project):
    test = "```bash statemark script\necho two failed; false\n```"
    routes = "- success → finish\n- failure → [Fix](#fix)"
    fix = [config(max_visits=1, goto_on_exhausted="fail"), "- Then → [Test](#test)"]
    parts = [config(steps="##"), "## Test", test, routes, "## Fix", *fix]
    project.add("w", "\n\n".join(parts))
    text = project.answer(project.json("start", "w"), "test", code=4)["text"]
    assert "`fix` has had its 1 visit" in text and "two failed" in text
