"""Give one step to an agent: its task, the attempt, waiting out a usage limit, and the record of its cost."""

import json
import math
import shutil
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from statemark import Refused, Transient
from statemark.engine.commands import BuildRequest, HandBack
from statemark.engine.context import Context
from statemark.engine.effects import Request
from statemark.engine.forks import branch_at
from statemark.engine.render import printable
from statemark.engine.scheduler import leaves
from statemark.model.durations import spelt
from statemark.model.names import handler_names
from statemark.runner.handlers import AgentsOnly, Handler

from ..output.runs import branch_name
from ..output.terminal import tell
from ..output.times import moment
from ..service.backend import BackendRun
from ..service.log import RunLog
from ..service.transcripts import Attempt, attempts_of, make_attempt_folder
from .adapters import Agent, Denied, Limit, Task, Usage
from .launcher import Ending, Launcher, Stream
from .limits import MAX_ROUNDS, Budget, EditLocks, endless_loop_at
from .long_values import PromptExpander
from .roles import Roles, last_of_session, own_usage, session_id
from .watchdog import POLL_SECONDS

DEFAULT_TIMEOUT = 1800
# In seconds: the pauses after an overload, that for a usage limit with no time, and all for one step.
FIRST_PAUSE, LONGEST_PAUSE, USAGE_PAUSE, LONGEST_WAIT = 3, 600, 1800, 6 * 3600


class _LostSession(Exception):
    """The agent could not resume its conversation, and so did nothing."""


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
    def __init__(self, steps: "AgentSteps") -> None:
        self.__steps = steps

    def _may_begin(self, place: Context, at_work: Collection[str]) -> bool:
        return self.__steps.edit_locks.may_begin(place, at_work)

    def __getattr__(self, method: str) -> Handler:
        # A handler is looked up before an irreversible step is recorded as begun. So a
        # refusal here leaves the step waiting, and one in the handler would leave it in doubt.
        self.__steps.admit_next(method)
        return self.__steps.answer


