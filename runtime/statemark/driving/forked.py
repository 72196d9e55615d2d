"""A driver's side of a forked run: what it shows, what it refuses, and ending its scripts."""

from collections.abc import Sequence
from threading import RLock
from typing import Any

from ..engine import core, fork_view
from ..engine.advancing import advance
from ..engine.branches import branch_at, holder_of, leaves, next_wake, path_of
from ..engine.context import Context
from ..engine.forks import is_only_recorded
from ..errors import Refused
from .loop import Operation
from .performer import IN_THIS_PROCESS
from .rounds import Driving, Round


class Place(dict[str, Any]):
    """An entry of `Run.open`, as in the run's JSON. Its keys are attributes too."""

    ticket: str
    status: str
    branch: str | int | None
    workflow: str
    step: str
    text: str
    choices: list[dict[str, Any]]

    def __init__(self, entry: dict[str, Any]) -> None:
        super().__init__(entry)
        vars(self).update(entry)


class Forked:
    def __init__(self, driver: Driving) -> None:
        self.driver = driver
        self.lock = RLock()  # handlers and their callers share the driver
        self.focus: str | None = None  # the branch that was last named by its ticket
        self.functions_at_work: set[str] = (
            set()
        )  # the branches whose stand-in is running
        self.handlers_at_work: set[str] = set()
        self.serving_round: Any = None  # for a back end that runs the scripts itself
        self._jobs: list[str] | None = None  # those that ran before the last operation

    # Showing it

    def is_active(self, job: str | None) -> bool:
        if job == IN_THIS_PROCESS:
            return bool(self.functions_at_work)
        return job is not None and self.driver.performer.runner.is_active(job)

    def status(self) -> str:
        return fork_view.status_of(self.driver.context, self.is_active)

    def standing(self) -> tuple[str, float | None]:
        """Its status if all its scripts are alive, and when it is next due."""
        root = self.driver.context
        return fork_view.status_of(root, lambda _: True), next_wake(root)

    def place(self, ticket: int | None) -> Context:
        root = self.driver.context
        return (
            fork_view.shown(root, self.focus)
            if ticket is None
            else holder_of(root, ticket)
        )

    def view(self, ticket: int | None) -> dict[str, Any]:
        root, new = self.driver.context, self.driver.branch_tickets
        focus = self.focus if ticket is None else holder_of(root, ticket).path
        return fork_view.fork_view(root, self.is_active, focus, new)

    def turn_to(self, ticket: int) -> str | None:
        self.focus = path_of(self.driver.context, ticket)
        return self.focus

    def number_of(self, ticket: str) -> int:
        """Refuses the ticket unless a step of this run waits with it."""
        run, _, number = ticket.partition(".")
        if run != self.driver.run or not (number.isascii() and number.isdigit()):
            raise Refused("stale-ticket", f"`{ticket}` is no ticket of this run.")
        return holder_of(self.driver.context, int(number)).cursor.ticket

    # Moving it

    def act(self, operation: Operation, arguments: Sequence[Any]) -> None:
        driver = self.driver
        with self.lock:
            driver.refresh()
            own = self.focus = self._addressed(operation, arguments)
            if (
                own
            ):  # a sibling may have failed, which bears on what the answer leads to
                Round(self).take_results()
            driver.drive(driver.carry_out(operation, *arguments))
        if is_only_recorded(arguments):
            self._cancel_if_aborted()
        else:
            self.go_on(own)

    def go_on(self, own: str | None = None) -> None:
        """See to the branches' scripts, for as long as nobody else has a reason to."""
        if self.driver.context.state.branches:
            Round(self, own).play()
            self._jobs = (
                None  # if another has aborted the run, that one sees to the rest
            )
        elif self._cancel_if_aborted() and self.driver.context.cursor.undoing:
            self.driver.drive(self.driver.carry_out(advance))

    def _addressed(self, operation: Operation, arguments: Sequence[Any]) -> str | None:
        is_ticketed = hasattr(operation, "__wrapped__")
        return path_of(self.driver.context, arguments[0]) if is_ticketed else None

    def begin(
        self, operation: Operation, arguments: Sequence[Any], has_acted: bool
    ) -> None:
        """As `Loop.begin`. A sibling's work is no reason to refuse an answer."""
        root, entries = self.driver.context, leaves(self.driver.context)
        jobs = {
            path: each.job
            for path, each in entries.items()
            if each.job and each.job != IN_THIS_PROCESS
        }
        self._jobs = list(jobs.values())
        root.unheard = [path for path, job in jobs.items() if not self.is_active(job)]
        for job in self._jobs if operation is core.abort else ():
            self.driver.performer.runner.require_reachable(job)
        touched = (
            entries
            if operation is core.park
            else [self._addressed(operation, arguments)]
        )
        for path in () if has_acted else filter(None, touched):
            if branch_at(root, path).cursor.handed_out and (
                path in self.handlers_at_work or self.driver.has_other_worker()
            ):
                raise Refused("busy", "A handler is performing an irreversible step.")

    def _cancel_if_aborted(self) -> bool:
        """All at once, as each script may take its five seconds."""
        root = self.driver.context.cursor
        is_aborting = root.undoing is not None and root.undoing["then"] == ["abort"]
        if self._jobs is None or not (is_aborting or root.status == "aborted"):
            return False
        jobs, self._jobs = self._jobs, None
        if jobs:
            # It loads `logging`, which an answer has no time for.
            from concurrent.futures import ThreadPoolExecutor

            runner = self.driver.performer.runner
            with ThreadPoolExecutor(len(jobs)) as pool:
                list(pool.map(runner.cancel, jobs))
            for job in jobs:
                runner.discard(job)
        return True
