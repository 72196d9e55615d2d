"""A migration leaves no value of an old type, and no unchecked one, where a step could get it."""

import pytest
from kit import END, FAIL, action, branch, fork, gate, script, section, var, workflow
from statemark import Store

SMALL = {"type": "int", "max": 5}
WELL_FORMED = {"require": "n > 0", "layer": "validation"}


def saying(*names):
    return section("End", "finish", " ".join(map(var, names)))


def migrate(project, *values, code=0):
    return project.json("migrate", "r1", *values, code=code, person=True)


def refusal(project, *values):
    return migrate(project, *values, code=1)["error"]["message"]


def retyped(project, write, *inputs):
    """Start with `v` as text. Gives the run, once the workflow wants a number."""
    project.add("a", write("str"))
    run = project.json("start", "a", "v=five", *inputs)
    project.add("a", write("int"))
    return run


# Going back


@pytest.mark.parametrize("way", ["retry", "correct", "rewind"])
def test_going_back_keeps_what_a_person_gave(project, way):
    def write(of):
        pick = action("Pick", "hold", outputs={"n": "int"})
        steps = pick, action("Hold", "check"), gate("Check", "end", "n > 0")
        new = {"new": "int"} if of == "int" else {}
        return workflow(*steps, saying("v", *new), inputs={"v": of} | new)

    project.answer(retyped(project, write), "hold", "n=0")
    run = project.answer(migrate(project, "v=5", "new=6"), "check", code=3)
    if way == "correct":
        run = project.resolve(run, "correct", "n=1")
    else:
        back = ["rewind", "r1", "pick"] if way == "rewind" else None
        run = project.json(*back, person=True) if back else project.resolve(run, way)
        run = project.answer(run, "hold", "n=1")
    assert project.answer(run, "check")["text"] == "5 6"


def test_correcting_an_input_keeps_what_a_person_gave(project):
    def write(of):
        steps = action("Hold", "check"), gate("Check", "end", "n > 0"), saying("v")
        return workflow(*steps, inputs={"v": of, "n": "int"})

    retyped(project, write, "n=0")
    run = project.answer(migrate(project, "v=5"), "check", code=3)
    assert (
        project.answer(project.resolve(run, "correct", "n=1"), "check")["text"] == "5"
    )


def test_a_branch_asked_again_joins_siblings_of_the_new_type(project):
    def write(of):
        arms = branch("A", outputs={"v": of}), branch("B", outputs={"n": "int"})
        steps = fork(*arms, ok="hold"), action("Hold", "check")
        return workflow(*steps, gate("Check", "end", "n > 0"), saying("v"), FAIL)

    project.add("a", write("str"))
    one, other = project.json("start", "a")["open"]
    project.answer(one, "done", "v=five")
    project.answer(other, "done", "n=0")
    project.add("a", write("int"))
    run = project.answer(migrate(project, "v=5"), "check", code=3)
    run = project.answer(project.resolve(run, "retry")["open"][0], "done", "n=1")
    assert project.answer(run, "check")["text"] == "5"


def test_a_dropped_answer_restores_no_old_type(project):
    def write(of):
        text = "Work.\n\n```bash statemark verify\ntest -e ok\n```"
        work = action("Work", "end", text=text, retries=0)
        return workflow(work, saying("v"), inputs={"v": of})

    project.answer(retyped(project, write), "end", code=3)
    run = project.resolve(migrate(project, "v=5", code=3), "retry")
    project.write("ok", "")
    assert project.answer(run, "end")["text"] == "5"


# Guards


def pay(*reads, ok="end"):
    code = f"echo {' '.join(map(var, reads))} >> paid"
    return script("Pay", code, ok, "fail", irreversible=True)


def test_a_given_value_meets_the_rules_that_the_old_one_passed(project):
    def write(of):
        steps = gate("Check", "hold", "v < 100"), action("Hold", "again")
        again = gate("Again", "pay", code="true")
        return workflow(*steps, again, pay("v"), END, FAIL, inputs={"v": of})

    project.add("a", write("int"))
    project.json("start", "a", "v=5")
    project.add("a", write("float"))
    assert "v < 100" in refusal(project, "v=550")
    project.answer(migrate(project, "v=5.5"), "again")
    assert project.read("paid") == "5.5\n"


