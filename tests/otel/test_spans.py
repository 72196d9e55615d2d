"""Spans, as the SDK's in-memory exporter gets them."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from random import Random
from types import SimpleNamespace

import pytest
import statemark as sm
from kit import END, FAIL, action, branch, fork, gate, script, section, undo, workflow
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from random_programs import markdown, new_program, reachable
from statemark.runner.listeners import Heard
from statemark_otel import Spans

TWO = workflow(action("A", "b"), action("B", "a", "end"), END)
ONE = workflow(
    action("Work", "end", "fail"),
    END,
    FAIL,
    inputs={"n": {"type": "int", "default": 0}},
)


def call(heading="Call", make=section, **keys):
    routes = {"goto_on_success": "end"} if make is section else {}
    return make(heading, "call", **{"workflow": "one"} | routes | keys)


class Traced:
    def __init__(self, project, kept, clock):
        self.project, self.kept, self.clock = project, kept, clock
        self.began = clock.now
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def start(self, source, values=False, **inputs):
        self.project.add("one", ONE)
        self.project.add("w", source)
        listener = Spans(self.provider, values=values)
        self.machine = self.project.module("w").MACHINE(on_event=listener)
        self.run = self.machine.start(**self.kept, **inputs)
        return self.run

    def later(self, branch=None):
        """The run, or one of its branches, a second later."""
        self.clock.now += 1
        if branch is None:
            return self.run
        return self.run.at(next(e.ticket for e in self.run.open if e.branch == branch))

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def lines(self):
        """Of an ended run, each of whose visits must have one span in its one trace."""
        log = self.run.log()
        visits = [(e.get("branch"), e["clock"]) for e in log if e["event"] == "visit"]
        spanned = [
            (
                each.attributes.get("statemark.branch"),
                each.attributes["statemark.clock"],
            )
            for each in self.spans
        ]
        assert Counter(spanned) == Counter(visits)
        assert len({each.context.trace_id for each in self.spans}) == 1
        return [self.line(each) for each in self.spans]

    def line(self, span):
        start, end = (
            round(t / 1e9 - self.began) for t in (span.start_time, span.end_time)
        )
        path, error = map(span.attributes.get, ("statemark.branch", "error.type"))
        assert span.status.is_ok == (error is None)
        words = path and f"[{path}]", span.name, f"{start}-{end}", error
        return " ".join(filter(None, words))


@pytest.fixture(params=["in memory", "in a store"])
def traced(request, project, clock, monkeypatch, caplog):
    monkeypatch.setattr("statemark.runner.simple.time", clock)
    monkeypatch.setattr("statemark.store.runner.time", clock)
    with sm.Store(project.root / ".statemark") as store:
        yield Traced(
            project, {"store": store} if "store" in request.param else {}, clock
        )
    assert caplog.get_records("call") == []  # no listener failed, and the SDK took all


def test_each_visit_is_a_span_from_its_start_to_its_end(traced):
    traced.start(TWO)
    for target in ("b", "a", "b", "end"):
        traced.later().next(target)
    assert traced.lines() == ["w:a 0-1", "w:b 1-2", "w:a 2-3", "w:b 3-4", "w:end 4-4"]
    first = dict(traced.spans[0].attributes)
    assert first.pop("statemark.token")
    assert first.pop("statemark.run", None) == traced.run.id
    assert first == {
        "statemark.workflow": "w",
        "statemark.step": "a",
        "statemark.kind": "request_action",
        "statemark.clock": 1,
    }
    (answer,) = traced.spans[0].events
    assert (answer.name, answer.attributes) == ("answer", {"statemark.target": "b"})


def test_each_run_has_a_trace_of_its_own_with_a_link_to_who_moved_it(traced):
    traced.start(TWO)
    with traced.provider.get_tracer("app").start_as_current_span("request") as request:
        traced.run.next("b")
        traced.machine.start(**traced.kept).next("b")
    assert len({each.context.trace_id for each in traced.spans}) == 3
    assert traced.spans[0].links[0].context == request.get_span_context()


def test_failures_are_errors(traced):
    source = workflow(
        action("A", "check", outputs={"n": "int"}),
        gate("Check", "build", "n > 1"),
        script("Build", "false", "end", "fail"),
        END,
        FAIL,
    )
    traced.start(source)
    traced.later().next("check", n=1).resolve("retry", by="me")
    traced.later().next("check", n=2)
    assert traced.lines() == [
        *("w:a 0-1", "w:check 1-1 rejected", "w:a 1-2", "w:check 2-2"),
        *("w:build 2-2 script", "w:fail 2-2 failed"),
    ]


def test_a_function_that_succeeds_at_last_is_no_error(traced):
    attempts = []

    def pay(_):
        attempts.append(traced.later())
        if len(attempts) == 1:
            raise sm.Transient("busy")

    traced.start(workflow(section("Pay", "function", goto_on_success="end"), END))
    traced.run.run(SimpleNamespace(pay=pay), retry_delay=0)
    assert traced.lines() == ["w:pay 0-2", "w:end 2-2"]
    assert [each.name for each in traced.spans[0].events] == [
        "handed-out",
        "function",
        "function",
    ]


def test_a_call_lasts_as_long_as_its_callees(traced):
    traced.start(workflow(call(for_each={"n": "[1, 2]"}), END))
    traced.later().next("end")
    traced.later().next("end")
    assert traced.lines() == [
        *("one:work 0-1", "one:end 1-1", "one:work 1-2", "one:end 2-2"),
        *("w:call 0-2", "w:end 2-2"),
    ]


def test_a_failure_goes_up_through_the_callers(traced):
    traced.project.add("mid", workflow(call(), END))
    traced.start(workflow(call(workflow="mid"), END))
    traced.later().next("fail")
    assert traced.lines() == [
        *("one:work 0-1", "one:fail 1-1 returned"),
        *("mid:call 0-1 returned", "w:call 0-1 returned"),
    ]


def test_a_retry_that_leaves_a_callee_ends_the_call(traced):
    checking = workflow(gate("Check", "end", "n > 1"), END, inputs={"n": "int"})
    traced.project.add("checking", checking)
    asking = action("A", "call", outputs={"n": "int"})
    traced.start(workflow(asking, call(workflow="checking", with_={"n": "n"}), END))
    traced.later().next("call", n=1).resolve("retry", by="me")
    traced.later().next("call", n=2)
    assert traced.lines() == [
        *("w:a 0-1", "checking:check 1-1 rejected", "w:call 1-1", "w:a 1-2"),
        *("checking:check 2-2", "checking:end 2-2", "w:call 2-2", "w:end 2-2"),
    ]


def test_a_rewind_within_a_callee_leaves_the_call_open(traced):
    traced.project.add("two", TWO)
    traced.start(workflow(call(workflow="two"), END))
    traced.later().next("b")
    traced.later().rewind("a")
    traced.later().next("b").next("end")
    assert traced.lines() == [
        *("two:a 0-1", "two:b 1-2", "two:a 2-3", "two:b 3-3", "two:end 3-3"),
        *("w:call 0-3", "w:end 3-3"),
    ]


FORK = workflow(fork(branch("Left", text="Go."), call("Right", branch)), END, FAIL)


def test_branches_are_told_apart(traced):
    traced.start(FORK)
    traced.later("right").next("fail")
    left = traced.later("left")
    left.next(left.choices[0])
    assert traced.lines() == [
        *("[right] one:work 0-1", "[right] one:fail 1-1 returned"),
        *("[right] w:right 0-1 returned", "[left] w:left 0-2"),
        *("w:fork 0-2 joined", "w:fail 2-2 failed"),
    ]


def test_items_side_by_side(traced):
    traced.start(workflow(call(for_each={"n": "[5, 6, 7]"}, parallel=2), END))
    for item in (1, 0, 2):
        traced.later(item).next("end")
    assert [each for each in traced.lines() if "end" not in each] == [
        *("[1] one:work 0-1", "[0] one:work 0-2", "[2] one:work 1-3", "w:call 0-3")
    ]


def test_a_wait_and_a_deadline(traced):
    source = workflow(
        section("Nap", "wait", duration=5, next="ask"),
        action("Ask", "end", deadline=10, goto_on_deadline="end"),
        END,
    )
    run = traced.start(source).resume(wait=True)
    traced.clock.now += 11
    with pytest.raises(sm.Refused):
        run.next("end")
    traced.later().resume()
    assert traced.lines() == ["w:nap 0-5", "w:ask 5-16 expired", "w:end 17-17"]


def test_a_stop_before_a_step_is_no_part_of_the_last_one(traced):
    traced.start(workflow(action("A", "b", max_visits=1), action("B", "a", "end"), END))
    traced.later().next("b")
    assert traced.later().next("a").status == "needs_person"
    traced.later().abort()
    assert traced.lines() == ["w:a 0-1", "w:b 1-2"]


def test_an_abort_ends_every_open_visit(traced):
    traced.start(FORK)
    traced.later().abort()
    assert traced.lines() == [
        *("[right] one:work 0-1 aborted", "[right] w:right 0-1 aborted"),
        *("[left] w:left 0-1 aborted", "w:fork 0-1 aborted"),
    ]


@pytest.mark.parametrize("ending", ["abort", "fail"])
def test_an_undo_is_a_span(traced, ending):
    book = script("Book", "true", "ask", "fail", text=undo("true"))
    traced.start(workflow(book, action("Ask", "end", "fail"), END, FAIL))
    if ending == "abort":
        traced.later().abort()
        middle = ["w:ask 0-1 aborting"]
    else:
        traced.later().next("fail")
        middle = ["w:ask 0-1", "w:fail 1-1 failed"]
    assert traced.lines() == ["w:book 0-0", *middle, "w:undo_book 1-1"]


@pytest.mark.parametrize("values", [False, True])
def test_values_only_when_asked_for(traced, values):
    source = workflow(
        action("A", "build", outputs={"words": "list", "n": "int"}),
        script("Build", "echo secret; false", "sign", "sign"),
        action("Sign", "end", kind="ask_human", text="A secret."),
        END,
        inputs={"who": "str"},
    )
    traced.start(source, values, who="secret").next("build", words=["secret"], n=2**70)
    traced.later().resolve("end", by="secret", note="secret")
    assert traced.lines()[2] == "w:sign 0-1"
    told = ["secret" in each.to_json() for each in traced.spans]
    assert told == [values, values, values, False]
    expected = {
        "inputs.who": "secret",
        "values.words": '["secret"]',
        "values.n": str(2**70),
    }
    for name, value in expected.items() if values else ():
        assert traced.spans[0].attributes[f"statemark.{name}"] == value


@pytest.mark.parametrize("parallel", [{}, {"parallel": 4}])
def test_the_log_is_read_no_further_back_than_needed(traced, monkeypatch, parallel):
    read, earlier = [], Heard.earlier
    monkeypatch.setattr(
        Heard, "earlier", lambda self: (read.append(1) or e for e in earlier(self))
    )
    traced.project.add("quick", workflow(END, inputs={"n": "int"}))
    each = call(workflow="quick", for_each={"n": "items"}, **parallel)
    source = workflow(each, END, inputs={"items": {"type": "list", "items": "int"}})
    run = traced.start(source, items=list(range(200)))
    assert len(traced.lines()) == 202 and len(read) < 4 * len(run.log())


def test_a_ratio_sampler_keeps_whole_runs(traced):
    traced.provider.sampler = TraceIdRatioBased(0.5)
    traced.start(TWO)
    for _ in range(40):
        traced.machine.start(**traced.kept).next("b").next("end")
    sizes = Counter(each.context.trace_id for each in traced.spans)
    assert set(sizes.values()) == {3} and len(sizes) < 40


def test_a_snapshot_that_was_not_watched_has_no_times(project):
    traced = Traced(project, {}, SimpleNamespace(now=0))
    traced.start(TWO)
    traced.machine.restore(type(traced.machine)().start().snapshot()).next("b")
    (span,) = traced.spans
    assert span.start_time == span.end_time


def move_at_random(run, rng):
    if rng.random() < 0.15:
        return run.rewind(rng.choice(run.log())["step"], by="me")
    values = rng.choice([{}, {rng.choice("ab"): rng.randint(0, 2)}])
    choice = rng.choice(run.choices or ["none"])
    if run.status == "needs_person":
        return run.resolve(choice, values, by="me")
    return run.next(choice, **values)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_a_run_does_each_visit_has_its_span(project, caplog, seed):
    project.write("statemark.toml", "max_automatic_steps = 20\n")
    rng, traced = Random(seed), Traced(project, {}, SimpleNamespace(now=0))
    program = new_program(rng)
    for name, flow in program.items():
        project.add(name, markdown(flow))
    if project.json("compile", code=None)["changed"] == []:
        return
    exit_at_random = lambda _: rng.choice([0, 0, 1])
    scripts = {
        f"{name}:{step}": exit_at_random
        for name, flow in program.items()
        for step in reachable(flow)
        if "code" in flow["steps"][step]
    }
    machine = project.imported("outer").MACHINE(
        on_event=Spans(traced.provider), scripts=scripts
    )
    for _ in range(10):
        traced.exporter.clear()
        run = machine.start(a=1)
        for _ in range(25):
            with suppress(sm.Refused):
                move_at_random(run, rng)
        visits = [e for e in run.abort(by="me").log() if e["event"] == "visit"]
        spans = Counter(each.attributes["statemark.clock"] for each in traced.spans)
        assert spans.keys() == {each["clock"] for each in visits}
        # A call ends a second time if the run has gone back into its callee.
        assert {each["kind"] for each in visits if spans[each["clock"]] > 1} <= {"call"}
    assert caplog.records == []


MOVE = """
import json, sys, statemark
from generated.w import MACHINE
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from statemark_otel import Spans

