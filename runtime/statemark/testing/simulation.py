"""Running a workflow in memory, with fakes in place of all that could have an effect."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..driving.answers import Choice, Outputs, ScriptFunction, ScriptResult
from ..driving.driver import Driver
from ..driving.functions import call_stand_in
from ..driving.handlers import as_answer, ask
from ..driving.host import Host
from ..engine import core
from ..engine.advancing import advance
from ..engine.effects import Execute, Query, Result
from ..engine.heap import Heap
from ..engine.queries import FetchRecord, FindPath, MakeRunDir
from ..engine.state import State
from ..errors import Refused, did_you_mean
from ..kinds.function import Function
from ..kinds.gate import Gate
from ..kinds.request_action import RequestAction
from ..kinds.run_script import RunScript
from ..kinds.verified_action import VerifiedAction
from ..machine import Root
from ..model.naming import output_names
from ..model.workflow import Workflow
from ..run import AnyRun, Run
from .transitions import MachineClass
from .trial import Trial

MAX_ANSWERS = 10_000
# The name of the run's folder, so that a text is the same in every simulation.
RUN_FOLDER = "simulated"


class Answer(NamedTuple):
    """A choice with its values. Make one with `answer`."""

    choice: str
    values: Mapping[str, object]
    note: str = ""  # for a person's answer
    goto: str | None = None  # for a person's `correct` or `done`


def answer(choice: str, /, **values: object) -> Answer:
    """An agent's or a person's answer: `answer("done", verdict="approve")`."""
    return Answer(choice, values)


Scripted = str | Answer | Choice
FakeScript = int | ScriptResult | ScriptFunction
Answers = Mapping[str, Scripted | list[Any]]
Scripts = Mapping[str, FakeScript | list[Any]]
FakeFunction = Outputs | Mapping[str, object] | Exception | Callable[..., object] | None
Functions = Mapping[str, FakeFunction | list[Any]]
Records = Mapping[str, object]


def simulate(
    machine: MachineClass,
    inputs: Mapping[str, object] | None = None,
    *,
    answers: Answers | None = None,
    people: Answers | None = None,
    scripts: Scripts | None = None,
    functions: Functions | None = None,
    records: Records | None = None,
    files: Collection[str] = (),
    root: Root | None = None,
) -> Trial:
    """Run a generated class until it ends, or waits for an answer that was not given.

    `answers`, `people`, `scripts` and `functions` are keyed by `step` or `workflow:step`.
    One item serves every time; a list gives its items in turn.

    - `answers` are the agent's: a choice, `answer(choice, **outputs)` or a generated `Choice`.
    - `people` answer where the run stops: a question's choice, or `answer("correct", x=1)`.
    - `scripts` stand for scripts, those of gates and each `verify` too: an exit code, a
      `ScriptResult`, or a function of the script's values. Retries take no time.
    - `functions` stand for function steps: the outputs, None if there are none, an
      exception such as `Failed("why")`, or a function like the handler.
    - `records` has the record behind each `ref`, by its id.
    - `files` are paths that count as existing. Other paths are looked up under `root`.

    No script or fetch is ever run: one with no fake raises AssertionError. So do a refused
    answer and a key that names no such step. The folder of `run_dir` is named, but not made.
    """
    __tracebackhide__ = True
    agent, person = _Turns(answers), _Turns(people)
    code = _Turns(functions, for_none={})
    host = _FakeHost(machine()._host(root), records or {}, files)
    driver = _FakeDriver(host, _Turns(scripts))
    driver.act(core.begin, machine.workflow.name, inputs or {})
    program = driver.context.program(driver.context.call["workflow"])
    _check_keys("answers", agent, program, (RequestAction,))
    _check_keys("scripts", driver.fakes, program, (RunScript, Gate, VerifiedAction))
    _check_keys("functions", code, program, (Function,))
    _check_keys("people", person, program, (object,))
    run: AnyRun = Run(driver)
    trial = Trial(run, machine.workflow.name)
    try:
        driver.act(advance)
        for _ in range(MAX_ANSWERS):
            if not (driver.call(code) or _answer_once(run, agent, person)):
                return trial
        problem = f"The run still goes on after {MAX_ANSWERS:,} answers."
    except _NoFake as error:
        problem = str(error)
    except Refused as refusal:
        problem = f"Refused at `{run.step}` ({refusal.code}): {refusal}"
    raise trial.failure(problem)


class _NoFake(AssertionError):
    """The run needs something from the world that the test did not give."""


class _Turns:
    def __init__(
        self, given: Mapping[str, Any] | None, for_none: object = None
    ) -> None:
        self.given, self._for_none = given or {}, for_none
        self._used: Counter[str] = Counter()

    def take(self, workflow: str, step: str) -> Any:
        """The step's next item, or None."""
        key = f"{workflow}:{step}" if f"{workflow}:{step}" in self.given else step
        item, turn = self.given.get(key, []), self._used[key]
        self._used[key] += 1
        left = item[turn:] if isinstance(item, list) else [item]
        return None if not left else self._for_none if left[0] is None else left[0]


