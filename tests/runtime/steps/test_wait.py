"""Sleeping, polling and deadlines, on a clock that the tests move."""

import pytest
import statemark as sm
from kit import END, FAIL, action, branch, fork, script, section, verify, workflow

HOUR = 3600


def nap(heading="Nap", following="end", duration="1h"):
    return section(heading, "wait", duration=duration, next=following)


def poll(code="echo x >> looks; test -e green", **keys):
    keys = {"every": "10m", "deadline": "1h", "next": "end"} | keys
    return section("CI", "wait", code=code, **keys)


def timed(kind="request_action", **keys):
    return action("Ask", "end", kind=kind, deadline="1h", **keys)


def test_a_sleep_ends_when_it_is_due_and_not_before(project, clock):
    project.add("w", workflow(nap(), END))
    run = project.json("start", "w")
    assert (run["status"], run["wake_at"]) == ("sleeping", clock.now + HOUR)
    assert (run["ticket"], run["open"]) == (None, [])
    clock.now += HOUR - 1
    assert project.json("resume", "r1")["status"] == "sleeping"
    clock.now += 1
    run = project.json("resume", "r1")
    assert (run["status"], run["wake_at"]) == ("finished", None)


def test_a_parked_run_is_not_due_and_keeps_its_time(project, clock):
    project.add("w", workflow(nap(), END))
    due = project.json("start", "w")["wake_at"]
    assert project.json("park", "r1")["wake_at"] is None
    clock.now += 60
    assert project.json("resume", "r1")["wake_at"] == due


def test_a_poll_looks_at_once_then_at_its_interval(project, clock):
    project.add("w", workflow(poll(), END))
    assert project.json("start", "w")["wake_at"] == clock.now + 600
    project.json("resume", "r1")
    assert project.read("looks") == "x\n"
    project.write("green", "")
    clock.now += 600
    assert project.json("resume", "r1")["status"] == "finished"
    assert project.read("looks") == "x\nx\n"


def test_a_poll_gives_up_at_its_deadline_with_its_last_output(project, clock):
    project.add(
        "w", workflow(poll("echo red; false", goto_on_deadline="fail"), END, FAIL)
    )
    began = clock.now
    project.json("start", "w")
    run = project.json("resume", "r1", "--wait", code=4)
    assert clock.now == began + HOUR
    assert "deadline of `ci` (1h)" in run["text"] and "red" in run["text"]


def test_a_poll_that_nobody_resumed_in_time_has_a_last_look(project, clock):
    project.add("w", workflow(poll(goto_on_deadline="fail"), END, FAIL))
    project.json("start", "w")
    project.write("green", "")
    clock.now += 5 * HOUR
    assert project.json("resume", "r1")["status"] == "finished"


def test_a_routed_code_ends_a_poll(project, clock):
    project.add("w", workflow(poll("exit 8", goto_on_code={"8": "fail"}), END, FAIL))
    assert project.json("start", "w", code=4)["step"] == "fail"


def test_a_missing_command_is_not_waited_for(project, clock):
    project.add("w", workflow(poll("no-such-command"), END))
    assert project.json("start", "w", code=3)["stop"]["reason"] == "error"


def test_a_deadline_with_no_route_stops_and_retry_gives_the_time_again(project, clock):
    project.add("w", workflow(poll(), END))
    project.json("start", "w")
    clock.now += HOUR
    stopped = project.json("resume", "r1", code=3)
    assert (stopped["stop"]["reason"], stopped["wake_at"]) == ("limit", None)
    assert project.resolve(stopped, "retry")["status"] == "sleeping"


def test_polling_for_long_is_no_runaway_loop(project, clock):
    project.write("statemark.toml", "max_automatic_steps = 3\n")
    project.add("w", workflow(poll(goto_on_deadline="end"), END))
    project.json("start", "w")
    assert project.json("resume", "r1", "--wait")["status"] == "finished"
    assert project.read("looks").count("x") == 7


@pytest.mark.parametrize("kind", ["request_action", "ask_human"])
def test_a_late_answer_is_refused_even_if_the_clock_is_set_back(project, clock, kind):
    project.add("w", workflow(timed(kind, goto_on_deadline="fail"), END, FAIL))
    run = project.json("start", "w", code=None)
    assert run["wake_at"] == clock.now + HOUR
    answer = project.resolve if kind == "ask_human" else project.answer
    for change in (HOUR, -HOUR):
        clock.now += change
        assert answer(run, "end", code=1)["error"]["code"] == "stale-ticket"
    assert project.json("resume", "r1", code=4)["step"] == "fail"


def test_an_answer_in_time_is_taken(project, clock):
    project.add("w", workflow(timed(goto_on_deadline="fail"), END, FAIL))
    run = project.json("start", "w")
    clock.now += HOUR - 1
    assert project.answer(run, "end")["status"] == "finished"


def test_park_a_failed_check_and_migrate_restart_no_deadline(project, clock):
    step = timed(text="Work.\n\n" + verify("false"))
    project.add("w", workflow(step, END))
    run = project.json("start", "w")
    due = run["wake_at"]
    clock.now += 60
    assert project.answer(run, "end")["wake_at"] == due
    project.json("park", "r1")
    assert project.json("resume", "r1")["wake_at"] == due
    project.add("w", workflow(step.replace("Work.", "Toil."), END))
    assert project.json("migrate", "r1")["wake_at"] == due


