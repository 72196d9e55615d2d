"""The workflows that people copy, driven by a scripted agent."""

import re
import shutil
import subprocess

import pytest
from kit import END, FAIL, REPOSITORY, workflow
from statemark.testing import assert_covered, paths, replay

from generated.polish import Polish
from generated.review import Review

SECTIONS = [
    "Request",
    "Current behavior",
    "Proposal",
    "Out of scope",
    "Risks",
    "Tasks",
    "Acceptance criteria",
]
RFC = "".join(f"## {name}\n\nSome words.\n\n" for name in SECTIONS)


@pytest.fixture
def project(project):
    shutil.copytree(
        REPOSITORY / "workflows", project.root / "workflows", dirs_exist_ok=True
    )
    return project


def commit_everything(project):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    commit = ["commit", "-q", "--no-gpg-sign", "-m", "Start"]
    for command in (["init", "-q"], ["add", "."], commit):
        subprocess.run(["git", *identity, *command], cwd=project.root, check=True)


def test_they_have_no_diagnostics(project):
    assert project.findings() == []


def at_plan(project, *values):
    """The run of `change` once its RFC is ready, and its folder."""
    run = project.json("start", "change", "request=Add export", *values)
    assert run["step"] == "draft"  # the one RFC workflow is not offered as a choice
    folder = re.search(r"(\S*change-\w+)/rfc.md", run["text"])[1].removeprefix("@/")
    rfc = f"{folder}/rfc.md"
    project.write(rfc, RFC.replace("## Risks\n\nSome words.", "## Risks"))
    run = project.answer(run, "check_sections", f"rfc={rfc}")
    assert re.findall("Missing or empty: ## (.*)", run["text"]) == ["Risks"]
    project.write(rfc, RFC)
    return project.answer(project.answer(run, "check_sections"), "ready"), folder


def implemented(project, edit, *values):
    run, folder = at_plan(project, *values)
    project.write(f"{folder}/plan.md", workflow(END, inputs={"rfc": "path"}))
    edit()
    return project.answer(run, "implement", f"implementation={folder}/plan.md")


def at_checks(project):
    run = implemented(project, lambda: project.write("export.txt", "exported"))
    assert run["step"] == "choose_checks"
    return run


def give_checks(project, run, **commands):
    given = dict.fromkeys(["format", "lint", "types", "tests"], "") | commands
    values = [f"{name}={command}" for name, command in given.items()]
    return project.answer(run, "take_commands", *values)


def test_change_goes_through_all_five_stages(project):
    project.write("CHANGELOG.md", "# Changes\n")
    commit_everything(project)
    run, folder = at_plan(project)
    rfc, plan = f"{folder}/rfc.md", f"{folder}/implement.md"

    # The agent copies the step's example, which proves that the example works.
    example = re.search(r"````markdown\n(.*?)````", run["text"], re.DOTALL)[1]
    example = example.replace("make test", "ls export.txt")
    project.write(plan, example.replace("→ next", "→ [Test](#test)"))
    refusal = project.answer(run, "implement", f"implementation={plan}", code=1)
    assert "unknown-target" in [each["code"] for each in refusal["diagnostics"]]
    project.write(plan, example)
    run = project.answer(run, "implement", f"implementation={plan}")
    assert rfc in run["text"]
    run = project.answer(run, "finish")
    assert run["step"] == "add_export"
    project.write("export.txt", "exported\n")
    run = project.answer(run, "finish")

    run = give_checks(project, run, tests="echo ran > polished")
    assert project.read("polished") == "ran\n"

    assert rfc in run["text"]
    run = project.answer(run, "check_entry", "entry_file=CHANGELOG.md")
    assert run["step"] == "write_entry"
    assert "has not changed" in str(run["messages"])
    project.write("CHANGELOG.md", "# Changes\n\n- Add export.\n")
    run = project.answer(run, "check_entry", "entry_file=CHANGELOG.md")
    assert run["status"] == "finished"
    assert run["outputs"]["rfc"].endswith(rfc)
    assert "- types: skipped\n- tests: passed (echo ran > polished)" in run["text"]


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize(
    "command, step",
    [
        ("true", "recover_implementation"),
        ("mkdir __pycache__; touch __pycache__/a app.log", "recover_implementation"),
        ("echo more >> app", "choose_checks"),
        ("echo more >> 'a draft'", "choose_checks"),
        ("rm app", "choose_checks"),
        ("touch ./-new", "choose_checks"),
    ],
)
def test_change_needs_an_edit_of_its_own(project, in_git, command, step):
    project.write("app", "committed\n")
    project.write(".gitignore", "*.log\n")
    if in_git:
        commit_everything(project)
    project.write("app", "edited before the run\n")
    project.write("a draft", "written before the run\n")

    def edit():
        subprocess.run(command, shell=True, cwd=project.root, check=True)

    run = implemented(project, edit, "work_dir=notes")
    assert run["step"] == step
    assert ("No file of the project" in run["text"]) == (step != "choose_checks")