def test_a_new_type_hides_no_repeat(project):
    def write(**more):
        steps = gate("Check", "pay", code=f"test -n {var('v')}"), pay("v", ok="hold")
        of = {"type": "record", "fields": {"a": "int", **more}}
        hold = action("Hold", "check", "end")
        return workflow(*steps, hold, END, FAIL, inputs={"v": of})

    project.add("a", write())
    project.json("start", "a", 'v={"a": 1}')
    project.add("a", write(b={"type": "int", "default": 2}))
    run = project.answer(migrate(project), "check", code=3)
    assert run["stop"]["reason"] == "repeat"


def test_a_given_value_does_not_change_which_branches_count(project):
    def write(of):
        arms = branch("A"), branch("B", if_="v > 3")
        return workflow(fork(*arms), END, FAIL, inputs={"v": of})

    project.add("a", write("int"))
    project.json("start", "a", "v=5")
    project.add("a", write("float"))
    assert "`fork` has begun with" in refusal(project, "v=1")


# Lists and calls


def each(parallel, of="int", items="int"):
    keys = {"for_each": {"item": "v"}, "outputs": {"n": of}} | parallel
    routes = {"goto_on_success": "end", "goto_on_failure": "fail"}
    step = section("Each", "request_action", "Work.", **keys, **routes)
    inputs = {"v": {"type": "list", "items": items}}
    return workflow(step, saying("n"), FAIL, inputs=inputs)


@pytest.mark.parametrize("parallel", [{}, {"parallel": 2}])
def test_what_ended_items_gave_must_fit(project, parallel):
    project.add("a", each(parallel))
    run = project.json("start", "a", "v=[1, 2]")
    project.answer(run["open"][0] if parallel else run, "done", "n=7")
    project.add("a", each(parallel, SMALL))
    assert "`n`" in refusal(project)
    project.add("a", each(parallel, SMALL | {"max": 7}, items="float"))
    assert "`each` has begun with" in refusal(project, "v=[3, 4]")
    migrate(project)


def test_a_new_input_is_what_its_caller_passes(project):
    def write(**passed):
        call = section(
            "Go", "call", workflow="inner", with_=passed, goto_on_success="end"
        )
        project.add("a", workflow(call, END, inputs={"v": "int"}))
        inputs = {name: {"type": "int", "default": 0} for name in passed}
        text = " ".join(["Work", *map(var, passed)])
        project.add(
            "inner", workflow(action("Work", "end", text=text), END, inputs=inputs)
        )

    write()
    project.json("start", "a", "v=5")
    write(m="v + 1")
    assert "Work 6" in project.json("migrate", "r1")["text"]


def test_a_fork_moves_with_a_branch_that_failed_in_a_call(project):
    def write(word):
        arms = branch("A", "call", workflow="inner"), branch("B", text=word)
        project.add("a", workflow(fork(*arms, need=1), END, FAIL))

    project.add("inner", workflow(action("Work", "end", "fail"), END, FAIL))
    write("Old.")
    project.answer(project.json("start", "a")["open"][0], "fail")
    write("New.")
    (left,) = project.json("migrate", "r1")["open"]
    assert project.answer(left, "done")["status"] == "finished"


# Functions


def booking(of, **keys):
    routes = {"goto_on_success": "hold", "goto_on_failure": "fail"}
    book = section("Book", "function", reads=["v"], **routes, **keys)
    check = gate("Check", "book", code=f"test -n {var('v')}")
    steps = check, book, action("Hold", "end", "fail")
    return workflow(*steps, END, FAIL, inputs={"v": of})


def test_an_undo_function_gets_the_new_type(project):
    seen = []

    class Desk:
        def book(self, step, v):
            seen.append(v)

        undo_book = book

        def hold(self, step):
            project.add("a", booking("int", undo=True))
            project.json("compile")
            raise LookupError

    project.add("a", booking("str", undo=True))
    run = project.module("a").A().start(v="five")
    with pytest.raises(LookupError):
        run.run(Desk())
    run.migrate({"v": 5}, by="pat").next("fail")
    assert (run.run(Desk()).status, seen) == ("failed", ["five", 5])


def test_a_function_at_work_keeps_its_answer(project):
    class Desk:
        def book(self, step, v):
            project.add("a", booking("str", irreversible=True).replace("Work.", "New."))
            project.json("migrate", "r1")

        def hold(self, step):
            return "end" if "New." in step.prompt else "fail"

    project.add("a", booking("str", irreversible=True))
    machine, store = project.module("a").A(), Store(project.root / ".statemark")
    assert machine.start(v="five", store=store).run(Desk()).status == "finished"
