"""`statemark.testing` on workflows that fork."""

import subprocess
import threading

import pytest
from kit import END, FAIL, action, config, gate, script, section, workflow
from statemark import Failed, ScriptResult
from statemark.testing import (
    Transition,
    answer,
    assert_covered,
    paths,
    replay,
    simulate,
    uncovered,
)

SCRIPT = "```bash statemark script\ntouch ran\n```"


def branch(title, text="", **keys):
    return "\n\n".join(filter(None, [f"### {title}", keys and config(**keys), text]))


def review(*more, after=(), **keys):
    keys = {"goto_on_success": "end", "goto_on_failure": "fail"} | keys
    keys = {key: value for key, value in keys.items() if value}
    return workflow(
        section("Review", "parallel", **keys),
        branch("Style", "Look.", outputs={"nits": "int"}),
        branch("Tests", SCRIPT),
        branch("Scan", kind="function", outputs={"hits": "int"}),
        *more,
        *after,
        END,
        *[FAIL] * ("goto_on_failure" in keys),
        inputs={"lang": {"type": "str", "default": "py"}},
    )


ITEM = workflow(
    script("Test", "touch ran", failed="fix", max_visits=3),
    action("Fix", "test", "ask"),
    action("Ask", "end", "fail", kind="ask_human"),
    END,
    FAIL,
    inputs={"name": "str"},
)
GOOD = {
    "answers": {"style": answer("done", nits=1)},
    "scripts": {"tests": 0},
    "functions": {"scan": {"hits": 2}},
}
VALUES = {"nits": 1, "hits": 2}


@pytest.fixture
def machine(project, monkeypatch):
    def compiled(source):
        project.add("item", ITEM)
        project.add("w", source)
        made = project.module("w").MACHINE
        monkeypatch.setattr(threading.Thread, "start", None)
        monkeypatch.setattr(subprocess, "Popen", None)
        return made

    return compiled


def each(**keys):
    call = {"workflow": "item", "for_each": {"name": "names"}, "goto_on_success": "end"}
    return workflow(
        section("Each", "call", save_failed_to="left", **call, **keys),
        END,
        inputs={"names": "list"},
    )


def test_branches_take_their_fakes_in_the_order_of_the_source(machine):
    trial = simulate(machine(review()), **GOOD)
    trial.assert_path("review", "style", "tests", "scan", "end")
    assert trial.run.values == {"lang": "py", **VALUES}
    assert list(map(str, trial.taken())) == [
        *("review -> style", "style -> done", "review -> tests", "tests -> done"),
        *("review -> scan", "scan -> done", "review -> end"),
    ]


def test_siblings_go_on_when_a_branch_has_no_answer(machine):
    trial = simulate(machine(review()), **GOOD | {"answers": {}})
    trial.assert_status("waiting", at="style")
    assert [place.step for place in trial.run.open] == ["style"]
    with pytest.raises(AssertionError, match="The branch `style` waits at `style` for"):
        trial.assert_status("finished")
    assert trial.run.next("done", nits=0).status == "finished"


def test_a_trial_keeps_its_fakes_for_branches_that_begin_later(machine):
    trial = simulate(machine(review(limit=1)), scripts={"tests": 1})
    assert trial.run.next("done", nits=0).status == "failed"
    trial.assert_path("review", "style", "tests", "fail")


def test_handlers_of_a_trial_start_no_real_script(project):
    class Handlers:
        def style(self, step):
            return {"choice": "done", "outputs": {"nits": 0}}

    project.add("w", review(limit=1))
    trial = simulate(project.module("w").MACHINE, scripts={"tests": 1})
    assert trial.run.run(Handlers()).status == "failed"
    assert not (project.root / "ran").exists()


def test_errors_name_the_branch(machine):
    made = machine(review())
    with pytest.raises(AssertionError, match="script of `tests` has no fake"):
        simulate(made)
    with pytest.raises(AssertionError, match="Refused at `scan`"):
        simulate(made, scripts={"tests": 0}, functions={"scan": {"hits": "x"}})