class AgentSteps:
    """Answers a run's steps with an agent, one attempt to each call of `answer`."""

    def __init__(
        self,
        launcher: Launcher,
        roles: Roles,
        run: BackendRun,
        budget: Budget,
        timeout: float | None,
    ) -> None:
        self.launcher, self.reader, self.roles = launcher, launcher.reader, roles
        self.run, self.options = run, run.whole.options
        self.budget, self.timeout = budget, timeout
        self.progress = Progress()
        self.edit_locks = EditLocks(self.progress.once)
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
            if each.status == "waiting"
            and each.ticket not in self._seen
            and each.ticket not in self.edit_locks.waiting
        )
        for place in places if root.is_forked else [root]:
            if handler_names(place.workflow).get(place.step.id) == method:
                self._seen.add(place.cursor.ticket)
                if not (place.step.is_function or place.cursor.handed_out):
                    self._admit(place)
                return

    def _admit(self, place: Context) -> None:
        step, seconds = place.step, self._timeout(place)
        agent = self.roles.agent_for(step.role)
        if step.tools is not None:
            agent.require_tool_limit(step.tools, step.id, Path(place.cwd))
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
            self._stop_if_endless(request, place)
            try:
                return self._answer_despite_limits(request, place)
            except OSError as error:
                raise Transient(f"its files can't be used: {error}.") from None

    def _stop_if_endless(self, request: Request, place: Context) -> None:
        log = RunLog(self.reader.database.history(self.run.id))
        if step := endless_loop_at(place, log):
            message = (
                f"The loop through `{step}` has had {MAX_ROUNDS} rounds under `drive`."
            )
            advice = "For another bound, give one of its steps `max_visits`."
            self.run.execute(HandBack(place.cursor.ticket, f"{message} {advice}"))
            raise self._withdrawal(request)

    def _answer_despite_limits(self, request: Request, place: Context) -> object:
        """Make one attempt, and ask again after a usage limit or a lost session, which use none."""
        pauses: list[float] = []
        may_resume = True
        while True:
            try:
                with self._task(request, place, may_resume) as task:
                    return self._attempt(request, place, task)
            except _LostSession:
                may_resume = False
            except Limit as limit:
                may_resume = True
                pauses.append(_pause_for(limit, len(pauses), self.run.now()))
                self._wait_out(request, place, limit, pauses)

    def _wait_out(
        self, request: Request, place: Context, limit: Limit, pauses: list[float]
    ) -> None:
        ticket, now, seconds = place.cursor.ticket, self.run.now(), pauses[-1]
        name = self.roles.agent_for(place.step.role).name
        what = "is overloaded" if limit.is_overload else "has reached a usage limit"
        cause = f"`{name}` {what}" + (f" ({str(limit)[-300:]})" if str(limit) else "")
        if place.step.irreversible:  # so that its outcome is not in doubt meanwhile
            self.run.execute(HandBack(ticket))
        if seconds == math.inf:
            raise Refused("usage-limit", f"{cause}, and waiting won't lift it.")
        until = f"until {moment(now + seconds)}"
        if sum(pauses) > LONGEST_WAIT or seconds >= self.budget.seconds_left():
            is_long = sum(pauses) > LONGEST_WAIT
            why = (
                f"take over {spelt(LONGEST_WAIT)} in all"
                if is_long
                else "outlast --max-time"
            )
            raise Refused("usage-limit", f"{cause}. To wait {until} would {why}.")
        self.budget.require_some_left()  # or the wait would be for nothing
        self._say(request, f"{cause}. Waiting {spelt(math.ceil(seconds))}, {until}")
        deadline = place.wake_at or math.inf
        if not self.launcher.pause(ticket, min(seconds, deadline - now)):
            raise self._withdrawal(request)
        if now + seconds >= deadline:
            raise Transient("its deadline has passed.")
        self._admit(place)
        if place.step.irreversible and not self.run.execute(BuildRequest(ticket)):
            raise self._withdrawal(request)

    def _is_asked_at(self, place: Context, request: Request) -> bool:
        ticket = place.cursor.ticket
        if request.attempt == place.cursor.raises + 1:
            self._tickets[request.branch] = ticket
        asked = request.workflow, request.step, self._tickets.get(request.branch)
        return (place.workflow.name, place.step.id, ticket) == asked

    def _withdrawal(self, request: Request) -> Transient:
        """Return the failure for a step that no longer waits.

        The runner tries no further once it has read the run again and found the ticket used.
        """
        if request.branch:  # only the fork's own thread may, and it does so more often
            time.sleep(POLL_SECONDS)
        else:
            self.run.refresh()
        return Transient("the run has moved on.")

    @contextmanager
    def _task(
        self, request: Request, place: Context, may_resume: bool
    ) -> Iterator[Task]:
        step, agent = place.step, self.roles.agent_for(place.step.role)
        # First, as this makes the run's folder private.
        folder = make_attempt_folder(place.run_dir, place.cursor.ticket)
        # In the project, where an agent may read without asking. Removed, since a gate
        # may have the hash of the run's folder.
        reading = Path(place.run_dir, f"step-{place.cursor.ticket}")
        can_read = agent.can_read(step.tools)
        history = partial(self.reader.database.history, self.run.id)
        expander = PromptExpander(place, history, reading if can_read else None)
        earlier = attempts_of(place.run_dir) if step.session else []
        session = step.session and session_id(place, history(), earlier)
        resumes = None
        if last := session and last_of_session(earlier, session):
            if may_resume and last.agent == agent.name:
                resumes = last.conversation
            else:
                lost = f"`{agent.name}` can't resume the session `{step.session}`"
                self._say(request, f"{lost}, so it begins anew")
        try:
            yield Task(
                step=step.id,
                prompt=expander.expand(request.prompt),
                schema=json.dumps(request.schema, ensure_ascii=False),
                model=agent.model_for(step.model),
                tools=step.tools,
                effort=step.effort,
                session=session,
                resumes=resumes,
                dollars=math.inf if step.irreversible else self.budget.dollars_left(),
                root=Path(place.cwd),
                folder=folder,
                reading=reading,
            )
        finally:
            shutil.rmtree(reading, ignore_errors=True)

    def _attempt(self, request: Request, place: Context, task: Task) -> object:
        say, agent = partial(self._say, request), self.roles.agent_for(place.step.role)
        reason = request.feedback.partition("\n")[0]
        if request.attempt > place.cursor.raises + 1:
            say(f"attempt {request.attempt}. {reason}")
        else:
            model = f" ({task.model})" if task.model else ""
            say(f"asking {agent.name}{model}{reason and f'. {reason}'}")
        is_irreversible, deadline = place.step.irreversible, place.wake_at or math.inf
        own = min(self._timeout(place), deadline - self.run.now())
        left = math.inf if is_irreversible else self.budget.seconds_left()
        stream = Stream(agent, task, say)
        attempt = _new_attempt(request, place, agent, task)
        answer: object = Transient("it was interrupted.")
        try:
            with closing(stream):
                ending = self.launcher.run(stream, place.cursor.ticket, min(own, left))
            answer = _answer_of(stream, ending, own)
        finally:
            self._account(attempt, place, stream, answer)
        if ending == "withdrawn":
            say(f"the run has moved on, so `{agent.name}` was ended")
            raise self._withdrawal(request)
        if is_late := self.run.now() >= deadline:
            say("its deadline has passed, so no answer is taken")
        if not isinstance(answer, Exception):
            return answer
        if ending == "late" and left < own:
            raise self.budget.out_of_time(f"is used up, so `{agent.name}` was ended")
        self.launcher.end_leftovers(place.cursor.ticket)
        if isinstance(answer, _LostSession):
            raise answer
        is_untouched = isinstance(answer, Limit) and stream.shows_no_tool_call
        if is_late or (is_irreversible and not is_untouched):
            raise Transient(str(answer) or f"`{agent.name}` was overloaded.")
        if isinstance(answer, Denied):
            raise Refused("permission-denied", str(answer))
        if isinstance(answer, Transient):
            try:  # a budget may be why it failed, and this may be its last attempt
                self.budget.require_some_left()
            except Refused:
                say(str(answer))
                raise
        raise answer

    def _account(
        self, attempt: Attempt, place: Context, stream: Stream, answer: object
    ) -> None:
        """Record what an attempt took: beside its transcript, in the budget and in the log."""
        agent, task = stream.agent, stream.task
        earlier = attempts_of(place.run_dir) if task.resumes else []
        totals = agent.usage(task)
        usage = own_usage(totals, earlier, stream.conversation)
        seconds = round(time.time() - attempt.began, 3)
        with suppress(OSError):  # the answer is worth more than its record
            replace(
                attempt,
                conversation=stream.conversation,
                seconds=seconds,
                failure=str(answer) if isinstance(answer, Exception) else "",
                totals=totals._asdict(),
                **usage._asdict(),
            ).save()
        if isinstance(answer, Limit | _LostSession) and not any(usage):
            return
        unknown = f"`{agent.name}` reported no cost for `{task.step}`."
        self.budget.charge(usage.cost_usd, unknown)
        if usage == Usage() and not agent.has_events:
            return
        place.log(
            "spent",
            agent=agent.name,
            model=task.model,
            attempt=attempt.number,
            has_answer=not isinstance(answer, Exception | None),
            seconds=seconds,
            **usage._asdict(),
            message=f"{task.model or agent.name}, {_in_words(usage)}",
        )
        with suppress(Refused):
            self.run.remark(place.events.pop())

    def _say(self, request: Request, what: str) -> None:
        place = f"{request.run} {request.workflow} › {request.step}"
        if request.branch not in ("", request.step):
            place += f" [{branch_name(request.branch)}]"
        self.progress.line(f"{place}: {what}")


