"""`statemark.testing` on verified steps, told failures and text that depends on values."""

import pytest
from statemark import ScriptResult
from statemark.testing import answer, assert_covered, paths, replay, simulate

SOURCE = """\
# Change

```toml statemark
steps = "##"
```

Keep notes in {{ run_dir() }}.

## Edit

```toml statemark
outputs = { names = { type = "list", items = "str" } }
max_visits = 2
goto_on_exhausted = "fail"
```

- Done → next
- Stuck → fail

```bash statemark verify
touch ran "$STATEMARK_RUN_DIR/ran" {{ var("names") }}
```

## Build

```bash statemark script
touch ran {{ run_dir() }}/ran
```

- failure → [Edit](#edit)
- exit 2 → fail

## Report

{{ value("names") }}
{% call when("len(names) > 1") %}Several.{% endcall %}
"""
DONE = {"edit": answer("build", names=["a"])}


@pytest.fixture
def change(project):
    project.add("change", SOURCE)
    machine = project.module("change").MACHINE
    before = set(project.root.rglob("*"))
    yield machine
    assert set(project.root.rglob("*")) == before


def test_a_failed_check_brings_the_step_back(change):
    checks = [ScriptResult(1, stderr="no entry"), 0]
    once = simulate(change, answers={"edit": [DONE["edit"]]}, scripts={"edit": checks})
    once.assert_status("waiting", at="edit")
    assert "no entry" in once.run.text and "names" not in once.run.values
    trial = simulate(change, answers=DONE, scripts={"edit": checks, "build": 0})
    trial.assert_path("edit", "edit", "build", "report")
    assert list(map(str, trial.taken())) == ["edit -> build", "build -> report"]


def test_a_check_may_be_a_function_of_the_answer(change):
    tries = [answer("build", names=[]), answer("build", names=["a"])]
    scripts = {"edit": lambda values: bool(values["names"]), "build": 0}
    trial = simulate(change, answers={"edit": tries}, scripts=scripts)
    trial.assert_path("edit", "edit", "build", "report")


def test_a_check_that_keeps_failing_needs_a_person(change):
    trial = simulate(change, answers=DONE, scripts={"edit": 1})
    trial.assert_path("edit", "edit", "edit").assert_status("needs_person")
    assert trial.run.stop["reason"] == "retries-used"


@pytest.mark.parametrize(
    "person",
    ["retry", "override", answer("correct", names=["b"])._replace(goto="build")],
)
def test_a_persons_answer_to_a_check_is_no_transition(change, person):
    scripts = {"edit": [1, 1, 1, 0], "build": 0}
    trial = simulate(change, answers=DONE, people={"edit": person}, scripts=scripts)
    assert list(map(str, trial.taken())) == ["edit -> build", "build -> report"]


def test_only_a_guarded_choice_needs_a_fake(change):
    simulate(change, answers={"edit": "fail"}).assert_status("failed")
    with pytest.raises(AssertionError, match="`verify` of `edit` has no fake"):
        simulate(change, answers=DONE)
    with pytest.raises(
        AssertionError, match="`report` is no step that takes `scripts`"
    ):
        simulate(change, scripts={"report": 0})


def test_a_fakes_failure_is_told(change):
    scripts = {"edit": 0, "build": ScriptResult(2, stderr="disk full")}
    trial = simulate(change, answers=DONE, scripts=scripts).assert_status("failed")
    assert "`build` failed" in trial.run.text and "disk full" in trial.run.text


@pytest.mark.parametrize(
    "names, shown", [(["a"], "- a\n\n"), (["a", "b"], "- a\n- b\nSeveral.")]
)
def test_text_follows_the_values(change, names, shown):
    answers = {"edit": answer("build", names=names)}
    trial = simulate(change, answers=answers, scripts={"edit": 0, "build": 0})
    assert trial.run.text.startswith(shown)


def test_the_runs_folder_is_named_alike_each_time(project, change):
    folder = project.root / ".statemark/runs/simulated"
    assert simulate(change).run.brief == f"Keep notes in {folder}."


def test_the_paths_cover_a_verified_step(change):
    trials = [replay(change, path, values={"names": ["a"]}) for path in paths(change)]
    assert_covered(change, trials)
