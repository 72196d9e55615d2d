"""Steps that the application's own functions perform."""

import asyncio
import functools
import json
from types import SimpleNamespace

import pytest
import statemark as sm
from kit import END, FAIL, action, gate, script, section, var, workflow
from statemark.runner.functions import methods_of
from statemark.testing import assert_covered, paths, replay, simulate


def pay(heading="Pay", **keys):
    keys = {
        "reads": ["cents"],
        "outputs": {"receipt": "str"},
        "goto_on_success": "end",
        "goto_on_failure": "fail",
        "save_error_to": "why",
    } | keys
    return section(
        heading, "function", **{k: v for k, v in keys.items() if v is not None}
    )


def source(*sections, **keys):
    steps = sections or [gate("Check", "pay", "cents < 100"), pay(**keys)]
    ends = [END, FAIL] if '"fail"' in "".join(steps) else [END]
    return workflow(
        *steps,
        *ends,
        inputs={"cents": "int", "secret": {"type": "str", "default": "s"}},
    )


@pytest.fixture
def machine(project):
    def make(*sections, **keys):
        project.add("w", source(*sections, **keys))
        return project.module("w").MACHINE

    return make


def in_turn(*items):
    """Handlers whose `pay` raises or returns each item in turn."""
    calls = []

    def function(step, **values):
        calls.append((step, values))
        item = items[len(calls) - 1]
        if isinstance(item, Exception):
            raise item
        return item

    return SimpleNamespace(pay=function, calls=calls)


PAID = {"receipt": "R"}


def test_it_gets_only_what_it_reads(machine):
    desk = in_turn(PAID)
    run = machine()().run(desk, cents=5)
    ((step, values),) = desk.calls
    assert step.values == values == {"cents": 5}
    assert (run.status, run.get("receipt")) == ("finished", "R")


def test_names_that_python_cannot_take_become_keywords(machine):
    setter = section("Set", "set", with_={"step": 1, "a-b": 2, "class": 3}, next="pay")
    desk = in_turn(None)
    machine(setter, pay(reads=["step", "a-b", "class"], outputs=None))().run(
        desk, cents=1
    )
    assert desk.calls[0][1] == {"step_": 1, "a_b": 2, "class_": 3}


def test_it_gets_a_scripts_output_as_the_gate_saw_it(machine):
    desk = in_turn(PAID)
    look = script("Look", "echo main", "pay", "fail", save_stdout_to="branch")
    machine(look, pay(reads=["branch"]))().run(desk, cents=1)
    assert desk.calls[0][1] == {"branch": "main"}


@pytest.mark.parametrize("irreversible", [False, True])
def test_failed_takes_the_failure_route(machine, irreversible):
    run = machine(irreversible=irreversible)().run(
        in_turn(sm.Failed("no funds")), cents=5
    )
    assert (run.status, run.step, run.get("why")) == ("failed", "fail", "no funds")


def test_with_no_failure_route_the_workflow_fails(machine):
    made = machine(goto_on_failure=None, save_error_to=None)
    run = made().run(in_turn(sm.Failed("no funds")), cents=5)
    assert run.status == "failed" and "no funds" in run.text


@pytest.mark.parametrize(("retries", "status"), [(4, "finished"), (3, "failed")])
def test_transient_is_retried_within_retries(machine, retries, status):
    desk = in_turn(*[sm.Transient("busy")] * 4, PAID)
    run = machine(retries=retries, retry_delay=0)().run(desk, cents=5)
    assert run.status == status
    assert [step.attempt for step, _ in desk.calls] == list(range(1, retries + 2))


@pytest.mark.parametrize(
    "wrong", [None, "R", {"receipt": 1}, PAID | {"more": 1}, KeyError()]
)
def test_a_fault_in_the_function_is_raised_and_takes_no_route(machine, wrong):
    run, desk = machine()().start(cents=5), in_turn(wrong, PAID)
    with pytest.raises(KeyError if isinstance(wrong, KeyError) else sm.Refused):
        run.run(desk)
    assert (run.status, run.step, len(desk.calls)) == ("waiting", "pay", 1)
    assert run.run(desk).status == "finished"


