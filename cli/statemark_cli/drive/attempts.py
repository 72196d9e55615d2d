"""Give one step to an agent: the budget, the attempt, and the record of its cost."""

import json
import math
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from statemark import Refused, Transient
from statemark.engine.context import Context
from statemark.engine.effects import Request
from statemark.engine.forks import branch_at
from statemark.engine.render import printable
from statemark.engine.scheduler import leaves
from statemark.errors import count
from statemark.model.durations import spelt
from statemark.model.names import handler_names
from statemark.runner.handlers import AgentsOnly, Handler

from ..output.terminal import tell
from ..service.backend import HeldRun
from .adapters import NamedAgent, Task, Usage
from .launcher import Ending, Launcher
from .long_values import PromptExpander
from .watchdog import POLL_SECONDS


class Budget:
    """The steps, time and money that one `drive` command may spend."""

    def __init__(
        self, steps: int | None, seconds: float | None, dollars: float | None
    ) -> None:
        self.steps, self.seconds, self.dollars = steps, seconds, dollars
        self._began = time.monotonic()
        self._tickets: set[int] = set()
        self._spent: list[float] = []
        self.uncounted = ""  # the first attempt whose cost is not known
        self._lock = threading.Lock()

    def seconds_left(self) -> float:
        if self.seconds is None:
            return math.inf
        return self._began + self.seconds - time.monotonic()

    def dollars_left(self) -> float:
        if self.dollars is None:
            return math.inf
        return round(self.dollars - math.fsum(self._spent), 9)

    def admit(self, ticket: int) -> None:
        """Count a step before its agent starts, so that agents side by side can't overshoot."""
        with self._lock:
            self.require_some_left()
            if ticket not in self._tickets and len(self._tickets) == self.steps:
                taken = count(len(self._tickets), "step")
                raise over_budget(f"--max-steps is used up, after {taken}.")
            self._tickets.add(ticket)

    def require_some_left(self) -> None:
        if self.seconds_left() <= 0:
            raise self.out_of_time("is used up")
        if self.dollars is not None and self.uncounted:
            raise over_budget(f"--max-cost can't be kept: {self.uncounted}")
        if self.dollars_left() <= 0:
            spent = math.fsum(self._spent)
            raise over_budget(
                f"--max-cost {self.dollars:g} is used up: ${spent:.4g} was spent."
            )

    def out_of_time(self, how: str) -> Refused:
        return over_budget(f"--max-time {spelt(self.seconds or 0)} {how}.")

    def charge(self, cost: float | None, if_unknown: str) -> None:
        if cost is None:
            self.uncounted = self.uncounted or if_unknown
        else:
            self._spent.append(cost)

    def final_warning(self) -> str:
        """Return a warning if the run stopped by itself after going over its cost."""
        if self.dollars is not None and self.uncounted:
            return f"--max-cost could not be kept: {self.uncounted}"
        if self.dollars_left() < 0:
            spent = math.fsum(self._spent)
            return f"${spent:.4g} was spent, which is over --max-cost {self.dollars:g}."
        return ""


def over_budget(message: str) -> Refused:
    return Refused("over-budget", message)


DEFAULT_TIMEOUT = 1800


class Progress:
    """Prints progress to standard error, from any thread."""

    _lock: ClassVar = threading.Lock()  # so that lines don't run into each other

    def __init__(self) -> None:
        self._printed: set[str] = set()

    def line(self, text: str) -> None:
        with self._lock:
            tell(printable(text))

    def once(self, text: str) -> None:
        with self._lock:
            is_new = text not in self._printed
            self._printed.add(text)
        if is_new:
            self.line(text)


class AgentHandlers(AgentsOnly):
    """Handlers for any workflow: whichever method is asked for, the agent answers."""

    # A step's id may be any plain word, so nothing here has a public name.
    def __init__(
        self, launcher: Launcher, run: HeldRun, budget: Budget, timeout: float | None
    ) -> None:
        self.__steps = AgentSteps(launcher, run, budget, timeout)

    def __getattr__(self, method: str) -> Handler:
        # A handler is looked up before an irreversible step is recorded as begun. So a
        # refusal here leaves the step waiting, and one in the handler would leave it in doubt.
        self.__steps.admit_next(method)
        return self.__steps.answer