@pytest.mark.parametrize("keys", [{}, {"parallel": 2}, {"parallel": 8}])
def test_items_take_a_list_in_their_order_at_any_width(machine, keys):
    trial = simulate(
        machine(each(**keys)),
        {"names": ["a", "b", "c"]},
        scripts={"test": [1, 0, ScriptResult(1), 0]},
        answers={"fix": ["test", "ask"]},
        people={"ask": "fail"},
    )
    inner = "test fix test end  test fix ask fail  test end"
    trial.assert_path("each", *(f"item:{name}" for name in inner.split()), "end")
    assert trial.run.values["left"] == ["b"]
    assert trial.taken() == [Transition("each", "end")]
    assert len(trial.taken("item")) == 7


def test_an_item_with_no_answer_takes_no_siblings_turn(machine):
    trial = simulate(
        machine(each(parallel=3)),
        {"names": ["a", "b", "c"]},
        scripts={"test": 1},
        answers={"fix": [None, "ask", "ask"]},
        people={"ask": ["end"]},
    )
    assert [(place.branch, place.step) for place in trial.run.open] == [
        (0, "fix"),
        (2, "ask"),
    ]
    trial.assert_status("waiting").assert_status("needs_person", at="ask")


def test_a_fork_in_each_item_is_covered_by_its_callers_trial(project):
    project.add("inner", review(need=2))
    call = {"workflow": "inner", "for_each": {"lang": "langs"}, "parallel": 2}
    outer = section("Each", "call", goto_on_success="end", **call)
    project.add("w", workflow(outer, END, inputs={"langs": "list"}))
    fakes = GOOD | {"functions": {"scan": [Failed("no"), {"hits": 0}]}}
    trial = simulate(project.module("w").MACHINE, {"langs": ["a", "b"]}, **fakes)
    assert list(map(str, uncovered(project.imported("inner").MACHINE, [trial]))) == [
        "review -> fail",
        "style -> fail",
        "tests -> fail",
    ]


def test_a_gate_asks_one_branch_again(machine):
    rule = {"require": "nits >= 0", "layer": "validation"}
    made = machine(review(after=[gate("Check", "end", rule)], goto_on_success="check"))
    twice = [answer("done", nits=-1), answer("done", nits=0)]
    trial = simulate(made, **GOOD | {"answers": {"style": twice}})
    trial.assert_path(..., "scan", "check", "review", "style", "check", "end")
    assert Transition("check", "review") not in trial.taken()


@pytest.mark.parametrize("limit", [None, 1, 2])
@pytest.mark.parametrize("need", [None, 1, 3, 4])
@pytest.mark.parametrize("on_failure", ["fail", None])
def test_the_paths_cover_each_branch_and_route(machine, limit, need, on_failure):
    verified = branch("Docs", "Write.\n\n```bash statemark verify\ntrue\n```")
    made = machine(review(verified, limit=limit, need=need, goto_on_failure=on_failure))
    trials = [replay(made, path, values=VALUES) for path in paths(made)]
    assert [trial.path for trial in trials] == [path.steps for path in paths(made)]
    assert_covered(made, trials)


def test_a_path_asks_for_no_condition_that_it_can_do_without(machine):
    made = machine(
        review(
            branch("Py", SCRIPT, **{"if": "lang == 'py'"}),
            branch("Js", "Look.", **{"if": "lang == 'js'"}),
        )
    )
    trials = []
    for path in paths(made):
        lang = (
            "js" if path.conditions == ("at `review`, `lang == 'js'` holds",) else "py"
        )
        trials.append(replay(made, path, {"lang": lang}, values=VALUES))
    assert_covered(made, trials)
    needs_js = next(path for path in paths(made) if path.name == "js -> done")
    with pytest.raises(AssertionError, match="Expected review -> js"):
        replay(made, needs_js, values=VALUES)


def test_paths_go_round_a_fork_until_it_is_exhausted(machine):
    keys = {"max_visits": 2, "goto_on_exhausted": "fail", "goto_on_failure": "mend"}
    made = machine(review(after=[action("Mend", "review")], **keys))
    assert [path.conditions for path in paths(made) if path.conditions] == []
    assert_covered(made, [replay(made, path, values=VALUES) for path in paths(made)])


def test_a_call_as_a_branch_has_a_path_for_each_outcome(machine):
    call = branch("Deep", kind="call", workflow="item", with_={"name": "lang"})
    made, trials = machine(review(call)), []
    for path in paths(made):
        fails = "at `deep`, the callee fails" in path.conditions
        inner = {"answers": {"fix": "ask"}, "people": {"ask": "fail"}}
        trials.append(
            replay(made, path, values=VALUES, scripts={"test": int(fails)}, **inner)
        )
    assert_covered(made, trials)