@pytest.mark.parametrize("unclear", [None, {"receipt": 1}, sm.Transient("timeout")])
def test_an_irreversible_one_is_never_called_twice_unasked(machine, unclear):
    desk = in_turn(unclear)
    run = machine(irreversible=True)().run(desk, cents=5).run(desk)
    assert (run.stop["reason"], len(desk.calls)) == ("outcome-unknown", 1)
    assert run.resolve("done", PAID, by="me").status == "finished"


def test_it_may_be_async(machine):
    async def function(step, *, cents):
        return {"receipt": str(cents)}

    run = asyncio.run(machine()().arun(SimpleNamespace(pay=function), cents=5))
    assert run.get("receipt") == "5"


def test_a_missing_function_is_refused(machine):
    with pytest.raises(sm.Refused, match="needs a handler method `pay`"):
        machine()().run(object(), cents=5)


def test_no_agent_answers_for_it_or_is_held_for_it(project, monkeypatch):
    monkeypatch.setenv("STATEMARK_SESSION", "s")
    project.add("w", source())
    project.add("other", workflow(END))
    run = project.json("start", "w", "cents=5")
    assert (run["status"], run["choices"], run["function"]) == ("waiting", [], "pay")
    assert "function `pay`" in run["text"]
    for command in (
        ["next", run["ticket"], "end", "receipt=x"],
        ["start", "other", "--under", run["ticket"]],
        ["drive", "r1", "--agent", "false"],
    ):
        assert (
            json.loads(project.cli(*command, "--json").out)["error"]["code"]
            == "no-handler"
        )
    event = {"hook_event_name": "Stop", "session_id": "s", "cwd": str(project.root)}
    assert project.cli("hook", stdin=json.dumps(event)).out == ""


def test_the_proof_covers_what_it_reads(project):
    project.add("w", source(reads=["cents", "secret"], irreversible=True))
    assert "reads `secret`, which no gate" in project.cli("check").out


def test_it_cannot_read_what_may_be_unset(project):
    project.add("w", source(reads=["receipt"]))
    printed = project.cli("check")
    assert printed.code == 1 and "leaves `receipt` unset" in printed.out


def test_a_workflow_that_may_run_no_commands_may_call_no_function(project):
    project.add("w", source())
    planned = {"type": "workflow", "scripts": False}
    project.add("plan", workflow(action("Plan", "end", outputs={"it": planned}), END))
    ticket = project.json("start", "plan")["ticket"]
    assert "calls a function" in project.cli("next", ticket, "end", "it=w").err


def test_another_name_is_another_function(project):
    ask = action("Ask", "check", text=f"Look at {var('cents')}.")
    for name in ("pay", "wire"):
        steps = ask, gate("Check", name, "cents < 100"), pay(name, irreversible=True)
        project.add("w", source(*steps))
        if name == "pay":
            project.json("start", "w", "cents=5")
    assert "`wire` is a new irreversible step" in project.cli("migrate", "r1").err


def test_it_can_be_simulated_and_its_paths_replayed(machine):
    made, inputs = machine(), {"cents": 5}
    simulate(made, inputs).assert_status("waiting", at="pay")
    turns = [sm.Transient(), lambda step, cents: {"receipt": f"{cents}/{step.attempt}"}]
    assert simulate(made, inputs, functions={"pay": turns}).run.get("receipt") == "5/2"
    assert_covered(
        made, [replay(made, path, inputs, values=PAID) for path in paths(made)]
    )
    with pytest.raises(AssertionError, match="Give it in `functions`"):
        simulate(made, inputs, answers={"pay": "end"})


def test_a_simulated_function_with_no_outputs_gives_none(machine):
    trial = simulate(machine(outputs=None), {"cents": 5}, functions={"pay": None})
    trial.assert_status("finished")


def test_a_simulated_function_may_be_an_exception_class(machine):
    trial = simulate(machine(), {"cents": 1}, functions={"pay": sm.Failed})
    trial.assert_path("check", "pay", "fail")


