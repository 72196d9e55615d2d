"""Choice classes, async twins, `prompt`, and opening a run with a configured machine."""

import asyncio
import threading
import typing

import pytest
import statemark as sm
from kit import END, FAIL, action, script, section, var, workflow
from statemark.engine.state import Status
from statemark.model.workflow import STATUSES

ASKING = workflow(
    action("Draft", "again", "sign", outputs={"class": "int"}),
    action("Again", "sign", outputs={"class": "int"}),
    action("Sign", "end", "fail", kind="ask_human", outputs={"note": "str"}),
    END,
    FAIL,
)


def refused(call, *arguments, **options):
    with pytest.raises(sm.Refused) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_a_choice_class_answers_its_own_step_and_no_other(project):
    project.add("w", ASKING)
    project.add("twin", ASKING)
    w, twin = project.module("w"), project.module("twin")
    run = w.MACHINE().start()
    assert refused(run.next, w.AgainToSign(class_=1)) == "bad-target"
    assert refused(run.next, twin.DraftToSign(class_=1)) == "bad-target"
    assert refused(run.next, w.DraftToSign(class_="1")) == "bad-value"
    assert refused(run.resolve, w.DraftToSign(class_=1), by="me") == "not-stopped"
    with pytest.raises(TypeError):
        run.next(w.DraftToSign(), class_=1)
    assert run.next(w.DraftToSign(class_=1)).values == {"class": 1}
    assert refused(run.next, w.SignToEnd(note="")) == "needs-person"
    assert refused(run.resolve, w.SignToEnd(note=""), by="") == "needs-person"
    run.resolve(w.SignToEnd(note="ok"), by="me")
    assert (run.status, run.values["note"]) == ("finished", "ok")


def test_a_choice_class_does_not_answer_a_stop(project):
    project.add(
        "w",
        workflow(action("A", "a", "fail", outputs={"n": "int"}, max_visits=1), FAIL),
    )
    w = project.module("w")
    run = w.MACHINE().start().next(w.AToA(n=1))
    assert "fail" in run.choices and run.prompt == run.stop["message"]
    assert refused(run.resolve, w.AToFail(n=1), by="me") == "bad-target"


def test_async_twins_leave_the_event_loop_free(project):
    steps = (
        action("A", "first", outputs={"work": "int"}),
        script("First", "false", "sign", "fail"),
        action("Sign", "second", kind="ask_human"),
        script("Second", "false", "end", "fail"),
    )
    project.add("w", workflow(*steps, END, FAIL))
    threads = []

    async def first(values):
        await asyncio.sleep(0)

    def second(values):
        threads.append(threading.current_thread())

    async def main():
        w = project.module("w")
        run = w.MACHINE(scripts={"first": first, "second": second}).start()
        assert (await run.anext("first", work=1)).step == "sign"
        assert (await run.park().aresume()).status == "needs_person"
        return await run.aresolve(w.SignToSecond(), by="me")

    assert asyncio.run(main()).status == "finished"
    assert threads and threading.main_thread() not in threads


def test_a_prompt_has_no_commands(project):
    shown = f"See {var('long')} and " + '{{ fetch("ticket", field="title") }}.'
    steps = (
        action("A", "sign", text=shown),
        action("Sign", "fail", kind="ask_human", text=shown),
        section("Fail", "finish", shown, outcome="failed"),
    )
    inputs = {"long": "str", "ticket": {"type": "ref", "fetch": ["false", "{id}"]}}
    project.add("w", workflow(*steps, inputs=inputs))
    machine = project.module("w").MACHINE(fetches={"ticket": lambda _: {"title": "T"}})
    with sm.Store(project.root / ".statemark") as store:
        run = machine.start(long="x" * 20_000, ticket="t", store=store)

        def check(*words):
            assert "statemark get" in run.text and "statemark" not in run.prompt
            assert all(each in run.prompt for each in ("x and T.", *words))

        check('answer "sign"')
        run.next("sign")
        check("fail")
        assert "answer" not in run.prompt
        run.resolve("fail", by="me")
        check()


def test_the_typed_statuses_are_those_of_a_run():
    shown = {*typing.get_args(Status), "parked", "interrupted"} - {"forked"}
    assert set(STATUSES) == shown


def paying(name="Pay"):
    return workflow(
        action("A", name.lower()),
        script(name, "false", "mail", "fail"),
        script("Mail", "false", "end", "fail"),
        END,
        FAIL,
    )


def test_open_and_restore_keep_an_instances_functions(project):
    project.add("w", paying())
    generated = project.module("w").MACHINE

    class Mine(generated):
        def __init__(self, code):
            super().__init__(scripts={"w:pay": lambda _: code, "mail": lambda _: 0})

    machine, failing = Mine(0), {"pay": lambda _: 1}
    with sm.Store(project.root / ".statemark") as store:
        for take_up in (
            lambda on, **more: on.open(store, machine.start(store=store).id, **more),
            lambda on, **more: on.restore(machine.start().snapshot(), **more),
        ):
            assert take_up(machine, scripts=failing).next("pay").status == "failed"
            assert take_up(machine).next("pay").status == "finished"
            assert take_up(generated).next("pay").status == "failed"
            passing = {"pay": lambda _: 0}
            assert take_up(Mine(1), scripts=passing).next("pay").status == "finished"
            assert refused(take_up, machine, scripts={"pya": print}) == "unknown-step"


def test_an_older_run_takes_the_function_of_a_step_since_renamed(project):
    project.add("w", paying())
    with sm.Store(project.root / ".statemark") as store:
        old = project.module("w").MACHINE()
        first, second = old.start(store=store).id, old.start(store=store).id
        project.add("w", paying("Charge"))
        new = project.module("w").MACHINE
        scripts = {"pay": lambda _: 0, "charge": lambda _: 1, "mail": lambda _: 0}
        wrong = scripts | {"pya": print}
        assert refused(new.open, store, first, scripts=wrong) == "unknown-step"
        assert new.open(store, first, scripts=scripts).next("pay").status == "finished"

        machine = new(scripts={"mail": lambda _: 0})
        run = machine.open(store, second, scripts={"w:pay": lambda _: 0})
        assert run.next("pay").status == "finished"
        newer = machine.start(store=store).id
        assert refused(new.open, store, newer, scripts=scripts) == "unknown-step"