class AgentSteps:
    """Answers a run's steps with an agent, one attempt to each call of `answer`."""

    def __init__(
        self, launcher: Launcher, run: HeldRun, budget: Budget, timeout: float | None
    ) -> None:
        self.launcher = launcher
        self.agent, self.reader = launcher.agent, launcher.reader
        self.run, self.options = run, run.whole.options
        self.budget, self.timeout = budget, timeout
        self.progress = Progress()
        self._seen: set[int] = set()
        self._admitted: set[int] = set()
        self._tickets: dict[str, int] = {}  # that each branch's first attempt was for

    def admit_next(self, method: str) -> None:
        """Check the next step that wants this handler against the agent and the budget.

        A fork's handlers are looked up in order, once each.
        """
        root = self.run.whole
        places = (
            branch_at(root, path)
            for path, each in leaves(root).items()
            if each.status == "waiting" and each.ticket not in self._seen
        )
        for place in places if root.is_forked else [root]:
            if handler_names(place.workflow).get(place.step.id) == method:
                self._seen.add(place.cursor.ticket)
                if not (place.step.is_function or place.cursor.handed_out):
                    self._admit(place)
                return

    def _admit(self, place: Context) -> None:
        step, seconds = place.step, self._timeout(place)
        if step.tools is not None:
            self.agent.require_tool_limit(step.tools, step.id, self.run.root)
        if step.irreversible and 0 < self.budget.seconds_left() < seconds:
            raise self.budget.out_of_time(
                f"could cut off `{step.id}`, which can't be undone and may take {spelt(seconds)},"
                " so it was not begun. Allow more time, or give it a shorter `timeout`"
            )
        self.budget.admit(place.cursor.ticket)
        self._admitted.add(place.cursor.ticket)

    def _timeout(self, place: Context) -> float:
        given = filter(None, (place.step.agent_timeout, self.timeout))
        return min(given, default=DEFAULT_TIMEOUT)

    def answer(self, request: Request) -> object:
        with self.launcher.working():
            place = self.reader.waiting_in(request.branch, self.options)
            if place is None or not self._is_asked_at(place, request):
                raise self._withdrawal(request)
            if request.attempt > 1 or place.cursor.ticket not in self._admitted:
                self._admit(place)
            try:
                with self._task(request, place) as task:
                    return self._attempt(request, place, task)
            except OSError as error:
                raise Transient(f"its files can't be used: {error}.") from None

    def _is_asked_at(self, place: Context, request: Request) -> bool:
        ticket = place.cursor.ticket
        if request.attempt == place.cursor.raises + 1:
            self._tickets[request.branch] = ticket
        asked = request.workflow, request.step, self._tickets.get(request.branch)
        return (place.workflow.name, place.step.id, ticket) == asked

    def _withdrawal(self, request: Request) -> Transient:
        """Return the failure for a step that no longer waits.

        Once the run is read anew, the spent ticket ends the attempts.
        """
        if request.branch:  # only the fork's own thread may, and it does so more often
            time.sleep(POLL_SECONDS)
        else:
            self.run.refresh()
        return Transient("the run has moved on.")

    @contextmanager
    def _task(self, request: Request, place: Context) -> Iterator[Task]:
        step, tools = place.step, place.step.tools
        # In the project, where an agent may read without asking. Removed, since a gate
        # may have the hash of the run's folder.
        reading = Path(place.run_dir, f"step-{place.cursor.ticket}")
        can_read = self.agent.can_read(tools)
        history = partial(self.reader.database.history, self.run.id)
        expander = PromptExpander(place, history, reading if can_read else None)
        try:
            with tempfile.TemporaryDirectory(prefix="statemark-") as folder:
                yield Task(
                    step=step.id,
                    prompt=expander.expand(request.prompt),
                    schema=json.dumps(request.schema, ensure_ascii=False),
                    model=self.agent.model_for(step.model),
                    tools=tools,
                    dollars=(
                        math.inf if step.irreversible else self.budget.dollars_left()
                    ),
                    root=self.run.root,
                    folder=Path(folder),
                    reading=reading,
                )
        finally:
            shutil.rmtree(reading, ignore_errors=True)

    def _attempt(self, request: Request, place: Context, task: Task) -> object:
        say = partial(self._say, request)
        reason = request.feedback.partition("\n")[0]
        if request.attempt > 1:
            say(f"attempt {request.attempt}. {reason}")
        else:
            model = f" ({task.model})" if task.model else ""
            say(f"asking {self.agent.name}{model}{reason and f'. {reason}'}")
        is_irreversible, deadline = place.step.irreversible, place.wake_at or math.inf
        own = min(self._timeout(place), deadline - self.run.now())
        left = math.inf if is_irreversible else self.budget.seconds_left()
        began, answer = time.monotonic(), None
        try:
            ending = self.launcher.run(task, place.cursor.ticket, min(own, left))
            answer = self._answer_of(task, ending, own)
        finally:
            has_answer = not isinstance(answer, Transient | None)
            self._account(request, place, task, time.monotonic() - began, has_answer)
        if ending == "withdrawn":
            say(f"the run has moved on, so `{self.agent.name}` was ended")
            raise self._withdrawal(request)
        if ending == "late" and left < own:
            raise self.budget.out_of_time(
                f"is used up, so `{self.agent.name}` was ended"
            )
        if is_late := self.run.now() >= deadline:
            say("its deadline has passed, so no answer is taken")
        if not isinstance(answer, Transient):
            return answer
        self.launcher.end_leftovers(place.cursor.ticket)
        if not (is_irreversible or is_late):
            try:  # a budget may be why it failed, and this may be its last attempt
                self.budget.require_some_left()
            except Refused:
                say(str(answer))
                raise
        raise answer

    def _answer_of(self, task: Task, ending: Ending, seconds: float) -> object:
        """Return the agent's answer, or the `Transient` that says why there is none."""
        name = self.agent.name
        if isinstance(ending, str):
            return Transient(f"`{name}` took over {seconds:g} seconds, and was ended.")
        if ending:
            how = f"exited with {ending}" if ending > 0 else f"died by signal {-ending}"
            said = self.agent.error_text(task)[-500:]
            return Transient(f"`{name}` {how}. {said}".strip())
        try:
            return self.agent.answer(task)
        except Transient as failure:
            return failure

    def _account(
        self,
        request: Request,
        place: Context,
        task: Task,
        seconds: float,
        has_answer: bool,
    ) -> None:
        agent, usage = self.agent, self.agent.usage(task)
        unknown = f"`{agent.name}` reported no cost for `{task.step}`."
        self.budget.charge(usage.cost_usd, unknown)
        if usage == Usage() and not isinstance(agent, NamedAgent):
            return
        place.log(
            "spent",
            agent=agent.name,
            model=task.model,
            attempt=request.attempt,
            has_answer=has_answer,
            seconds=round(seconds, 3),
            **usage._asdict(),
            message=f"{task.model or agent.name}, {_in_words(usage)}",
        )
        with suppress(Refused):  # the answer is worth more than the note of its price
            self.run.remark(place.events.pop())

    def _say(self, request: Request, what: str) -> None:
        place = f"{request.run} {request.workflow} › {request.step}"
        if request.branch not in ("", request.step):
            place += f" [branch {request.branch}]"
        self.progress.line(f"{place}: {what}")


def _in_words(usage: Usage) -> str:
    forms = "{:,} tokens in", "{:,} tokens out", "${:.4f}"
    pairs = zip(forms, usage, strict=True)
    said = [form.format(each) for form, each in pairs if each is not None]
    return ", ".join(said) or "no figures"
