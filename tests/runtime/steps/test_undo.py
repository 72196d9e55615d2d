"""Taking steps back, after a failure or an abort."""

import os
import signal

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)


def undoable(name, following, back=None, code="true", **keys):
    code = f'{code} && echo {name} >> effects && echo id={name}-1 > "$STATEMARK_OUTPUT"'
    text = undo(back or f"echo undo {var('id')} >> effects")
    keys = {"outputs": {"id": "str"}} | keys
    return script(name, code, following, "fail", text=text, **keys)


def undoable_branch(name, code="true"):
    text = undo(f"echo undo {name} >> effects")
    return branch(name, "run_script", text, f"{code} && echo {name} >> effects")


def approve(following):
    return action("Approve", following, "fail", kind="ask_human")


def add(project, *steps):
    project.add("w", workflow(*steps, END, FAIL, allow=["unreachable-step"]))


def effects(project):
    return project.read("effects").splitlines()


ASK = action("Ask", "end", "fail")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("fail", "failed"), ("abort", "aborted"), ("end", "finished")],
)
def test_newest_first_with_each_steps_own_values(project, ending, status):
    add(project, undoable("a", "b"), undoable("b", "ask"), ASK)
    run = project.json("start", "w")
    is_abort = ending == "abort"
    run = (
        project.json("abort", "r1")
        if is_abort
        else project.answer(run, ending, code=None)
    )
    undone = [] if ending == "end" else ["undo b-1", "undo a-1"]
    assert (run["status"], effects(project)) == (status, ["a", "b", *undone])


def test_a_step_that_failed_is_not_undone(project):
    add(project, undoable("a", "b"), undoable("b", "end", code="false"))
    assert project.json("start", "w", code=4)["step"] == "fail"
    assert effects(project) == ["a", "undo a-1"]


@pytest.mark.parametrize(("choice", "undone"), [("fail", []), ("ask", ["undone"])])
def test_an_agent_succeeds_unless_it_gives_up(project, choice, undone):
    add(project, action("Do", "ask", "fail", text=undo("echo undone >> effects")), ASK)
    run = project.answer(project.json("start", "w"), choice, code=None)
    if choice == "ask":
        project.answer(run, "fail", code=4)
    assert effects(project) == undone


def test_an_answer_that_its_check_sent_back_is_not_undone(project):
    text = "\n\n".join(["Do.", verify("test -e ok"), undo("echo undone >> effects")])
    add(project, action("Do", "ask", text=text), ASK)
    again = project.answer(project.json("start", "w"), "ask")
    project.write("ok", "")
    project.answer(project.answer(again, "ask"), "fail", code=4)
    assert effects(project) == ["undone"]


def test_a_step_that_succeeded_twice_is_undone_twice(project):
    add(project, undoable("a", "ask"), ASK)
    project.json("start", "w")
    project.json("rewind", "r1", "a")
    project.json("abort", "r1")
    assert effects(project) == ["a", "a", "undo a-1", "undo a-1"]


def test_a_callee_hands_up_its_list_or_undoes_only_its_own(project):
    project.add("good", workflow(undoable("good", "end"), END, FAIL))
    project.add("bad", workflow(undoable("bad", "fail"), FAIL))
    add(
        project,
        section("One", "call", workflow="good", goto_on_success="two"),
        section(
            "Two", "call", workflow="bad", goto_on_success="end", goto_on_failure="ask"
        ),
        ASK,
    )
    run = project.json("start", "w")
    assert effects(project) == ["good", "bad", "undo bad-1"]
    project.answer(run, "fail", code=4)
    assert effects(project)[3:] == ["undo good-1"]


def test_a_failed_fork_undoes_its_branches_before_its_route(project):
    branches = undoable_branch("one"), undoable_branch("two", "false")
    add(project, undoable("a", "fork"), fork(*branches, failed="ask"), ASK)
    run = project.json("start", "w")
    assert (run["step"], effects(project)) == ("ask", ["a", "one", "undo one"])
    project.answer(run, "fail", code=4)
    assert effects(project)[3:] == ["undo a-1"]


