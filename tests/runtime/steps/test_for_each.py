"""`for_each` on an agent's step or a script."""

import re

import pytest
from kit import config, undo, var, verify
from statemark.testing import answer, assert_covered, paths, replay, simulate

EACH = {"for_each": {"name": "names"}}
SIZE = {"outputs": {"size": "int"}}
ASK = ("## Ask", config(kind="ask_human"), f"Do {var('names')}?")
NAME = var("name")


def script(code):
    return f"```bash statemark script\n{code}\n```"


def add(project, *parts, items="str"):
    head = config(inputs={"names": {"type": "list", "items": items}})
    project.add("w", "\n\n".join(["# W", head, *parts]) + "\n")


def start(project, *parts, names=("a", "bcd"), items="str"):
    add(project, *parts, items=items)
    return project.module("w").W().start(names=list(names), root=project.root)


@pytest.mark.parametrize("more", [{}, {"parallel": 2}])
def test_a_scripts_outputs_become_lists(project, more):
    keys = config(**EACH, **SIZE, **more, save_stdout_to="out", save_failed_to="bad")
    code = (
        f'n={NAME}; [[ $n != x ]]; echo "$n"; echo "size=${{#n}}" > "$STATEMARK_OUTPUT"'
    )
    run = start(
        project, "## Measure", keys, script(code), "## Read", names=["a", "x", "bcd"]
    )
    assert run.step == "read" and "name" not in run.values
    assert [run.values[k] for k in ("size", "out", "bad")] == [
        [1, 3],
        ["a", "bcd"],
        ["x"],
    ]


def test_an_agent_does_each_item_under_its_verify(project):
    check = verify(f"(( {var('size')} > 0 )) || {{ echo {NAME} is empty; exit 1; }}")
    add(
        project,
        "## Measure",
        config(**EACH, **SIZE),
        f"Measure {NAME}.",
        check,
        "## Read",
    )
    run = project.json("start", "w", 'names=["a", "b"]')
    assert (run["step"], run["progress"], run["stack"]) == ("measure", "1/2", ["w"])
    run = project.answer(project.answer(run, "done", "size=1"), "done", "size=0")
    assert "Measure b." in run["text"] and "b is empty" in run["text"]
    assert project.answer(run, "done", "size=2")["step"] == "read"
    assert project.json("get", "r1", "size")["value"] == [1, 2]
    assert "names" in project.cli("why", "r1", "size").out
    assert project.json("rewind", "r1", "measure")["progress"] == "1/2"
    for command in (
        ("report", "w"),
        ("log", "r1"),
        ("status", "r1", "--format", "dot"),
    ):
        assert project.cli(*command).code == 0


@pytest.mark.parametrize("more", [{}, {"parallel": 2}])
def test_handlers_and_scripts_go_by_the_steps_id(project, more):
    add(
        project,
        "## Measure",
        config(**EACH, **SIZE, **more),
        "## Send",
        config(**EACH),
        script(f"false {NAME}"),
        "## Read",
    )
    module, sent = project.module("w"), []

    class Handlers:
        def measure(self, step):
            return module.MeasureToDone(size=len(step.values["name"]))

        def read(self, step):
            assert step.values["size"] == [1, 3]
            return "finish"

    machine = module.W(scripts={"send": lambda values: sent.append(values["name"])})
    assert machine.run(Handlers(), names=["a", "bcd"]).status == "finished"
    assert sent == ["a", "bcd"]


def test_a_failed_item_ends_the_step_and_those_before_it_are_undone(project):
    work = script(f"[[ {NAME} != x ]] || {{ echo No x.; exit 1; }}; echo {NAME} >> log")
    back = undo(f"echo un{NAME} >> log")
    run = start(project, "## Do", config(**EACH), work, back, names="abxc")
    assert run.status == "failed" and "No x." in str(run.failures)
    assert project.read("log").split() == ["a", "b", "unb", "una"]


def test_an_agents_reason_for_failing_is_saved(project):
    keys = config(**EACH, save_error_to="why")
    arrows = "- success → finish\n- failure → Explain"
    run = start(project, "## Do", keys, arrows, "## Explain", "- Then → fail")
    assert run.next("fail", note="Too hard.").values["why"] == "Too hard."


def test_each_item_hears_why_the_step_came_back(project):
    rules = [{"require": "min(size) > 0", "layer": "validation", "message": "Too low."}]
    run = start(
        project, "## Do", config(**EACH, **SIZE), "## Check", config(rules=rules)
    )
    run.next("done", size=0).next("done", size=1)
    assert "Too low." in run.text and "Too low." in run.next("done", size=0).text
    run.next("done", size=0).next("done", size=0).next("done", size=0)
    assert run.resolve("correct", size=[1, 2], by="ops").status == "finished"


def test_an_irreversible_item_needs_its_list_checked_and_is_not_repeated(project):
    pay = ("## Pay", config(**EACH, irreversible=True), script(f"echo {NAME} >> log"))
    add(project, *ASK[:2], *pay)
    assert [code for code, _ in project.findings()] == ["unchecked-value"]
    run = start(project, *ASK, *pay, names="aba").resolve("pay", by="ops")
    assert run.stop["reason"] == "repeat" and project.read("log").split() == ["a", "b"]


