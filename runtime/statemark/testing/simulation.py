"""`simulate`, which runs a workflow in memory with fakes, and the `Trial` that a test asserts on."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, Self

from ..engine import commands
from ..engine.commands import Advance, Start
from ..engine.context import Context
from ..errors import Refused, did_you_mean, listing
from ..machine import Root
from ..model.names import output_names
from ..model.workflow import Step, Workflow
from ..run import AnyRun, Callees, Place, Run
from ..runner.handlers import (
    Choice,
    Noted,
    Outputs,
    ScriptFunction,
    ScriptResult,
    as_answer,
)
from ..steps.gate import RULE, Gate
from ..steps.request_action import RequestAction
from .fakes import (
    LATE,
    START,
    FakeHost,
    FakeRunner,
    Late,
    NoFake,
    Replies,
    own_event_loop,
)
from .transitions import MachineClass, Transition, by_branch, taken, transitions

MAX_ANSWERS = 10_000
MAX_SLEEPS = 10_000


class Trial:
    """What `simulate` and `replay` give. The assertions can be chained.

    `run` is the run itself, with its `values`, `outputs`, `stop` and `log()`. It keeps its
    fakes, so `run.next` and `run.resolve` go on without side effects.
    """

    def __init__(self, run: AnyRun, workflow: str) -> None:
        self.run = run
        self._workflow = workflow

    def __repr__(self) -> str:
        return f"<Trial: {self.run.status} at {self.run.step}>"

    @property
    def path(self) -> list[str]:
        """The steps visited, in order. A step of a callee reads `workflow:step`.

        After a step that forks come the steps of its first branch or item, then the next's.
        """
        return [
            ("" if each["workflow"] == self._workflow else f"{each['workflow']}:")
            + each["step"]
            for each in by_branch(self.run.runner.history())
            if each["event"] == "visit"
        ]

    @property
    def elapsed(self) -> float:
        """The seconds that its sleeps and deadlines would have taken."""
        return self.run.runner.now() - START

    def taken(self, workflow: str | None = None) -> list[Transition]:
        """The transitions taken, in order: in the tested workflow, or in a callee."""
        moves = taken(self.run.runner.history())
        return [move for name, move in moves if name == (workflow or self._workflow)]

    def assert_path(self, *steps: str | EllipsisType) -> Self:
        """The run visited just these steps. `...` stands for any steps, or none."""
        __tracebackhide__ = True
        path = self.path
        ends: Sequence[int] = [0]  # where in the path a match so far can end
        for step in steps:
            if step is ...:
                ends = range(ends[0], len(path) + 1)
                continue
            following = [end + 1 for end in ends if path[end : end + 1] == [step]]
            if not following:
                raise self.failure(_describe_mismatch(path, ends, f"`{step}`"))
            ends = following
        if len(path) not in ends:
            raise self.failure(_describe_mismatch(path, ends[-1:], "no more steps"))
        return self

    def assert_not_visited(self, *steps: str) -> Self:
        """The run visited none of these steps."""
        __tracebackhide__ = True
        context = self.run.runner.context
        *_, bottom = context.frames()
        known = context.workflow_of(bottom).steps
        for step in steps:
            if ":" not in step and step not in known:  # a typo would always pass
                raise self.failure(f"There is no step `{step}`: {listing(known)}.")
            if step in self.path:
                raise self.failure(f"The run visited `{step}`.")
        return self

    def assert_status(self, status: str, *, at: str | None = None) -> Self:
        """The run is "finished", "failed", "waiting", "needs_person" or "aborted".

        In a fork, `at` names any step that has this status, whatever its siblings have.
        """
        __tracebackhide__ = True
        found = [(self.run.status, None), (self.run.status, self.run.step)]
        found += [(each.status, each.step) for each in self._branches()]
        if (status, at) not in found:
            place = f" at `{at}`" if at else ""
            raise self.failure(f"Expected the status {status}{place}.")
        return self

    def _branches(self) -> list[Place]:
        return self.run.open if self.run.runner.context.is_forked else []

    def failure(self, problem: str) -> AssertionError:
        """An error that says the problem, the path so far and where the run stands."""
        run, path = self.run, self.path
        shown = path if len(path) <= 60 else [*path[:20], "…", *path[-40:]]
        lines = [problem, f"Path: {' -> '.join(shown)}"]
        for each in (branches := self._branches())[:10]:
            lines += _describe_wait(f"The branch `{each['path']}`", run.at(each.ticket))
        if not branches:
            lines += _describe_wait("It", run)
        if not run.runner.context.is_open:
            lines.append(f"It ended at `{run.step}`: {run.status}.")
        lines += [
            f"`{each['step']}` said: {each['text']}" for each in run.messages[-3:]
        ]
        return AssertionError("\n".join(lines))


def _describe_wait(who: str, run: AnyRun) -> list[str]:
    if stop := run.stop:
        return [f"{who} needs a person at `{run.step}`: {stop['message']}"]
    if event := run.to_json()["event"]:
        return [f"{who} sleeps at `{run.step}` for the event `{event['name']}`."]
    if run.status != "waiting":
        return []
    wanted = f": {listing(run.choices)}" if run.choices else " an item of `functions`"
    return [f"{who} waits at `{run.step}` for{wanted}."]


def _describe_mismatch(path: list[str], ends: Sequence[int], expected: str) -> str:
    at = ends[0]
    place = f"after `{path[at - 1]}` (visit {at})" if at else "from the start"
    found = f"went to `{path[at]}`" if at < len(path) else "went no further"
    found = "never came there" if len(ends) > 1 else found
    return f"Expected {expected} {place}, but the run {found}."


class GateRule(NamedTuple):
    step: str
    require: str

    def __str__(self) -> str:
        return f"{self.step}: `{self.require}` never failed"


def uncovered(
    machine: MachineClass, trials: Iterable[Trial], *, rules: bool = True
) -> list[Transition | GateRule]:
    """The transitions that no trial took, and the gate rules that failed in none.

    Trials of the workflow's callers count too.
    """
    workflow = machine.workflow
    seen: set[Transition | GateRule] = set()
    for trial in trials:
        seen.update(trial.taken(workflow.name))
        seen.update(
            GateRule(each["step"], each["check"].removeprefix(RULE))
            for each in trial.run.runner.history()
            if (each["event"], each["workflow"]) == ("rejected", workflow.name)
            and each.get("check", "").startswith(RULE)
        )
    wanted: list[Transition | GateRule] = [*transitions(machine)]
    for step in workflow.steps.values() if rules else ():
        if isinstance(step, Gate):
            wanted += (GateRule(step.id, each.require.source) for each in step.rules)
    return [each for each in wanted if each not in seen]


def assert_covered(
    machine: MachineClass, trials: Iterable[Trial], *, rules: bool = False
) -> None:
    """Between them, the trials took every transition. With `rules`, each gate rule also failed once."""
    __tracebackhide__ = True
    if missed := uncovered(machine, trials, rules=rules):
        head = f"No trial took these transitions of `{machine.workflow.name}`:"
        raise AssertionError("\n  ".join([head, *map(str, missed)]))


class Answer(NamedTuple):
    """A choice with its values. Make one with `answer`."""

    choice: str
    values: Mapping[str, object]
    note: str = ""
    goto: str | None = None  # for a person's `correct` or `done`


def answer(choice: str, /, **values: object) -> Answer:
    """An agent's or a person's answer: `answer("done", size=3)`, `answer("revise", note="Why")`."""
    return Answer(choice, values)


Scripted = str | Answer | Choice | Noted[Any] | Late
FakeScript = int | ScriptResult | ScriptFunction | Late
Answers = Mapping[str, Scripted | list[Any]]
Scripts = Mapping[str, FakeScript | list[Any]]
FakeFunction = Outputs | Mapping[str, object] | Exception | Callable[..., object] | None
Functions = Mapping[str, FakeFunction | list[Any]]
Events = Mapping[str, Mapping[str, object] | Late | list[Any] | None]
Records = Mapping[str, object]


def simulate(
    machine: MachineClass,
    inputs: Mapping[str, object] | None = None,
    *,
    answers: Answers | None = None,
    people: Answers | None = None,
    scripts: Scripts | None = None,
    functions: Functions | None = None,
    events: Events | None = None,
    handlers: object = None,
    callees: Callees = None,
    records: Records | None = None,
    files: Collection[str] = (),
    conflicts: Mapping[str, bool | list[bool]] | None = None,
    root: Root | None = None,
) -> Trial:
    """Run a generated class until it ends, or waits for an answer that was not given.

    `answers`, `people`, `scripts` and `functions` are keyed by `step` or `workflow:step`.
    One item serves every time; a list gives its items in turn. Branches and the items of
    a call take theirs in order, each to its end, and one with no answer holds up no other.

    - `answers` are the agent's: a choice, `answer(choice, **outputs)` or a generated `Choice`.
    - `people` answer where the run stops: a question's choice, or `answer("correct", x=1)`.
    - `scripts` stand for scripts, those of gates and each `verify` too: an exit code, a
      `ScriptResult`, or a function of the script's values. Retries take no time.
    - `functions` stand for function steps: the outputs, None if there are none, an
      exception such as `Failed("why")`, or a function like the handler.
    - `events` go by the event's name or by step: its values, or None if it has none.
    - `handlers` and `callees` are the application's own, as for `arun`. They do each step
      for which `answers` and `functions` have no item.
    - `records` has the record behind each `ref`, by its id.
    - `files` are paths that count as existing. Other paths are looked up under `root`.
    - `conflicts` says of a step with worktrees whether their merge conflicts. No git is run.

    Sleeps take no time: the clock jumps. `LATE`, as an answer, an event or the script of a `wait`,
    lets the step's deadline pass. An undo is the step `undo_<step>`, and needs its fake too.

    No script or fetch is ever run: one with no fake raises AssertionError. So do a refused
    answer and a key that names no such step. The folder of `run_dir` is named, but not made.
    """
    __tracebackhide__ = True
    agent, person = Replies(answers), Replies(people)
    code = Replies(functions, for_none={})
    fakes, sent = Replies(scripts), Replies(events, for_none={})
    merges, real = Replies(conflicts), machine()._host(root)
    runner = FakeRunner(FakeHost(real, fakes, records or {}, files, merges))
    runner.submit(Start(machine.workflow.name, inputs or {}))
    program = runner.context.program(runner.context.call["workflow"])
    _check_keys("answers", agent, program, lambda step: isinstance(step, RequestAction))
    _check_keys("scripts", fakes, program, lambda step: hasattr(step, "script"))
    _check_keys("functions", code, program, lambda step: step.is_function)
    _check_keys("conflicts", merges, program, lambda step: step.worktree)
    _check_keys("people", person, program, lambda step: True)
    _check_keys("events", sent, program, lambda step: bool(step.awaited_event))

    def serve(place: Context) -> bool:
        if place.cursor.status == "sleeping":
            return runner.send_to(place, sent)
        if place.cursor.status == "needs_person":
            return _answer(runner, place, person)
        is_faked = (
            runner.call(place, code)
            if place.step.is_function
            else _answer(runner, place, agent)
        )
        if is_faked or runner.clock.has_given_up_on(place):
            return is_faked
        return runner.call_real(
            place, (callees or {}).get(place.workflow.name, handlers)
        )

    run: AnyRun = Run(runner)
    trial = Trial(run, machine.workflow.name)
    try:
        with own_event_loop():
            runner.submit(Advance())
            problem = _run_until_idle(runner, serve)
        if not problem:
            runner.is_simulating = False
            return trial
    except NoFake as error:
        problem = str(error)
    except Refused as refusal:
        problem = (
            f"Refused at `{runner.last_asked or run.step}` ({refusal.code}): {refusal}"
        )
    raise trial.failure(problem)


def _check_keys(
    what: str,
    turns: Replies,
    program: Mapping[str, Workflow],
    takes: Callable[[Step], bool],
) -> None:
    __tracebackhide__ = True
    steps = [(name, s) for name, each in program.items() for s in each.steps.values()]
    if any(step.callee_from for _, step in steps):
        return  # a key may belong to a callee that is not chosen yet
    known = dict.fromkeys(
        key
        for name, step in steps
        if takes(step)
        for word in (step.id, *[step.awaited_event] * (what == "events"))
        for key in (str(word), f"{name}:{word}")
    )
    for key in turns.given:
        if key not in known:
            hint = did_you_mean(key, known)
            if any(
                s.is_function and key in (s.id, f"{name}:{s.id}") for name, s in steps
            ):
                hint = " Give it in `functions`."
            raise AssertionError(f"`{key}` is no step that takes `{what}`.{hint}")


def _run_until_idle(runner: FakeRunner, serve: Callable[[Context], bool]) -> str:
    """Give the run its answers until it rests. Gives the problem if it never does.

    The first branch that can move does, as far as it can. So the items of a call take their
    turns of a list just as they would one by one.
    """
    unanswered: set[object] = set()  # these must not take a sibling's turn
    answers = sleeps = 0
    while answers < MAX_ANSWERS and sleeps < MAX_SLEEPS:
        for place in runner.places():
            cursor = place.cursor
            turn = place.path, cursor.clock, cursor.ticket
            if runner.run_script(place):
                break
            if turn in unanswered or not (place.ticket or cursor.status == "sleeping"):
                continue
            runner.last_asked = place.cursor.step if place.path else None
            if serve(place):
                answers += 1
                break
            unanswered.add(turn)
        else:
            if not runner.sleep():
                return ""
            sleeps += 1
    if answers < MAX_ANSWERS:
        return f"The run still goes on after {MAX_SLEEPS:,} sleeps. For a script that never succeeds, give LATE."
    return f"The run still goes on after {MAX_ANSWERS:,} answers."


def _answer(runner: FakeRunner, place: Context, turns: Replies) -> bool:
    given = turns.take(place.workflow.name, place.cursor.step)
    if given is None:
        return False
    if given is LATE:
        if place.wake_at is None:
            raise NoFake(f"`{place.cursor.step}` has no deadline here to be LATE for.")
        runner.clock.give_up_on(place)
        return False
    run: AnyRun = Run(runner, place.cursor.ticket if place.path else None)
    if not isinstance(given, Answer):
        names = output_names(place.step.outputs)
        read = as_answer(given, {python: name for name, python in names.items()})
        if read.failure:
            raise Refused("bad-target", read.problem)
        given = Answer(read.choice, read.outputs, read.note)
    values, note = dict(given.values), given.note
    stop = place.cursor.stop
    is_correction = stop and stop["reason"] != "question"
    if "note" not in (place.workflow.types if is_correction else place.step.outputs):
        note = str(values.pop("note", note))
    if place.cursor.status == "waiting":
        runner.submit(commands.Answer(place.cursor.ticket, given.choice, values, note))
    else:
        run.resolve(given.choice, values, by="tester", note=note, goto=given.goto)
    return True