def _check_keys(
    what: str, turns: _Turns, program: Mapping[str, Workflow], kinds: tuple[type, ...]
) -> None:
    __tracebackhide__ = True
    steps = [(name, s) for name, each in program.items() for s in each.steps.values()]
    if any(step.callee_from for _, step in steps):
        return  # a key may belong to a callee that is not chosen yet
    known = dict.fromkeys(
        key
        for name, step in steps
        if isinstance(step, kinds)
        for key in (step.id, f"{name}:{step.id}")
    )
    for key in turns.given:
        if key not in known:
            hint = did_you_mean(key, known)
            if any(
                s.is_function and key in (s.id, f"{name}:{s.id}") for name, s in steps
            ):
                hint = " Give it in `functions`."
            raise AssertionError(f"`{key}` is no step that takes `{what}`.{hint}")


def _answer_once(run: AnyRun, agent: _Turns, person: _Turns) -> bool:
    turns = {"waiting": agent, "needs_person": person}.get(run.status)
    given = turns.take(run.workflow, run.step) if turns else None
    if given is None:
        return False
    if not isinstance(given, Answer):
        names = output_names(run.driver.context.step.outputs)
        read = as_answer(given, {python: name for name, python in names.items()})
        if read.failure:
            raise Refused("bad-target", read.problem)
        given = Answer(read.choice, read.outputs)
    if turns is agent:
        run.next(given.choice, **given.values)
    else:
        run.resolve(
            given.choice, given.values, by="tester", note=given.note, goto=given.goto
        )
    return True


class _FakeHost(Host):
    def __init__(self, real: Host, records: Records, files: Collection[str]) -> None:
        super().__init__(real.project, real.loader)
        self._records, self._files = records, files

    def answer(self, query: Query, own_files: Sequence[Path] = ()) -> Any:
        if isinstance(query, FindPath) and query.path in self._files:
            return query.path.removeprefix("@/")
        if isinstance(query, MakeRunDir):
            return False
        if isinstance(query, FetchRecord):
            if query.id not in self._records:
                raise _NoFake(
                    f"`{query.name}` needs the record {query.id!r}. Add it to `records`."
                )
            self.fetches = {query.name: self._records.__getitem__}
        return super().answer(query)


class _FakeDriver(Driver):
    def __init__(self, host: Host, fakes: _Turns) -> None:
        super().__init__(host, State(token=RUN_FOLDER), Heap())
        self.fakes = fakes

    def call(self, functions: _Turns) -> bool:
        """Have a fake do the function step that the run waits at. False if there is none."""
        workflow, step = self.context.workflow.name, self.context.step
        is_due = step.is_function and self.context.cursor.status == "waiting"
        fake = functions.take(workflow, step.id) if is_due else None
        if fake is None:
            return False

        def function(request: object, /, **values: object) -> object:
            is_class = isinstance(fake, type) and issubclass(fake, Exception)
            if is_class or isinstance(fake, Exception):
                raise fake
            return fake(request, **values) if callable(fake) else fake

        async def once() -> None:
            assert isinstance(step, Function)
            ticket = self.context.cursor.ticket
            if asked := await self.carry_out(step.pose, ticket, True):
                request = asked.request._replace(
                    attempt=self.context.cursor.attempt + 1
                )
                given = ask(function, asked._replace(request=request))
                await self.carry_out(step.take, ticket, given, has_acted=True)

        self.drive(once())
        return True

    async def prepare(self, due: Execute) -> str:
        return "a function"

    async def result_of(self, job: str, due: Execute) -> Result:
        fake = self.fakes.take(due.workflow, due.step)
        if not (callable(fake) or isinstance(fake, int | ScriptResult)):
            what = "`verify`" if self.context.step.waits_for else "script"
            raise _NoFake(
                f"The {what} of `{due.step}` has no fake for this turn."
                " Give an exit code, a ScriptResult or a function in `scripts`."
            )
        return call_stand_in(
            fake if callable(fake) else lambda values: fake,
            due._replace(delay=0),
            self.context.step.irreversible,
        )