def test_the_protocols_own_method_does_not_count_as_done(project):
    project.add("w", source(outputs=None, irreversible=True))
    module = project.module("w")

    class Forgetful(module.WHandlers):
        pass

    class Desk(module.WHandlers):
        def pay(self, step, *, cents):
            pass

    run = module.MACHINE().start(cents=1)
    with pytest.raises(sm.Refused) as refusal:
        run.run(Forgetful())
    assert (refusal.value.code, run.status) == ("no-handler", "waiting")
    assert (methods_of(Forgetful()), methods_of(Desk())) == ([], ["pay"])
    assert run.run(Desk()).status == "finished"


@pytest.mark.parametrize(
    "unfit",
    [lambda step: PAID, lambda cents: PAID, lambda step, cents, secret: PAID],
)
def test_a_function_that_cannot_take_the_reads_has_not_begun(machine, unfit):
    run = machine(irreversible=True)().start(cents=1)
    with pytest.raises(sm.Refused, match=r"pay\(self, step, \*, cents\)"):
        run.run(SimpleNamespace(pay=unfit))
    assert run.run(in_turn(PAID)).status == "finished"


def test_a_decorator_may_supply_a_parameter(machine):
    def needs_bank(step, cents, bank):
        return {"receipt": bank}

    @functools.wraps(needs_bank)
    def supplied(*given, **values):
        return needs_bank(*given, **values, bank="B")

    assert machine()().run(SimpleNamespace(pay=supplied), cents=1).get("receipt") == "B"


def test_it_runs_in_each_item_of_a_call_and_a_misspelt_callee_is_refused(project):
    project.add("one", source())
    each = section(
        "Each",
        "call",
        workflow="one",
        for_each={"cents": "[1, 2]"},
        goto_on_success="end",
    )
    project.add("w", workflow(each, END))
    desk = in_turn(PAID, PAID)
    with pytest.raises(sm.Refused, match="Did you mean `one`"):
        project.module("w").MACHINE().run(desk, callees={"onne": object()})
    assert desk.calls == []


class Killed(BaseException):
    pass


def test_a_call_that_never_came_back_is_logged_and_limited(machine, project):
    def die(step, **values):
        raise Killed

    store = sm.Store(project.root / ".statemark")
    machine = machine()
    machine().start(cents=1, store=store)
    for _ in range(3):
        with pytest.raises(Killed):
            machine.open(store, "r1").run(SimpleNamespace(pay=die))
    assert "its function was run again" in machine.open(store, "r1").messages[0]["text"]
    handlers = in_turn({"receipt": "R"})
    run = machine.open(store, "r1").run(handlers)
    assert run.stop["reason"] == "limit" and handlers.calls == []
    assert [e["again"] for e in run.log() if e["event"] == "lost"] == [
        True,
        True,
        False,
    ]
    assert run.resolve("retry", by="me").run(handlers).status == "finished"


@pytest.mark.parametrize("fault", [KeyError("x"), {"receipt": 1}])
def test_a_call_that_came_back_badly_is_no_loss(machine, fault):
    run, handlers = machine()().start(cents=1), in_turn(fault, {"receipt": "R"})
    with pytest.raises((KeyError, sm.Refused)):
        run.run(handlers)
    events = [each["event"] for each in run.run(handlers).log()]
    assert {"raised", "bad-outputs"} & {*events} and "lost" not in events


def test_the_pause_before_a_retry_stops_growing(machine, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    run = machine(retries=5, retry_delay=100)().start(cents=1)
    run.run(in_turn(*[sm.Transient()] * 6))
    assert pauses == [100, 200, 300, 300, 300]


@pytest.mark.parametrize("move", ["abort", "park"])
def test_no_retry_is_made_once_the_run_has_been_moved(
    machine, project, monkeypatch, move
):
    run = machine()().start(cents=1, store=sm.Store(project.root / ".statemark"))
    monkeypatch.setattr(
        "statemark.runner.local.may_go_on",
        lambda pause=0: not pause or project.json(move, "r1"),
    )
    monkeypatch.setattr("statemark.runner.local._ABORT_SECONDS", 0)
    handlers = in_turn(sm.Transient(), {"receipt": "R"})
    assert run.run(handlers).status == f"{move}ed" and len(handlers.calls) == 1
