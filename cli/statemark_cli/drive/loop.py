"""Choose the agent, and run a run with it until that ends or needs a person."""

import os
import shlex
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from math import inf

from statemark import Refused
from statemark.engine.scheduler import end_of_sleep
from statemark.project.root import Project

from ..output.terminal import tell
from ..output.times import moment
from ..service.backend import HeldRun
from ..service.ownership import claim
from ..service.settings import Settings
from .adapters import Agent
from .attempts import AgentHandlers, Budget, Progress
from .claude import Claude
from .codex import Codex
from .launcher import Launcher
from .watchdog import RunReader, hold_drive_lock


def find_agent(command: str, extra: Sequence[str], project: Project) -> Agent:
    try:
        # A path may have spaces in it.
        words = [command] if shutil.which(command) else shlex.split(command)
    except ValueError as error:
        raise Refused("no-agent", f"--agent can't be read: {error}.") from None
    if not words:
        raise Refused("no-agent", "--agent is empty. Give claude, codex or a command.")
    program = shutil.which(words[0])
    if program is None:
        where = "no executable file" if os.sep in words[0] else "not on PATH"
        raise Refused("no-agent", f"The agent program `{words[0]}` is {where}.")
    kind = {"claude": Claude, "codex": Codex}.get(os.path.basename(program), Agent)
    # Absolute, because it is started in the project's root and not here.
    argv = [os.path.abspath(program), *words[1:], *extra]
    return kind(argv, project.models, Progress().once)


def drive_run(
    settings: Settings,
    run: HeldRun,
    agent: Agent,
    budget: Budget,
    timeout: float | None,
    attempts: int,
    jobs: int,
) -> None:
    again = f"Go on with `statemark drive {run.id}` and the same options."
    reader = RunReader(settings.project.root / settings.project.state_dir, run.id)
    launcher = Launcher(agent, reader)
    try:
        with (
            closing(reader),
            hold_drive_lock(reader),
            _signals_as_interrupts(),
            closing(launcher),
        ):
            claim(settings, run)
            while True:
                handlers = AgentHandlers(launcher, run, budget, timeout)
                run.run(handlers, attempts=attempts, jobs=jobs)
                if not _has_slept(run, budget):
                    break
    except Refused as refusal:
        raise _with_advice(refusal, run, again) from None
    except KeyboardInterrupt:
        tell(again)
        raise
    if remark := budget.final_warning():
        tell(f"Warning: {remark}")
    if run.status == "needs_person":
        tell(f"A person must answer first. {again}")


def _with_advice(refusal: Refused, run: HeldRun, again: str) -> Refused:
    if refusal.code == "no-handler":
        message = (
            "No agent can do a function step. The application must go on from here."
        )
        return Refused(refusal.code, message)
    advice = {
        "no-answer": again,
        "over-budget": f"The run is still open. `statemark drive {run.id}` goes on with a new budget.",
        "unfit-agent": f"The run is still open. Go on with `statemark drive {run.id}`.",
    }
    if refusal.code not in advice:
        return refusal
    return Refused(refusal.code, f"{refusal.message}\n{advice[refusal.code]}")


def _has_slept(run: HeldRun, budget: Budget) -> bool:
    due = end_of_sleep(run.whole)
    if due in (None, inf):  # the second is a wait for an event
        return False
    if due - run.now() >= budget.seconds_left():
        raise budget.out_of_time(f"ends before the run wakes, at {moment(due)}")
    tell(f"{run.id}: sleeping until {moment(due)}")
    return run.sleep()


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM and SIGHUP.

    The agent has a session of its own, so it would outlive a plain death of this command.
    """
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
