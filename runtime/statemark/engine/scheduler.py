"""The scheduler: given a state, what may start now.

A run has one cursor, whose path is "", until it forks. Each branch then has a cursor of its
own, whose path is the branch's id or its item's index at each fork, joined with `/`. Every
back end asks these functions, and none decides for itself.
"""

from collections.abc import Callable, Collection
from math import inf
from typing import Literal, NamedTuple

from .context import Context
from .heap import Key

# A forked run has the first of these that one of its cursors has.
_PRECEDENCE = ("waiting", "running", "interrupted", "needs_person", "sleeping")
IsActive = Callable[[str | None], bool]  # whether anything is at work on this job

# collect: take a job's result, once it has one     advance: go on to the next script
# wake:    end a sleep, or the time to answer       serve:   put the step to a handler
TaskKind = Literal["collect", "wake", "advance", "serve"]
# Results come first, since a failure bears on what may begin.
TASK_ORDER: tuple[TaskKind, ...] = ("collect", "wake", "advance", "serve")


class Entry(NamedTuple):
    """What the scheduler needs of a cursor. The state has a table of these for the branches."""

    cursor: Key  # empty for the root, which is in the state itself
    status: str
    ticket: int
    job: str | None
    wake_at: float | None = None

    @property
    def waits(self) -> bool:
        return self.status in ("waiting", "needs_person")

    def shown_status(self, is_active: IsActive) -> str:
        is_idle = self.status == "running" and not is_active(self.job)
        return "interrupted" if is_idle else self.status


class Task(NamedTuple):
    kind: TaskKind
    path: str
    entry: Entry


def branch_table(root: Context) -> dict[str, Entry]:
    rows = root.heap.get(root.state.branches) if root.state.branches else {}
    return {path: Entry(*row) for path, row in rows.items()}


def leaves(root: Context) -> dict[str, Entry]:
    """The cursors that can move, by path. One that has forked waits for its branches."""
    if not root.is_forked:
        own = root.cursor
        return {"": Entry("", own.status, own.ticket, own.job, root.wake_at)}
    table = branch_table(root)
    return {path: each for path, each in table.items() if each.status != "forked"}


def tasks(root: Context, now: float | None = None) -> list[Task]:
    """What each cursor needs next. With no `now`, nothing is woken."""
    found = []
    for path, entry in () if root.state.parked else leaves(root).items():
        if entry.status == "running":
            found.append(Task("collect" if entry.job else "advance", path, entry))
        elif now is not None and entry.wake_at is not None and entry.wake_at <= now:
            found.append(Task("wake", path, entry))
        elif entry.status == "waiting":
            found.append(Task("serve", path, entry))
    return found


def jobs(root: Context) -> dict[str, str]:
    """By path, the jobs whose results the run waits for."""
    return {path: each.job for path, each in leaves(root).items() if each.job}


def alarms(root: Context) -> dict[str, float]:
    """By path, when each cursor that rests is to be woken."""
    return {
        path: entry.wake_at
        for path, entry in leaves(root).items()
        if entry.wake_at is not None
        and not (entry.status == "running" or root.state.parked)
    }


def next_wake(root: Context) -> float | None:
    """The time that is shown as `wake_at`. It stays until the woken cursor rests again."""
    times = (each.wake_at for each in leaves(root).values())
    first = min((each for each in times if each is not None), default=None)
    return None if root.state.parked else first


def end_of_sleep(root: Context) -> float | None:
    """When the run is next due, if anything in it sleeps. Infinite if only an event ends that."""
    sleeps = any(each.status == "sleeping" for each in leaves(root).values())
    return (next_wake(root) or inf) if sleeps and not root.state.parked else None


def status(root: Context, is_active: IsActive) -> str:
    if root.state.parked:
        return "parked"
    entries = leaves(root).values()
    if any(each.status == "waiting" for each in entries):  # with no look at any job
        return "waiting"
    statuses = [each.shown_status(is_active) for each in entries]
    return next((each for each in _PRECEDENCE if each in statuses), statuses[0])


def is_callers_turn(root: Context, own: str | None, at_work: Collection[str]) -> bool:
    """Whether a step waits that a command should return with, though others are at work.

    `own` is the branch that the caller answered, which it waits for if that is at work.
    """
    is_own_busy = own and any(is_within(path, own) for path in at_work)
    return any(
        entry.status == "waiting" and path not in at_work
        for path, entry in leaves(root).items()
        if not (own and is_own_busy) or is_within(path, own)
    )


def path_of(root: Context, ticket: int) -> str | None:
    """Of the cursor that waits with this ticket."""
    waiting = (row for row in leaves(root).items() if row[1].waits)
    return next((path for path, each in waiting if each.ticket == ticket), None)


def is_within(path: str, outer: str) -> bool:
    return f"{path}/".startswith(f"{outer}/")
