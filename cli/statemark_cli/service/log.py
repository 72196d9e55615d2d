"""Interpret a run's log. `RunLog` gives its loops, mistakes, undone steps and attempts.

Each entry into a step is a `Visit`, linked to the one before it in its `Scope`. When the
run comes to a step again, the visits in between are the lap of a `Return`.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from statemark.engine.scheduler import is_within
from statemark.engine.state import Event

_CAUSE = ("value", "set_by", "set_in", "set_at", "lag")


@dataclass(eq=False)
class Scope:
    """One call of a workflow, or one branch. `owner` is the visit that opened it."""

    owner: "Visit | None" = None
    above: "Scope | None" = None
    last: "Visit | None" = None
    visits: list["Visit"] = field(default_factory=list)
    steps: set[str] = field(default_factory=set)  # spares a new step the search
    has_failed: bool = False


@dataclass(eq=False)
class Visit:
    event: Event
    position: int  # in the log
    scope: Scope
    # The way here with its finished loops cut out, so it has no step twice.
    before: "Visit | None"
    latest_work: "Visit | None"  # of this scope, before this visit
    inner: list[Scope] = field(default_factory=list)
    results: list[int] = field(default_factory=list)  # positions in the log
    values: set[str] = field(default_factory=set)
    is_answered: bool = False  # by an agent or a person
    has_worked: bool = False  # the same, or a function has returned; also inside it
    has_failed: bool = False

    @property
    def step(self) -> str:
        return str(self.event["step"])

    @property
    def kind(self) -> str:
        return str(self.event.get("kind"))

    @property
    def is_work(self) -> bool:
        """Whether it made something that could need repair. A person's bare yes does not."""
        return self.has_worked and (self.kind != "ask_human" or bool(self.results))

    def way(self) -> list["Visit"]:
        """Return the visits from the start of its scope up to itself."""
        way = [self]
        while before := way[-1].before:
            way.append(before)
        return way[::-1]

    def with_inner(self, *, only_failed: bool = False) -> Iterator["Visit"]:
        """Yield itself, and the visits of its callees and branches at any depth."""
        yield self
        pending = [each for each in self.inner if each.has_failed or not only_failed]
        while pending:
            for visit in pending.pop().visits:
                yield visit
                pending += visit.inner


@dataclass
class Return:
    """The run comes to a step again, or is taken back. `lap` runs from that step's visit on."""

    event: Event
    lap: list[Visit]
    is_traced: bool = False  # a gate or a person has named the step at fault


class RunLog:
    """What a run's events say about its course."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events

    def named(self, *names: str) -> list[Event]:
        return [each for each in self.events if each["event"] in names]

    def of_branch(self, path: str) -> "RunLog":
        """Keep one branch's own events. The path of the run itself is empty."""
        return RunLog([e for e in self.events if e.get("branch", "") == path])

    def without_siblings(self, path: str) -> "RunLog":
        return RunLog([each for each in self.events if is_in_line(each, path)])

    @property
    def ending(self) -> str | None:
        """`finished`, `failed` or `aborted`, unless the run is open or was taken back."""
        moves = self.named("finished", "failed", "aborted", "back")
        return moves[-1]["event"] if moves and moves[-1]["event"] != "back" else None

    @cached_property
    def returns(self) -> list[Return]:
        return list(_returns(self.events))

    @cached_property
    def undone(self) -> list[tuple[str, int]]:
        """The branch and the clock of each visit that going back has undone."""
        return _undone_visits(self.events)

    @cached_property
    def errors(self) -> list[dict[str, Any]]:
        """Each mistake that was noticed. `found_by` is None if it escaped every gate."""
        errors = []
        rejections: dict[tuple[str, int], dict[str, Any]] = {}
        for event in self.named("rejected", "resolved", "corrected", "blamed"):
            path, clock = _place(event)
            cause = {key: event.get(key) for key in _CAUSE}
            cause |= {"branch": path} if "branch" in event else {}
            rejection = rejections.get((path, event.get("amends") or clock))
            error = cause | {
                "found_by": None,
                "layer": None,
                "message": event.get("message"),
                "overridden": False,
            }
            match event:
                case {"event": "rejected", "layer": "transient"}:
                    rejections.pop((path, clock), None)  # the check failed, not a step
                case {"event": "rejected", "step": gate, "layer": layer}:
                    error |= {"found_by": gate, "layer": layer}
                    errors.append(error)
                    rejections[path, clock] = error
                case {"event": "resolved", "choice": "override"} if rejection:
                    rejection["overridden"] = True
                case {"event": "corrected"} if rejection:
                    rejection |= cause
                case {"event": "blamed", "amends": int()} if rejection:
                    rejection |= cause
                case {"event": "blamed"}:
                    errors.append(error)
        return errors

    def attempts(self) -> Iterator[tuple[Event, bool]]:
        """Yield each agent's attempt, with whether its answer was taken and still stands."""
        taken, latest = set(), dict[tuple[str, int], Event]()
        for event in self.named("spent", "answer"):
            if event["event"] == "spent":
                latest[_place(event)] = event
            elif _place(event) in latest:
                taken.add(id(latest.pop(_place(event))))
        undone = set(self.undone)
        for event in self.named("spent"):
            is_taken = id(event) in taken and event["has_answer"]
            yield event, is_taken and _place(event) not in undone


def _place(event: Event) -> tuple[str, int]:
    """Identify a visit by its branch and its clock, as each branch has its own clock."""
    return event.get("branch", ""), event["clock"]