def test_an_irreversible_item_takes_its_file_as_it_was_approved(project):
    for name in "abc":
        project.write(name, "")
    code = script(f"rm {NAME}; echo changed > c")
    pay = ("## Pay", config(**EACH, irreversible=True), code)
    run = start(project, *ASK, *pay, names="abc", items="path").resolve("pay", by="ops")
    assert run.stop["reason"] == "changed" and not (project.root / "b").exists()
    add(
        project,
        *ASK,
        pay[0],
        config(**EACH, irreversible=True, parallel=2),
        code,
        items="path",
    )
    assert [code for code, _ in project.findings()] == ["unchecked-value"]


def test_as_a_branch(project):
    fork = ("## Fork", config(kind="parallel"), "### Do", config(**EACH, **SIZE))
    add(project, *fork, "## Read")
    trial = simulate(
        project.module("w").W,
        {"names": ["a", "b"]},
        answers={"do": answer("done", size=2)},
    )
    assert trial.run.values["size"] == [2, 2]


@pytest.mark.parametrize(
    "parts, code",
    [
        ([config(for_each={"name": "1"})], "type-mismatch"),
        ([config(for_each={})], "bad-config"),
        ([config(**EACH), "- again → Do"], "bad-structure"),
        ([config(**EACH), '{{ goto("finish") }}'], "misplaced-goto"),
        ([config(**EACH), "## Read", NAME], "unset-value"),
        ([config(**EACH, **SIZE), var("size")], "bad-config"),
        ([config(**EACH, id="done")], "bad-structure"),
        ([config(parallel=2)], "unknown-key"),
    ],
)
def test_mistakes(project, parts, code):
    add(project, "## Do", *parts)
    assert [found for found, _ in project.findings()] == [code]


def test_every_path_can_be_followed(project):
    add(
        project,
        "## Do",
        config(**EACH),
        verify("test -d ."),
        "## Run",
        config(**EACH),
        script("true"),
    )
    machine = project.module("w").W
    assert_covered(
        machine,
        [replay(machine, each, {"names": ["a", "b"]}) for each in paths(machine)],
    )


def test_a_run_migrates_between_items_unless_the_loop_changes(project):
    add(project, "## Do", config(**EACH), "Old.")
    run = project.answer(project.json("start", "w", 'names=["a", "b"]'), "done")
    add(project, "## Do", "Once.")
    assert "`for_each`" in project.cli("migrate", "r1").err
    add(project, "## Do", config(**EACH), f"New {NAME}.")
    run = project.json("migrate", "r1")
    assert "New b." in run["text"]
    assert project.answer(run, "done")["status"] == "finished"


def test_it_is_shown_and_has_no_ceiling(project):
    add(project, "## Do", config(**EACH, parallel=3))
    assert project.json("show", "w")["ceiling"]["agent_steps"] is None
    assert "for each name" in project.cli("show", "w", "--format", "dot").out
    assert "for each `name`" in project.cli("show", "w").out


def test_a_new_loop_around_an_irreversible_step_is_a_risky_change(project):
    pay = script(f"echo {var('names')}")
    add(project, *ASK, "## Pay", config(irreversible=True), pay)
    project.json("start", "w", 'names=["a"]', code=3)
    add(project, *ASK, "## Pay", config(**EACH, irreversible=True), pay)
    assert project.json("migrate", "r1", code=1)["error"]["code"] == "needs-person"


@pytest.mark.parametrize("more", [{}, {"parallel": 2}])
def test_each_item_gets_the_note_and_the_step_after_gets_all_of_theirs(project, more):
    keys = config(**EACH, **SIZE, **more, save_failed_to="bad")
    check = verify(f"test {var('size')} -gt 0")
    add(project, "## Plan", "## Do", keys, check, "## Report")
    prompts = []

    class Handlers:
        def plan(self, step):
            return {"choice": "do", "note": "<plan>"}

        def do(self, step):
            name = step.values["name"]
            prompts.append(step.prompt)
            outputs = {"size": int("not taken" in step.feedback)}
            choice = "fail" if name == "b" else "done"
            return {"choice": choice, "outputs": outputs, "note": f"<{name}>"}

        def report(self, step):
            prompts.append(step.prompt)
            return "finish"

    project.module("w").W().run(Handlers(), names=list("abc"), root=project.root)
    heard = [" ".join(re.findall(r"<(plan|[abc])>", each)) for each in prompts]
    assert sorted(heard.pop().split()) == ["a", "b", "c"]
    assert sorted(heard) == ["plan", "plan", "plan", "plan a", "plan c"]


def test_the_notes_of_earlier_items_outlast_a_failure(project):
    arrows = "- success → finish\n- failure → Explain"
    run = start(project, "## Do", config(**EACH), arrows, "## Explain", "- Then → fail")
    assert "Went well." in run.next("done", note="Went well.").next("fail").text


@pytest.mark.parametrize(
    ("shown", "is_refused"),
    [
        ("zip(names, size)", True),
        ("zip(twice, names)", True),
        ("[names[i] + str(size[i]) for i in [0, 1]]", True),
        ("zip([x for x in names if x not in bad], size)", False),
        ("zip(size, twice)", False),
        ("size[0] + len(names)", False),
    ],
)
def test_a_list_without_the_failed_items_is_not_paired_with_all(
    project, shown, is_refused
):
    double = config(kind="set", **{"with": {"twice": "[2 * n for n in size]"}})
    keys = config(**EACH, **SIZE, save_failed_to="bad")
    add(
        project,
        "## Do",
        keys,
        "## Double",
        double,
        "## Tell",
        f'{{{{ value("{shown}") }}}}',
    )
    assert [code for code, _ in project.findings()] == ["misaligned-lists"] * is_refused
