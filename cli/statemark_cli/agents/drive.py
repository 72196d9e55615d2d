"""Having a headless agent answer a run's steps."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from statemark import Refused, Transient
from statemark.driving.answers import Handler
from statemark.driving.handlers import AgentsOnly
from statemark.engine.branches import leaves, next_wake
from statemark.engine.effects import Request
from statemark.engine.render import printable

from ..output.terminal import tell
from ..output.waiting import moment
from ..service.backend import HeldRun
from ..service.ownership import claim
from ..service.settings import Settings
from .adapters import Agent


class AgentHandlers(AgentsOnly):
    """Handlers for any workflow: whichever method is asked for, the agent answers."""

    # A step's id may be any plain word, so nothing here has a public name.
    def __init__(self, agent: Agent, run: HeldRun) -> None:
        self.__agent, self.__run = agent, run
        self.__telling = threading.Lock()  # so that lines don't run into each other

    def __getattr__(self, method: str) -> Handler:
        return self.__answer

    def __answer(self, request: Request) -> object:
        place = f"{request.run} {request.workflow} › {request.step}"
        if request.branch not in ("", request.step):
            place += f" [branch {request.branch}]"
        reason = request.feedback.partition("\n")[0]
        if request.attempt > 1:
            doing = f"attempt {request.attempt}. {reason}"
        else:
            doing = f"asking {self.__agent.name}{reason and f'. {reason}'}"
        self.__tell(f"{place}: {doing}")
        deadline = self.__run.deadline_of(request.branch) or math.inf
        try:
            left = deadline - self.__run.now()
            return self.__agent.ask(
                request.prompt, request.schema, self.__run.root, left
            )
        except OSError as error:
            raise Transient(f"its files can't be used: {error}.") from None
        finally:
            if self.__run.now() >= deadline:
                self.__tell(f"{place}: its deadline has passed, so no answer is taken")

    def __tell(self, line: str) -> None:
        with self.__telling:
            tell(printable(line))


def drive_run(
    settings: Settings, run: HeldRun, agent: Agent, attempts: int, jobs: int
) -> None:
    claim(settings, run)
    again = f"Go on with `statemark drive {run.id}` and the same options."
    try:
        with _signals_as_interrupts(), closing(agent):
            handlers = AgentHandlers(agent, run)
            while _has_slept(run.run(handlers, attempts=attempts, jobs=jobs)):
                pass
    except Refused as refusal:
        if refusal.code == "no-handler":
            message = (
                "No agent can do a function step. The application must go on from here."
            )
            raise Refused(refusal.code, message) from None
        if refusal.code != "no-answer":
            raise
        raise Refused(refusal.code, f"{refusal.message}\n{again}") from None
    except KeyboardInterrupt:
        tell(again)
        raise
    if run.status == "needs_person":
        tell(f"A person must answer first. {again}")


def _has_slept(run: HeldRun) -> bool:
    statuses = [each.status for each in leaves(run.whole).values()]
    due = next_wake(run.whole)
    if due is None or "sleeping" not in (run.whole.cursor.status, *statuses):
        return False
    tell(f"{run.id}: sleeping until {moment(due)}")
    return run.sleep()


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """The agent has a session of its own, so it would outlive a plain death of this command."""
    is_main = threading.current_thread() is threading.main_thread()
    caught = [
        each
        for each in (signal.SIGTERM, signal.SIGHUP)
        if is_main and signal.getsignal(each) == signal.SIG_DFL  # `nohup` still holds
    ]
    for each in caught:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