def _returns(log: Sequence[Event]) -> Iterator[Return]:
    scopes = {"": Scope()}  # the present one of each branch
    seen: dict[str, list[Visit]] = {}
    is_traced: dict[str, bool] = {}
    for position, event in enumerate(log):
        path = event.get("branch", "")
        if event["event"] == "blamed":  # it may name a branch that is over
            continue
        if path not in scopes:
            scopes[path] = _open(scopes.get(path.rpartition("/")[0], scopes[""]))
        scope = scopes[path]
        last = scope.last
        match event:
            case {"event": "visit", "kind": "undo"}:
                pass
            case {"event": "visit" | "exhausted"}:
                way = last.way() if last and event["step"] in scope.steps else []
                scope.steps.add(event["step"])
                steps = [each.step for each in way]
                before = last
                if event["step"] in steps:
                    lap = way[steps.index(event["step"]) :]
                    yield Return(event, lap)
                    before = lap[0].before
                work = last and (last if last.is_work else last.latest_work)
                scope.last = Visit(event, position, scope, before, work)
                scope.visits.append(scope.last)
                seen.setdefault(path, []).append(scope.last)
            case {"event": "called"}:
                scopes[path] = _open(scope)
            case {"event": "returned", "succeeded": succeeded}:
                _close(scope, succeeded)
                scopes[path] = scope.above or scope
            case {"event": "branch-ended", "succeeded": succeeded}:
                _close(scopes.pop(path), succeeded)
            case {"event": "forked"}:  # a rewind leaves branches without an end
                prefix = f"{path}/".lstrip("/")
                for each in [each for each in scopes if each.startswith(prefix)]:
                    if each != path:
                        del scopes[each]
            case {"event": "back", "to": to}:
                visits, undone = seen.get(path, []), []
                while visits and visits[-1].event["clock"] > to:
                    undone.append(visits.pop())
                if visits:  # a join has a clock of its own, and stands for its fork
                    target = visits.pop()
                    lap = [target, *undone[::-1]]
                    yield Return(event, lap, is_traced.get(path, False))
                    scopes[path] = _go_back_to(target)
            case {"event": "rejected" | "corrected" as name}:
                is_traced[path] = name == "corrected" or bool(event.get("set_by"))
            case _ if last and last.step == event["step"]:
                _note(last, event, position)


def _open(above: Scope) -> Scope:
    scope = Scope(above.last or above.owner, above)
    if above.last is None:  # an item's branch, which has no visit of its own
        return scope
    if above.last.kind in ("call", "parallel"):  # and not a step with a call `--under`
        above.last.inner.append(scope)
    return scope


def _close(scope: Scope, succeeded: bool) -> None:
    scope.has_failed = not succeeded
    owner = scope.owner
    if owner is None or owner.kind not in ("call", "parallel"):
        return
    if scope.above and scope.above.last is None:
        owner.inner.append(scope)
    owner.has_failed |= not succeeded
    owner.has_worked |= any(each.has_worked for each in scope.visits)
    if owner.kind == "parallel":
        owner.values.update(*(each.values for each in scope.visits))


def _go_back_to(visit: Visit) -> Scope:
    scope = visit.scope
    scope.last = visit.before
    inner = scope
    while inner.above:  # its callers stand again at the steps that called
        if inner.owner and inner.owner.scope is inner.above:
            inner.above.last, inner.owner.has_failed = inner.owner, False
        inner = inner.above
    return scope


def _note(visit: Visit, event: Event, position: int) -> None:
    match event:
        case {"event": "set", "values": values}:
            visit.results.append(position)
            visit.values.update(values)
        case {"event": "answer"}:
            visit.results.append(position)
            visit.is_answered = visit.has_worked = True
        case {"event": "resolved", "reason": "question"}:
            visit.is_answered = visit.has_worked = True
        case {"event": "function", "succeeded": succeeded}:
            visit.has_worked, visit.has_failed = succeeded, not succeeded
        case {"event": "script", "code": code} if not visit.is_answered:
            visit.has_failed = code != 0 or event["timed_out"]
        case {"event": "bad-outputs"}:
            visit.has_failed = True


def is_in_line(event: Event, path: str) -> bool:
    """Whether an event happened in that branch, above it or below it, and not in a sibling."""
    other = event.get("branch")
    return not (other and path) or is_within(path, other) or is_within(other, path)


def _undone_visits(log: Sequence[Event]) -> list[tuple[str, int]]:
    """Replay each going back, and collect the visits that it drops."""
    undone: list[tuple[str, int]] = []
    standing: dict[str, list[int]] = {}  # the clocks of each branch's visits
    forked: dict[str, int] = {}  # by the path that forked: when it last did
    began: dict[str, int] = {}  # when each branch that has ended last began
    joins: set[tuple[str, int]] = set()
    reopened: dict[str, int] = {}  # the join that a path has gone back to

    def drop(path: str, first: int, end: float = inf) -> None:
        paths = [path] if path not in forked else list(standing)
        for each in (each for each in paths if not path or is_within(each, path)):
            clocks = standing.get(each, [])
            start, stop = bisect_left(clocks, first), bisect_left(clocks, end)
            undone.extend((each, clock) for clock in clocks[start:stop])
            del clocks[start:stop]

    for event in log:
        path, clock = _place(event)
        match event:
            case {"event": "visit", "kind": kind} if kind != "correction":
                standing.setdefault(path, []).append(clock)
            case {"event": "forked"}:
                forked[path] = clock
            case {"event": "joined"}:
                joins.add((path, clock + 1))
                reopened.pop(path, None)
            case {"event": "back", "to": to}:
                drop(path, to)
                branch = f"{path}/{event.get('target')}".lstrip("/")
                if (path, to) in joins and branch in began:
                    reopened[path] = to
            case {"event": "branch-ended"}:
                parent = path.rpartition("/")[0]
                if parent in reopened and path in began:  # its siblings' work stands
                    drop(path, began[path], reopened[parent])
                began[path] = forked[parent] + 1
    return undone
