"""Having a headless agent answer a run's steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from statemark import Refused, Transient
from statemark.driving.answers import Handler
from statemark.driving.handlers import AgentsOnly
from statemark.engine.effects import Request
from statemark.engine.render import printable

from ..output.terminal import tell
from ..service.backend import HeldRun
from ..service.ownership import claim
from ..service.settings import Settings
from .adapters import Agent


class AgentHandlers(AgentsOnly):
    """Handlers for any workflow: whichever method is asked for, the agent answers."""

    # A step's id may be any plain word, so nothing here has a public name.
    def __init__(self, agent: Agent, root: Path) -> None:
        self.__agent, self.__root = agent, root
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
        with self.__telling:
            tell(printable(f"{place}: {doing}"))
        try:
            return self.__agent.ask(request.prompt, request.schema, self.__root)
        except OSError as error:
            raise Transient(f"its files can't be used: {error}.") from None


def drive_run(
    settings: Settings, run: HeldRun, agent: Agent, attempts: int, jobs: int
) -> None:
    claim(settings, run)
    again = f"Go on with `statemark drive {run.id}` and the same options."
    try:
        with _signals_as_interrupts(), closing(agent):
            run.run(AgentHandlers(agent, run.root), attempts=attempts, jobs=jobs)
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