def test_an_abort_in_a_fork_undoes_the_branches_that_succeeded(project):
    add(project, undoable("a", "fork"), fork(undoable_branch("one"), branch("Two")))
    project.json("start", "w")
    eventually(lambda: project.json("resume", "r1")["fork"]["ended"])
    assert project.json("abort", "r1")["status"] == "aborted"
    assert effects(project) == ["a", "one", "undo one", "undo a-1"]


def test_a_failed_item_undoes_the_others(project):
    step = undoable(
        "a", "end", f"echo undo {var('n')} >> undone", f"test {var('n')} != 3"
    )
    project.add("one", workflow(step, END, FAIL, inputs={"n": "int"}))
    each = {"for_each": {"n": "[1, 2, 3]"}, "parallel": 3}
    add(project, section("All", "call", workflow="one", goto_on_success="end", **each))
    project.json("start", "w", code=4)
    assert sorted(project.read("undone").splitlines()) == ["undo 1", "undo 2"]


def test_nothing_is_undone_past_a_point_of_no_return(project):
    publish = script("Publish", "true", "b", "fail", irreversible=True)
    add(
        project,
        undoable("a", "approve"),
        approve("publish"),
        publish,
        undoable("b", "fail"),
    )
    run = project.resolve(project.json("start", "w", code=3), "publish", code=4)
    assert effects(project) == ["a", "b", "undo b-1"]
    assert "a later irreversible step has no undo: `a`" in said(run)


def said(run):
    return "\n".join(each["text"] for each in run["messages"])


@pytest.mark.parametrize("is_forked", [False, True])
def test_an_undo_gets_the_value_that_a_person_has_corrected(project, is_forked):
    back = undo(f"echo undo {var('id')} >> effects")
    keys = {"text": back, "outputs": {"id": "str"}}
    book = (
        fork(branch("Book", **keys), ok="check")
        if is_forked
        else action("Book", "check", **keys)
    )
    add(project, book, gate("Check", "fail", "id == 'good'"))
    run = (
        project.module("w")
        .MACHINE()
        .start()
        .next("done" if is_forked else "check", id="typo")
    )
    run.resolve("correct", id="worse", by="me").resolve("correct", id="good", by="me")
    assert (run.status, effects(project)) == ("failed", ["undo good"])


@pytest.mark.parametrize("choice", ["abort", "fail"])
def test_a_step_whose_outcome_is_unknown_is_named_and_not_undone(project, choice):
    pay = undoable("pay", "end", code="kill -9 $$", irreversible=True)
    add(project, approve("pay"), pay)
    stopped = project.resolve(project.json("start", "w", code=3), "pay", code=3)
    assert "not undone" in said(project.resolve(stopped, choice, code=4))


def test_an_abort_names_the_irreversible_step_that_an_agent_was_shown(project):
    ship = action("Ship", "end", irreversible=True)
    add(project, gate("Sure", "ship", code="test -d workflows"), ship)
    project.json("start", "w")
    assert "`ship` may or may not" in said(project.json("abort", "r1"))


def test_a_migration_says_that_the_old_undo_stays(project):
    add(project, undoable("a", "ask"), ASK)
    run = project.module("w").MACHINE().start()
    add(project, undoable("a", "ask", "echo new >> effects"), ASK)
    project.json("compile")
    assert "keeps the undo that it had: `a`" in said(run.migrate(by="me").to_json())


def test_an_irreversible_step_that_failed_is_no_such_point(project):
    publish = script("Publish", "false", "end", "fail", irreversible=True)
    add(project, undoable("a", "approve"), approve("publish"), publish)
    project.resolve(project.json("start", "w", code=3), "publish", code=4)
    assert effects(project) == ["a", "undo a-1"]


