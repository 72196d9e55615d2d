"""Run a run with agents, until it ends or needs a person."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from math import inf

from statemark import Refused
from statemark.engine.forks import branch_at
from statemark.engine.scheduler import end_of_sleep, leaves
from statemark.errors import did_you_mean, listing

from ..output.terminal import tell
from ..output.times import moment
from ..service.backend import BackendRun
from ..service.ownership import claim
from ..service.settings import Settings
from .attempts import AgentHandlers, AgentSteps
from .launcher import Launcher
from .limits import Budget
from .roles import Roles
from .watchdog import RunReader, hold_drive_lock


def drive_run(
    settings: Settings,
    run: BackendRun,
    roles: Roles,
    budget: Budget,
    timeout: float | None,
    attempts: int,
    jobs: int,
) -> None:
    again = f"Go on with `statemark drive {run.id}` and the same agents."
    reader = RunReader(settings.project.root / settings.project.state_dir, run.id)
    launcher = Launcher(reader)
    try:
        with (
            closing(reader),
            hold_drive_lock(reader),
            _signals_as_interrupts(),
            closing(launcher),
        ):
            _check_roles(roles, run)
            claim(settings, run)
            while True:
                steps = AgentSteps(launcher, roles, run, budget, timeout)
                run.run(AgentHandlers(steps), attempts=attempts, jobs=jobs)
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


def _check_roles(roles: Roles, run: BackendRun) -> None:
    """Find the agent of each role that the run is known to have, before anything is spent."""
    program = run.whole.program(run.pin)
    steps = [step for each in program.values() for step in each.steps.values()]
    used = {step.role for step in steps}
    for role in used if run.whole.is_open else ():
        roles.agent_for(role)
    if not any(step.callee_from for step in steps):
        for role in (each for each in roles.given if each not in used):
            hint = did_you_mean(role, filter(None, used))
            tell(f"Warning: no step has the role `{role}`.{hint}")


def _with_advice(refusal: Refused, run: BackendRun, again: str) -> Refused:
    if refusal.code == "no-handler":
        message = (
            "No agent can do a function step. The application must go on from here."
        )
        return Refused(refusal.code, message)
    once_mended = f"The run is still open. Go on with `statemark drive {run.id}`."
    advice = {
        "no-answer": again,
        "usage-limit": f"The step still waits. {again}",
        "permission-denied": f"Its answer was not taken, and the step still waits. Go on with `statemark drive {run.id}`.",
        "no-agent": once_mended,
        "over-budget": f"The run is still open. `statemark drive {run.id}` goes on with a new budget.",
        "unfit-agent": once_mended,
    }
    if refusal.code not in advice:
        return refusal
    return Refused(refusal.code, f"{refusal.message}\n{advice[refusal.code]}")


def _has_slept(run: BackendRun, budget: Budget) -> bool:
    """Wait for the run's alarm or event. Return False if there is none to wait for."""
    due, left = end_of_sleep(run.whole), budget.seconds_left()
    if due is None:
        return False
    sleepers = (
        branch_at(run.whole, path) if path else run.whole
        for path, each in leaves(run.whole).items()
        if each.status == "sleeping"
    )
    events = dict.fromkeys(filter(None, (each.step.awaited_event for each in sleepers)))
    if not events:
        if due - run.now() >= left:
            raise budget.out_of_time(f"ends before the run wakes, at {moment(due)}")
        tell(f"{run.id}: sleeping until {moment(due)}")
    elif run.status == "needs_person":  # an event may never come, so this goes first
        return False
    elif left <= 0:
        raise budget.out_of_time(f"is used up, with no event {listing(events)}")
    else:
        until = "" if due == inf else f" until {moment(due)}"
        how = f"`statemark send {run.id} EVENT` gives it one."
        tell(f"{run.id}: waiting for the event {listing(events)}{until}. {how}")
    return run.sleep(left)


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