machine, exporter, provider = MACHINE(on_event=Spans()), InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with statemark.Store(".statemark") as store:
    machine.open(store, "r1").next(sys.argv[1])
spans = exporter.get_finished_spans()
print(json.dumps([(s.name, s.context.trace_id, s.start_time, s.end_time) for s in spans]))
"""


def test_a_run_that_several_processes_move_is_one_trace(project):
    project.add("w", TWO)
    project.json("compile")
    project.json("start", "w")
    spans = []
    for target in ("b", "end"):
        command = [sys.executable, "-c", MOVE, target]
        spans += json.loads(subprocess.check_output(command, cwd=project.root))
    names, traces, starts, ends = zip(*spans, strict=True)
    log = project.json("log", "r1")["events"]
    entered = tuple(int(each["at"] * 1e9) for each in log if each["event"] == "visit")
    assert names == ("w:a", "w:b", "w:end") and len(set(traces)) == 1
    assert starts == entered and ends[:2] == entered[1:]


@pytest.mark.parametrize(("exporter", "names"), [("otlp", ["w:a"]), ("none", [])])
def test_the_command_line_makes_spans_if_asked(project, monkeypatch, exporter, names):
    traced = Traced(project, None, SimpleNamespace(now=0))
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", traced.provider)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    project.add("w", TWO)
    project.answer(project.json("start", "w"), "b")
    assert [each.name for each in traced.exporter.get_finished_spans()] == names