def test_an_unknown_outcome_is_such_a_point(project):
    publish = script("Publish", "kill -9 $$", "end", "fail", irreversible=True)
    add(project, undoable("a", "approve"), approve("publish"), publish)
    stopped = project.resolve(project.json("start", "w", code=3), "publish", code=3)
    project.resolve(stopped, "fail", code=4)
    assert effects(project) == ["a"]


@pytest.mark.parametrize(
    ("choice", "rest"),
    [("retry", ["again", "undo a-1"]), ("done", ["undo a-1"]), ("abort", [])],
)
def test_an_undo_that_fails_goes_to_a_person(project, choice, rest):
    back = "test -e mended\necho again >> effects"
    add(project, undoable("a", "b"), undoable("b", "fail", back))
    stopped = project.json("start", "w", code=3)
    assert stopped["stop"]["reason"] == "undo-failed"
    assert [each["target"] for each in stopped["choices"]] == ["retry", "done", "abort"]
    project.write("mended", "")
    run = project.resolve(stopped, choice, code=None)
    assert effects(project) == ["a", "b", *rest]
    assert run["status"] == ("aborted" if choice == "abort" else "failed")
    assert ("Not undone: `b`, `a`" in str(run["messages"])) == (choice == "abort")


def test_an_undo_that_is_cut_off_is_not_run_again_unasked(project):
    add(project, undoable("a", "fail", "echo $$ >> began; sleep 60"))
    command = project.spawn("start", "w")
    pid = int(eventually(lambda: project.read("began")))
    command.kill()
    command.communicate()
    os.killpg(os.getpgid(pid), signal.SIGKILL)
    stopped = project.json("resume", "r1", code=3)
    assert stopped["stop"]["reason"] == "undo-failed"
    assert project.read("began") == f"{pid}\n"


def test_only_a_person_undoes_what_a_person_approved(project):
    tag = undoable("tag", "ask", irreversible=True)
    add(project, approve("tag"), tag, ASK)
    run = project.module("w").MACHINE().start(root=project.root)
    run.resolve("tag", by="Kim")
    with pytest.raises(sm.Refused) as refusal:
        run.abort()
    assert (refusal.value.code, run.status) == ("needs-person", "waiting")
    assert run.abort(by="Kim").status == "aborted"
    assert effects(project) == ["tag", "undo tag-1"]


def test_an_abort_without_undo_says_what_it_leaves(project):
    add(project, undoable("a", "ask"), ASK)
    run = project.module("w").MACHINE().start(root=project.root).abort(undo=False)
    assert (run.status, effects(project)) == ("aborted", ["a"])
    assert run.messages[-1]["text"] == "Not undone: `a`."


class Bank:
    def __init__(self, is_down=False):
        self.calls, self.is_down = [], is_down

    def reserve(self, step):
        return {"hold": "h1"}

    def undo_reserve(self, step, *, hold):
        self.calls.append(hold)
        if self.is_down:
            raise sm.Failed("the bank is down")

    def ask(self, step):
        return "fail"


@pytest.mark.parametrize(
    ("is_down", "status"), [(False, "failed"), (True, "needs_person")]
)
def test_a_function_is_undone_by_a_function(project, is_down, status):
    keys = {"outputs": {"hold": "str"}, "undo": True, "goto_on_success": "ask"}
    add(project, section("Reserve", "function", **keys), ASK)
    bank = Bank(is_down)
    run = project.module("w").MACHINE().start(root=project.root).run(bank)
    assert (run.status, bank.calls) == (status, ["h1"])


@pytest.mark.parametrize(
    "step",
    [
        action("Do", "end", kind="ask_human", text="Sure?\n\n" + undo("true")),
        section("Do", "output", "Hi.\n\n" + undo("true"), next="end"),
        section("Do", "wait", undo("true"), duration=1, next="end"),
        section("Do", "function", undo("true"), goto_on_success="end"),
    ],
)
def test_an_undo_where_none_can_be_is_an_error_on_its_line(project, step):
    project.add("w", text := workflow(step, END))
    ((code, line),) = project.findings()
    assert code == "bad-structure" and "statemark undo" in text.splitlines()[line - 1]