def test_change_notices_an_edit_that_polish_undid(project):
    run = give_checks(project, at_checks(project), tests="rm export.txt")
    assert run["step"] == "recover_implementation"


@pytest.mark.parametrize(
    "blank", ["", " ", "true", "/bin/true", "/usr/bin/true", ":", "exit 0", "# none"]
)
def test_change_refuses_blank_tests(project, blank):
    run = give_checks(project, at_checks(project), tests=blank)
    assert run["step"] == "choose_checks" and "real command for tests" in run["text"]


def test_change_refuses_to_drop_a_check_that_failed(project):
    run = give_checks(project, at_checks(project), lint="false", tests="ls")
    assert run["step"] == "fix_lint"
    run = project.answer(project.answer(run, "gave_up"), "check_the_change")
    run = give_checks(project, run, tests="ls")
    assert run["step"] == "choose_checks" and "real command for lint" in run["text"]


def test_change_notices_an_edit_undone_at_the_changelog(project):
    run = give_checks(project, at_checks(project), tests="ls")
    (project.root / "export.txt").unlink()
    run = project.answer(run, "not_needed", "reason=Internal")
    assert run["step"] == "recover_implementation"
    assert "No file of the project" in run["text"]


def test_change_does_not_count_its_plan_as_the_change(project):
    run, folder = at_plan(project, "work_dir=notes")
    project.write("implement.md", workflow(END, inputs={"rfc": "path"}))
    run = project.answer(run, "implement", "implementation=implement.md")
    assert run["step"] == "plan" and "Move the plan" in run["text"]
    (project.root / "implement.md").rename(project.root / folder / "implement.md")
    run = project.answer(run, "implement", f"implementation={folder}/implement.md")
    assert run["step"] == "recover_implementation"


def test_change_reports_a_default_check_dropped_after_a_failure(project):
    polish = project.read("workflows/polish.md").replace("black --quiet .", "ls")
    project.write("workflows/polish.md", polish.replace("ruff check .", "false"))
    run = project.answer(at_checks(project), "polish")
    assert run["step"] == "fix_lint"
    run = project.answer(project.answer(run, "gave_up"), "check_the_change")
    run = project.answer(
        give_checks(project, run, tests="ls"), "not_needed", "reason=Internal"
    )
    assert run["status"] == "finished"
    dropped = "an earlier polish failed, and this check was dropped afterwards"
    assert f"- lint: skipped ({dropped})" in run["text"]


def test_change_asks_among_several_and_names_your_polish(project):
    project.add("tidy", workflow(END, tags=["polish"]))
    project.add("note", workflow(END, tags=["changelog"], inputs={"rfc": "path"}))
    run = implemented(project, lambda: project.write("export.txt", "exported"))
    run = project.answer(run, "choose_checks", "polish_workflow=tidy")
    run = project.answer(run, "polish")
    run = project.answer(run, "changelog", "changelog_workflow=note")
    assert run["status"] == "finished" and "the workflow tidy" in run["text"]


def test_change_stops_at_once_if_a_stage_has_no_workflow(project):
    (project.root / "workflows/polish.md").unlink()
    run = project.json("start", "change", "request=Anything", code=4)
    assert "No workflow has the tag polish." in run["text"]