def _new_attempt(request: Request, place: Context, agent: Agent, task: Task) -> Attempt:
    attempt = Attempt(
        folder=task.folder,
        workflow=request.workflow,
        step=request.step,
        branch=request.branch,
        clock=place.cursor.clock,
        number=request.attempt,
        agent=agent.name,
        model=task.model,
        began=time.time(),
        session=task.session,
    )
    attempt.save()
    return attempt


def _answer_of(stream: Stream, ending: Ending, seconds: float) -> object:
    """Return the agent's answer, or the exception that says why there is none."""
    agent, task = stream.agent, stream.task
    cut_off = Transient(f"`{agent.name}` took over {seconds:g} seconds, and was ended.")
    if ending == "withdrawn":
        return Transient("the run has moved on.")
    if ending == "late" and agent.has_events and not stream.has_ended:
        return cut_off  # what it has said so far may be a draft
    code = 0 if isinstance(ending, str) else ending
    if code > 0 and task.resumes and not stream.conversation:
        return _LostSession(agent.error_text(task))
    if limit := agent.limit(task, code):
        return limit
    if code:
        how = f"exited with {code}" if code > 0 else f"died by signal {-code}"
        return Transient(
            f"`{agent.name}` {how}. {agent.error_text(task)[-500:]}".strip()
        )
    try:
        return agent.answer(task)
    except (Transient, Denied) as failure:
        return cut_off if ending == "late" and not stream.has_ended else failure


def _pause_for(limit: Limit, earlier_pauses: int, now: float) -> float:
    if limit.until is None and not limit.is_overload:
        return USAGE_PAUSE
    growing: float = min(FIRST_PAUSE * 2**earlier_pauses, LONGEST_PAUSE)
    return max(growing, (limit.until or 0) - now)


def _in_words(usage: Usage) -> str:
    forms = "{:,} tokens in", "{:,} tokens out", "${:.4f}"
    pairs = zip(forms, usage, strict=True)
    said = [form.format(each) for form, each in pairs if each is not None]
    return ", ".join(said) or "no figures"