def test_a_deadline_runs_on_under_another_workflow(project, clock):
    project.add("w", workflow(timed(goto_on_deadline="fail"), END, FAIL))
    project.add("side", workflow(action("Side", "end"), END))
    run = project.json("start", "side", "--under", project.json("start", "w")["ticket"])
    clock.now += HOUR
    back = project.answer(run, "end", code=None)
    if back["status"] == "waiting":
        assert project.answer(back, "end", code=1)["error"]["code"] == "stale-ticket"
    assert project.json("resume", "r1", code=None)["status"] == "failed"


def test_each_visit_has_its_own_time(project, clock):
    project.add("w", workflow(action("Ask", "ask", "end", deadline="1h"), END))
    run = project.json("start", "w")
    clock.now += 600
    assert project.answer(run, "ask")["wake_at"] == clock.now + HOUR


def test_a_sleeping_branch_holds_up_no_other(project, clock):
    project.add("nap", workflow(nap(), END))
    branches = branch("Slow", "call", workflow="nap"), branch("Quick")
    project.add("w", workflow(fork(*branches), END, FAIL))
    run = project.json("start", "w")
    assert (run["status"], run["wake_at"]) == ("waiting", clock.now + HOUR)
    assert project.answer(run, "done")["status"] == "sleeping"
    clock.now += HOUR
    assert project.json("resume", "r1")["status"] == "finished"


def test_a_branchs_deadline_leaves_its_siblings_ticket_good(project, clock):
    project.add("ask", workflow(timed(goto_on_deadline="fail"), END, FAIL))
    branches = branch("Timed", "call", workflow="ask"), branch("Free")
    project.add("w", workflow(fork(*branches, need=1), END, FAIL))
    late, free = project.json("start", "w")["open"]
    clock.now += HOUR
    assert project.answer(late, "end", code=1)["error"]["code"] == "stale-ticket"
    assert project.answer(free, "done")["status"] == "finished"


class Handlers:
    def ask(self, step):
        return "end"


@pytest.mark.parametrize("wait", [False, True])
def test_run_returns_at_a_sleep_unless_it_is_to_wait(project, clock, wait):
    project.add("w", workflow(nap(following="ask"), action("Ask", "end"), END))
    began, machine = clock.now, project.module("w").MACHINE()
    run = machine.start(root=project.root).run(Handlers(), wait=wait)
    assert run.status == ("finished" if wait else "sleeping")
    assert clock.now - began == HOUR * wait


def test_a_handler_that_takes_too_long_is_too_late(project, clock):
    class Slow:
        def ask(self, step):
            clock.now += HOUR
            return "end"

    project.add("w", workflow(timed(goto_on_deadline="fail"), END, FAIL))
    run = project.module("w").MACHINE().start(root=project.root)
    assert run.run(Slow()).status == "failed"


def test_a_snapshot_keeps_the_time(project, clock):
    project.add("w", workflow(timed(), END))
    machine = project.module("w").MACHINE
    saved = machine().start(root=project.root).snapshot()
    clock.now += HOUR
    run = machine.restore(saved, root=project.root)
    with pytest.raises(sm.Refused, match="expired"):
        run.next("end")
    assert run.stop["reason"] == "limit"


def test_timeout_and_retry_delay_take_durations(project):
    step = script("Do", "true", timeout="10m", retries=1, retry_delay="1.5s")
    project.add("w", workflow(step, END))
    do = project.module("w").MACHINE.workflow.steps["do"]
    assert (do.timeout, do.retry_delay) == (600, 1.5)


@pytest.mark.parametrize("wrong", ["soon", "10", "-5m", "1w", "", True, -1, "5 min"])
def test_a_duration_that_cannot_be_read_is_an_error_on_its_line(project, wrong):
    project.add("w", text := workflow(nap(duration=wrong), END))
    (found,) = project.json("check", code=1)["diagnostics"]
    assert text.splitlines()[found["line"] - 1].startswith("duration")
    assert '"90s"' in found["message"]


@pytest.mark.parametrize(
    "step",
    [
        section("Nap", "wait", next="end"),
        section("Nap", "wait", code="true", next="end"),
        section("Nap", "wait", code="true", duration=1, deadline=1, next="end"),
        section("Nap", "wait", duration=1, every=1, next="end"),
        action("Ask", "end", goto_on_deadline="end"),
        script("Do", "true", deadline=1),
    ],
)
def test_keys_that_do_not_go_together_are_one_error(project, step):
    project.add("w", workflow(step, END))
    assert len(project.json("check", code=1)["diagnostics"]) == 1


def test_a_look_that_hangs_is_ended_at_the_deadline(project):
    hangs = poll("sleep 600", every=0.1, deadline=0.2, goto_on_deadline="fail")
    project.add("w", workflow(hangs, END, FAIL))
    assert "timed out" in project.json("start", "w", code=4)["text"]
