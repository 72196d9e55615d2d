"""Changes to parallel steps, as `diff` words them and as `diff` and `migrate` judge them."""

import pytest
from kit import END, FAIL, action, branch, fork, gate, script, var, verify, workflow
from test_diff import commit

SIZE = branch("Size", "run_script", code="echo 1", outputs={"x": "int"})
STYLE = branch("Style", text="Read it.")
TESTS = branch("Tests", text="Test it.\n\n" + verify("true"))
ONE = workflow(gate("G", "end", "n > 0"), END, inputs={"n": "int"})


def shipping(*branches, rule="n > 0", **keys):
    return workflow(
        action("Begin", "fork"),
        fork(*branches or (SIZE, STYLE), **{"ok": "check", "text": "Look."} | keys),
        gate("Check", "ship", rule),
        script("Ship", f"echo {var('n')}", irreversible=True),
        END,
        FAIL,
        inputs={"n": "int"},
    )


def judged(project, before, after):
    """What `diff` prints, and whether that is risky. `migrate` must agree."""
    project.add("one", ONE)
    project.add("w", before)
    commit(project)
    run = project.json("start", "w", "n=1")["run"]
    project.add("w", after)
    is_risky = any(each["risky"] for each in project.json("diff")["changes"])
    refusal = project.json("migrate", run, code=None).get("error") or {}
    assert refusal.get("code") == ("needs-person" if is_risky else None)
    assert project.cli("diff", "--format", "markdown").code == 0
    text = project.cli("diff").out
    assert "step changed" not in text  # each risk is on the change that causes it
    return text, is_risky


def sometimes(condition):
    return branch("Style", text="Read it.", **{"if": condition})


LOST = {"need": 1, "save_failed_to": "lost", "rule": "n > 0 and 'style' not in lost"}
MOVED = shipping(SIZE).replace('goto("fork")', 'goto("style")')


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (shipping(), shipping(need=1), "`need`: none → 1"),
        (shipping(), shipping(limit=1), "`limit`: none → 1"),
        (shipping(), shipping(SIZE), "`style` is gone"),
        (shipping(need=2), shipping(SIZE, STYLE, TESTS, need=2), "has a new branch"),
        (
            shipping(),
            shipping(SIZE, sometimes("n > 5")),
            "a branch, if `n > 5`; it was a branch",
        ),
        (shipping(), shipping(failed="check"), "another way to the gate `check`"),
        (
            shipping(),
            shipping(SIZE.replace("echo 1", "echo 2"), STYLE),
            "`size` decides the way",
        ),
        (
            shipping(limit=1),
            shipping(STYLE, SIZE, limit=1),
            "the order of its branches",
        ),
        (
            shipping(TESTS),
            shipping(TESTS.replace("true", ":")),
            "`verify` of `tests` has changed",
        ),
        (shipping(), MOVED + "\n" + action("Style", "fork"), "moved out of `fork`"),
        (
            MOVED + "\n" + action("Style", "fork", text=verify("true")),
            shipping(SIZE, TESTS.replace("Tests", "Style")),
            "moved into `fork`",
        ),
        (
            shipping(**LOST),
            shipping(SIZE, STYLE.replace("Style", "Looks"), **LOST),
            "`lost` lists it by its id",
        ),
    ],
)
def test_risky_changes(project, before, after, said):
    text, is_risky = judged(project, before, after)
    assert is_risky and said in text


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (shipping(text="Look well."), "wording changed: `fork`"),
        (shipping(SIZE, STYLE.replace("Read", "Skim")), "wording changed: `style`"),
        (shipping(SIZE, STYLE.replace("Style", "Looks")), "was `style`"),
        (shipping().replace("Fork", "Both").replace('"fork"', '"both"'), "was `fork`"),
        (shipping(STYLE, SIZE), "the order of its branches"),
    ],
)
def test_harmless_changes(project, after, said):
    text, is_risky = judged(project, shipping(), after)
    assert not is_risky and said in text


def test_a_fork_that_feeds_nothing_changes_freely(project):
    before, after = (
        workflow(action("Begin", "fork"), each, END, FAIL, inputs={"n": "int"})
        for each in (fork(SIZE, STYLE), fork(sometimes("n > 1"), branch("New"), need=1))
    )
    assert not judged(project, before, after)[1]


@pytest.mark.parametrize(
    "checked", [TESTS, branch("Tests", "call", workflow="one", with_={"n": "n"})]
)
def test_a_failure_that_now_succeeds_goes_round_a_branchs_check(project, checked):
    before, after = (
        workflow(action("Begin", "fork", "fail"), each, END, FAIL, inputs={"n": "int"})
        for each in (fork(checked, STYLE), fork(checked, STYLE, failed="end"))
    )
    text, is_risky = judged(project, before, after)
    assert is_risky and "RISKY: it leads round" in text


def test_the_width_of_a_call_that_feeds_a_gate(project):
    def each(**keys):
        call = branch("Each", "call", workflow="one", for_each={"n": [1]}, **keys)
        return shipping(call)

    text, is_risky = judged(project, each(), each(parallel=2))
    assert is_risky and "`parallel`: none → 2" in text


def test_a_run_does_not_migrate_into_a_branch(project):
    project.add("w", workflow(action("Style", "end"), END))
    run = project.json("start", "w")["run"]
    project.add("w", workflow(fork(STYLE), END, FAIL))
    error = project.json("migrate", run, code=1, person=True)["error"]
    assert error["code"] == "misfit" and "now a branch of `fork`" in error["message"]


def test_a_branch_is_not_asked_again_beside_other_siblings(project):
    def version(*others):
        rule = {"require": "x > 0", "layer": "validation"}
        both = fork(branch("A", outputs={"x": "int"}), *others, ok="wait")
        return workflow(both, action("Wait", "g"), gate("G", "end", rule), END, FAIL)

    project.add("w", version())
    run = project.answer(project.json("start", "w"), "done", "x=0")
    project.add("w", version(STYLE))
    run = project.json("migrate", run["run"], person=True)
    assert project.answer(run, "g", code=3)["status"] == "needs_person"