@pytest.mark.parametrize("is_forked", [False, True])
def test_no_undo_begins_beside_a_script_that_a_killed_abort_left(
    project, monkeypatch, is_forked
):
    class Killed(BaseException):
        pass

    def die(*_):
        raise Killed

    code = (
        "trap 'echo ended >> effects; exit 1' TERM; echo begun >> effects;"
        " until test -e go; do sleep 0.02; done"
    )
    slow = (
        fork(branch("Slow", "run_script", code=code), branch("Work", text="Do."))
        if is_forked
        else script("Fork", code, "end", "fail")
    )
    add(project, undoable("a", "fork"), slow)
    try:
        with project.spawn("start", "w") as command:
            eventually(lambda: "begun" in effects(project))
            command.kill()
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr("statemark.scripts.jobs.cancel", die)
            project.cli("abort", "r1")
        assert project.json("resume", "r1", code=4)["status"] == "aborted"
        assert effects(project) == ["a", "begun", "ended", "undo a-1"]
    finally:
        project.write("go", "")


def left(project):
    events = project.json("log", "r1")["events"]
    return [each["message"] for each in events if each["event"] == "left"]


LEFT = "`a` began but did not succeed, so it is not undone. See what it did."


@pytest.mark.parametrize(
    ("code", "keys", "named"),
    [
        ("sleep 9", {"timeout": 0.2}, [LEFT]),
        ("kill -9 $$", {}, [LEFT]),
        ("exit 0", {}, [LEFT]),  # with no outputs
        ("exit 1", {}, []),
    ],
)
def test_a_script_that_may_have_acted_is_named(project, code, keys, named):
    add(project, undoable("a", "end", code=f"{{ {code}; }}", **keys))
    run = project.json("start", "w", code=4)
    assert left(project) == named
    assert (LEFT in str(run["messages"])) == bool(named)


@pytest.mark.parametrize("ending", ["abort", "fail"])
def test_an_answer_that_its_check_refused_is_named(project, ending):
    add(
        project, action("a", "end", "fail", text=f"{undo('true')}\n\n{verify('false')}")
    )
    run = project.answer(project.json("start", "w"), "end")
    project.json(
        *["next", run["ticket"], "fail"] if ending == "fail" else ["abort", "r1"],
        code=None,
    )
    assert left(project) == [LEFT]


def test_an_answer_that_passes_at_the_second_try_is_undone_once(project):
    fences = f"{undo('echo undone >> effects')}\n\n{verify('test -e ok')}"
    add(project, action("a", "ask", text=fences), ASK)
    run = project.answer(project.json("start", "w"), "ask")
    project.write("ok", "")
    project.answer(project.answer(run, "ask"), "fail", code=4)
    assert (effects(project), left(project)) == (["undone"], [])


@pytest.mark.parametrize(("was_called", "named"), [(True, [LEFT]), (False, [])])
def test_a_function_is_named_once_it_has_been_called(project, was_called, named):
    add(project, section("a", "function", undo=True, goto_on_success="end"))
    run = (
        project.module("w").MACHINE().start(store=sm.Store(project.root / ".statemark"))
    )

    class Handlers:
        def a(self, step):
            project.json("abort", "r1")

    run.run(Handlers()) if was_called else run.abort()
    assert left(project) == named


def test_what_is_not_undone_is_named_with_its_item(project):
    project.add("one", workflow(undoable("a", "end"), END, FAIL, inputs={"n": "str"}))
    keys = {"for_each": {"n": "['x', 'y']"}, "goto_on_success": "ask"}
    add(project, section("All", "call", workflow="one", **keys), ASK)
    project.json("start", "w")
    project.json("abort", "r1", "--no-undo")
    assert left(project) == ['Not undone: `a` ("y"), `a` ("x").']
