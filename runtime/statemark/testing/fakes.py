"""A runner, a host and a clock whose world is what a test gave them. They start no process."""

import asyncio
from collections import Counter
from collections.abc import (
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from threading import Event
from typing import Any, Final

from ..engine import inbox
from ..engine.advance import advance
from ..engine.commands import (
    Advance,
    ApplyAnswer,
    BuildRequest,
    Command,
    Complete,
    Edit,
)
from ..engine.context import Context
from ..engine.effects import (
    GIT_JOB,
    Execute,
    HandlerCall,
    HandlerResult,
    Now,
    Query,
    Result,
    Work,
)
from ..engine.forks import BranchContext
from ..engine.heap import Heap, Key
from ..engine.lookups import (
    CheckRepository,
    FetchRecord,
    FindPath,
    InWorktree,
    MakeRunDir,
)
from ..engine.scheduler import leaves
from ..engine.state import State
from ..engine.timers import wake
from ..model.workflow import Workflow
from ..runner.dispatch import Dispatcher
from ..runner.functions import call_handler, require_fit
from ..runner.handlers import (
    ScriptFunction,
    ScriptResult,
    arun_task,
    handler_for,
    has_handler,
)
from ..runner.host import Host
from ..runner.jobs import IN_THIS_PROCESS, call_stand_in
from ..runner.local import Runner
from ..runner.loop import RetryPolicy
from ..steps.function import Function
from ..steps.wait import Wait

# Any time would do. A fixed one makes `wake_at` the same in every simulation.
START = 1_000_000_000.0
# The name of the run's folder, so that a text is the same in every simulation.
RUN_FOLDER = "simulated"


class Late(Enum):
    LATE = "late"


# In place of an answer, or of a script that is waited for: its deadline passes.
LATE: Final = Late.LATE


class Clock:
    """The time of a simulation, which passes only when nothing else can happen."""

    def __init__(self) -> None:
        self.now = START
        self._late: set[tuple[str, int]] = set()

    def give_up_on(self, place: Context) -> None:
        """Note that nothing will come of this visit before its deadline."""
        self._late.add(_visit(place))

    def has_given_up_on(self, place: Context) -> bool:
        return _visit(place) in self._late

    def jump(self, places: Iterable[Context]) -> Context | None:
        """Move to the next alarm, and give its cursor. None if nothing needs time to pass.

        A step that only lacks an answer or an event stays open, unless a sibling sleeps past its deadline.
        """
        alarms = [(at, each) for each in places if (at := self._alarm(each))]
        if not any(
            (each.cursor.status == "sleeping" and not each.step.awaited_event)
            or self.has_given_up_on(each)
            for _, each in alarms
        ):
            return None
        at, first = min(alarms, key=lambda alarm: alarm[0])
        self.now = max(self.now, at)
        return first

    def _alarm(self, place: Context) -> float | None:
        cursor = place.cursor
        if cursor.status == "running" or place.state.parked:
            return None
        if cursor.status == "sleeping" and self.has_given_up_on(place):
            return (cursor.since or 0) + (place.step.deadline or 0)
        return place.wake_at


def _visit(place: Context) -> tuple[str, int]:
    return place.path, place.cursor.clock


class NoFake(AssertionError):
    """The run needs something from the world that the test did not give."""


class Replies:
    """A test's answers or fakes by step. One item serves every time, and a list gives its items in turn."""

    def __init__(
        self, given: Mapping[str, Any] | None, for_none: object = None
    ) -> None:
        self.given, self._for_none = given or {}, for_none
        self._used: Counter[str] = Counter()

    def take(self, workflow: str, step: str) -> Any:
        """The step's next item, or None."""
        key, item = self._next(workflow, step)
        self._used[key] += 1
        return item

    def take_if(self, wanted: object, workflow: str, step: str) -> bool:
        key, item = self._next(workflow, step)
        self._used[key] += item is wanted
        return item is wanted

    def _next(self, workflow: str, step: str) -> tuple[str, Any]:
        key = f"{workflow}:{step}" if f"{workflow}:{step}" in self.given else step
        item, turn = self.given.get(key, []), self._used[key]
        left = item[turn : turn + 1] if isinstance(item, list) else [item]
        return key, None if not left else self._for_none if left[0] is None else left[0]


class FakeHost(Host):
    load: Callable[[Key], Workflow]  # its runner's

    def __init__(
        self,
        real: Host,
        scripts: Replies,
        records: Mapping[str, object],
        files: Collection[str],
        conflicts: Replies,
    ) -> None:
        super().__init__(real.project, real.loader)
        self._records, self._files = records, files
        self._fakes, self._conflicts = scripts, conflicts
        self.clock = Clock()

    def stand_in(self, effect: Execute) -> ScriptFunction:
        """Return a fake for every script, so that not even a trial's `run.run` starts a real one."""
        return partial(self._fake, effect)

    def _fake(self, due: Execute, values: Any) -> Any:
        if due.step == GIT_JOB:
            return ScriptResult(outputs=self._git_job(due.workflow, values))
        fake = self._fakes.take(due.workflow, due.step)
        if callable(fake):
            return fake(values)
        if isinstance(fake, int | ScriptResult):
            return fake
        step = self.load(due.module).steps[due.step]
        if fake is LATE:
            raise NoFake(f"`{due.step}` is no `wait`, so its script can't be LATE.")
        what = "`verify`" if step.waits_for else "script"
        raise NoFake(
            f"The {what} of `{due.step}` has no fake for this turn."
            " Give an exit code, a ScriptResult or a function in `scripts`."
        )

    def _git_job(self, workflow: str, job: Mapping[str, Any]) -> dict[str, Any]:
        """Fake a git job. Every worktree is the project's own folder. In a conflict, the last branch is not merged."""
        if job["operation"] == "make":
            own = {} if job["fork"] else {"git_branch": f"statemark/{RUN_FOLDER}"}
            return {"cwd": str(self.project.root), **own}
        if job["operation"] == "close":
            return {}
        lost = [each["name"] for each in job["branches"] if each["succeeded"]][-1:]
        lost = lost if self._conflicts.take(workflow, job["step"]) else []
        return {
            "conflicts": {name: ["(a simulated file)"] for name in lost},
            "refs": {name: f"refs/statemark/{name}" for name in lost},
            "kept": {},
            "replaced": [],
        }

    def is_late(self, due: Execute) -> bool:
        return self._fakes.take_if(LATE, due.workflow, due.step)

    def answer(self, query: Query, own_files: Sequence[Path] = ()) -> Any:
        query = query.query if isinstance(query, InWorktree) else query
        if isinstance(query, FindPath) and query.path in self._files:
            return query.path.removeprefix("@/")
        if isinstance(query, Now):
            return self.clock.now
        if isinstance(query, MakeRunDir | CheckRepository):
            return False
        if isinstance(query, FetchRecord):
            if query.id not in self._records:
                raise NoFake(
                    f"`{query.name}` needs the record {query.id!r}. Add it to `records`."
                )
            self.fetches = {query.name: self._records.__getitem__}
        return super().answer(query)


class FakeRunner(Runner):
    def __init__(self, host: FakeHost) -> None:
        super().__init__(host, State(token=RUN_FOLDER), Heap())
        host.load = self.load
        self.clock, self._is_late = host.clock, host.is_late
        # While `simulate` is at work, it says when a branch's script has its turn.
        self.is_simulating = True
        self.last_asked: str | None = None  # the step, if it is in a fork
        self._orders: dict[Key, list[int]] = {}

    def dispatch(self, dispatcher: Dispatcher) -> None:
        """Run the scripts of branches one after another."""
        if dispatcher.handlers or not self.context.is_forked:
            return super().dispatch(dispatcher)
        while not self.is_simulating and any(map(self.run_script, self.places())):
            pass

    def places(self) -> Iterator[Context]:
        """The cursors that may move, in the order of the source and of the items."""
        root = self.context
        if not root.is_forked:
            yield root
            return
        entries, known = leaves(root), self._orders
        self._orders = orders = {
            each.cursor: known.get(each.cursor)
            or BranchContext.of(root, path, each).origin["order"]
            for path, each in entries.items()
        }
        for path in sorted(entries, key=lambda path: orders[entries[path].cursor]):
            yield BranchContext.of(root, path, entries[path])

    def run_script(self, place: Context) -> bool:
        """Take a branch past its next script. False if it is not due for one."""
        if not place.path or place.cursor.status != "running" or place.state.parked:
            return False
        result = Result(None)  # that of a job whose fake raised
        if not place.cursor.job:
            due = self._execute(Advance(place.path))
            if due is None:
                return True
            result = self._result(due, place)
        self._execute(Complete(place.path, IN_THIS_PROCESS, result))
        return True

    def sleep(self, at_most: float = inf) -> bool:
        """Jump to the next alarm, and move only its cursor. False if there is none."""
        place = self.clock.jump(self.places())
        if place is not None:
            self._execute(Edit(_wake, place.path))
        return place is not None

    def call(self, place: Context, functions: Replies) -> bool:
        """Have a fake do the function step that waits there. False if there is none."""
        step, ticket = place.step, place.cursor.ticket
        assert isinstance(step, Function)
        fake = functions.take(place.workflow.name, step.id)
        if fake is None:
            return False

        def function(request: object, /, **values: object) -> object:
            is_class = isinstance(fake, type) and issubclass(fake, Exception)
            if is_class or isinstance(fake, Exception):
                raise fake
            return fake(request, **values) if callable(fake) else fake

        if asked := self._execute(BuildRequest(ticket, True)):
            request = asked.request._replace(attempt=place.cursor.attempt + 1)
            given = call_handler(function, asked._replace(request=request))
            self._execute(ApplyAnswer(ticket, given))
        return True

    def call_real(self, place: Context, handlers: object) -> bool:
        """Have the application's handler do the step that waits there. False if there is none."""
        if not has_handler(handlers, place.workflow, place.cursor.step):
            return False
        handler = handler_for(handlers, place.workflow, place.cursor.step)
        if place.step.is_function:
            require_fit(handler, place, place.step.reads())

        async def call_once(call: HandlerCall) -> HandlerResult:
            return call_handler(handler, call)

        self.run_now(self.serve_step(place, call_once, RetryPolicy()))
        return True

    def send_to(self, place: Context, events: Replies) -> bool:
        """Send the event that the cursor sleeps for. False if the test gave none."""
        name, workflow, step = (
            place.step.awaited_event,
            place.workflow.name,
            place.step.id,
        )
        if not name or self.clock.has_given_up_on(place):
            return False
        is_by_step = events.given.keys() & {step, f"{workflow}:{step}"}
        values = events.take(workflow, step if is_by_step else name)
        if values is LATE:
            if place.wake_at is None:
                raise NoFake(f"`{step}` has no deadline to be LATE for.")
            self.clock.give_up_on(place)
        elif values is not None:
            self._execute(Edit(partial(_receive, name, values), place.path))
        return values not in (None, LATE)

    def _execute(self, command: Command) -> Any:
        return self.run_now(self.execute(command))

    async def prepare(self, due: Execute, place: Context) -> str:
        return IN_THIS_PROCESS

    async def result_of(self, job: str, due: Execute, place: Context) -> Result:
        return self._result(due, place)

    def _result(self, due: Execute, place: Context) -> Result:
        fake, step = self.host.stand_in(due), self.load(due.module).steps.get(due.step)
        if isinstance(step, Wait) and (
            self.clock.has_given_up_on(place) or self._is_late(due)
        ):
            self.clock.give_up_on(place)
            return Result(next(n for n in count(1) if n not in step.goto_on_code))
        assert fake is not None
        return call_stand_in(
            fake, due._replace(delay=0), bool(step and step.irreversible)
        )


def _wake(place: Context) -> Work[None]:
    yield from wake(place)
    yield from advance(place)


def _receive(name: str, values: Mapping[str, Any], place: Context) -> Work[None]:
    """Deliver an event and wake only this cursor, so that no sibling takes it."""
    event = yield from inbox.check(place.root, name, values, None)
    assert event is not None
    inbox.add(place.root, event)
    place.cursor.status = "running"
    yield from advance(place)


class _OwnLoop:
    """An event loop for `async` handlers. It has a thread, since the test itself may be `async`."""

    def __init__(self) -> None:
        self.cancelled = Event()
        self.runner, self.thread = asyncio.Runner(), ThreadPoolExecutor(1)
        self.is_used = False

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        async def result() -> Any:
            return await awaitable

        self.is_used = True
        return self.thread.submit(self.runner.run, result()).result()


@contextmanager
def own_event_loop() -> Iterator[None]:
    loop = _OwnLoop()
    token = arun_task.set(loop)
    try:
        yield
    finally:
        arun_task.reset(token)
        if loop.is_used:
            loop.thread.submit(loop.runner.close).result()
        loop.thread.shutdown()