def test_polish_says_which_checks_it_skipped(project):
    run = project.json("start", "polish", "format=", "lint=ls", "types= ", "tests=pwd")
    assert run["text"].splitlines()[-4:] == [
        "- format: skipped",
        "- lint: passed (ls)",
        "- types: skipped",
        "- tests: passed (pwd)",
    ]


def test_change_offers_your_child_and_gives_up_after_three_failures(project):
    contract = {
        "inputs": {"request": "str", "folder": "path"},
        "outputs": {"rfc": "path"},
    }
    project.add("mine", workflow(FAIL, tags=["rfc"], **contract))
    project.add("untagged", workflow(END))
    run = project.json("start", "change", "request=Anything", "work_dir=my notes")
    assert "mine" in run["text"] and "untagged" not in run["text"]
    for _ in range(2):
        run = project.answer(run, "write_rfc", "rfc_workflow=mine")
        assert run["step"] == "recover_rfc" and "It failed." in run["text"]
        run = project.answer(run, "begin_rfc")
    run = project.answer(run, "write_rfc", "rfc_workflow=mine", code=4)
    assert run["status"] == "failed"


def start_pdca(project, score, *values):
    project.write("score", f"measuring\n{score}\n")
    return project.json("start", "pdca", "goal=Improve", "measure=cat score", *values)


def experiment(project, run, score, code=0):
    run = project.answer(run, "count_round", f"experiment=Try {score}")
    project.write("score", f"{score}\n")
    return project.answer(run, "check", code=code)


@pytest.mark.parametrize("direction, sign", [("higher", 1), ("lower", -1)])
def test_pdca_reaches_its_threshold(project, direction, sign):
    run = start_pdca(project, -sign, f"threshold={9 * sign}", f"direction={direction}")
    run = experiment(project, run, 5 * sign)
    assert run["step"] == "plan"
    run = experiment(project, run, 9 * sign)
    assert run["outputs"] == {"best": 9 * sign, "rounds": 2}


def test_pdca_runs_out_of_rounds_and_keeps_the_best_score(project):
    run = start_pdca(project, 1, "threshold=9", "max_rounds=2")
    run = experiment(project, experiment(project, run, 5), 3)
    assert run["step"] == "act"
    run = project.answer(run, "decide", code=4)
    assert "The best score is 5.0" in run["text"]
    assert "Round 2 scored 3.0: Try 3" in run["text"]


@pytest.mark.parametrize("printed", ["nan", "12 ms", "1 2"])
def test_pdca_repairs_a_measurement_without_using_a_round(project, printed):
    run = start_pdca(project, printed, "threshold=9")
    assert run["step"] == "repair" and "not a number" in run["text"]
    project.write("score", " 9.5\r\n\n")
    assert project.answer(run, "check")["outputs"] == {"best": 9.5, "rounds": 0}


def test_pdca_shows_what_a_failed_measurement_printed(project):
    measure = "measure=echo $((6 * 7)); exit 3"
    run = project.json("start", "pdca", "goal=Improve", measure, "threshold=9")
    assert run["step"] == "repair" and "42" in run["text"]


@pytest.mark.parametrize("path", paths(Polish), ids=str)
def test_polish_succeeds_only_after_four_passes_in_a_row(path):
    trial = replay(Polish, path)
    if trial.run.status == "finished":
        trial.assert_path(..., "format", "lint", "types", "tests", "polished")
    else:
        trial.assert_status("failed", at="gave_up")


def test_every_transition_of_polish_can_be_taken():
    assert_covered(Polish, [replay(Polish, path) for path in paths(Polish)])


def test_review_reports_its_verdict_or_gives_up():
    values = {"diff": "+ a line", "verdict": "revise"}
    reviewed, gave_up = (replay(Review, path, values=values) for path in paths(Review))
    assert "The verdict: revise." in reviewed.run.text
    gave_up.assert_status("failed", at="give_up").assert_not_visited("inspect")
    assert_covered(Review, [reviewed, gave_up])
