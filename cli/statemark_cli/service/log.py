"""Read a run's log into visits. The reports, the diagrams, the page and `drive` all use this.

Each entry into a step is a `Visit`, which collects its own events, time and cost, and is
linked to the one before it in its `Scope`. When the run comes to a step again, the visits
in between are the lap of a `Return`. A log only grows, so `RunLog` can be extended.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from operator import attrgetter
from typing import Any

from statemark.engine.heap import Heap, Key
from statemark.engine.scheduler import is_within
from statemark.engine.state import Event
from statemark.engine.view import short_value

_CAUSE = ("value", "set_by", "set_in", "set_at", "lag")
_ENDINGS = ("finished", "failed", "aborted")
_MISHAPS = ("rejected", "failed", "aborted", "expired", "lost")
_CLOCK = attrgetter("clock")


@dataclass(eq=False)
class Scope:
    """One call of a workflow, or one branch. `owner` is the visit that opened it."""

    path: str = ""
    owner: "Visit | None" = None
    above: "Scope | None" = None
    last: "Visit | None" = None
    visits: list["Visit"] = field(default_factory=list)
    steps: set[str] = field(default_factory=set)  # spares a new step the search
    has_ended: bool = False
    has_failed: bool = False


@dataclass(eq=False)
class Visit:
    """One entry into a step. A step that `max_visits` turns the run away from has one of no kind."""

    event: Event
    position: int  # in the log
    scope: Scope
    step: str
    kind: str | None
    clock: int
    call: str | None  # its key in the heap, which a log from Temporal lacks
    number: int = -1  # in `RunLog.visits`
    events: list[Event] = field(default_factory=list)  # its own, after `event`
    is_undone: bool = False  # by going back
    retried: str | None = None  # the step or branch that going back has come here for

    # Time and money. `seconds` has nothing of a callee's or a branch's steps.
    ended_at: float | None = None
    seconds: float = 0
    waited_seconds: float = 0  # for a person
    cost_usd: float | None = None

    # The way here with its finished loops cut out, so it has no step twice.
    before: "Visit | None" = None
    latest_work: "Visit | None" = None  # of this scope, before this visit
    inner: list[Scope] = field(default_factory=list)

    results: list[int] = field(default_factory=list)  # positions in the log
    values: set[str] = field(default_factory=set)
    is_answered: bool = False  # by an agent or a person
    has_worked: bool = False  # the same, or a function has returned; also inside it
    has_failed: bool = (
        False  # its script, function, callee or a branch, at the last try
    )

    @property
    def place(self) -> tuple[str, str]:
        """Its workflow and its step."""
        return self.event["workflow"], self.step

    @property
    def duration(self) -> float | None:
        """The seconds from its start to its end, or None while it is under way."""
        return (
            None if self.ended_at is None else self.ended_at - self.event.get("at", 0)
        )

    @property
    def is_work(self) -> bool:
        """Whether it made something that could need repair. A person's bare yes does not."""
        return self.has_worked and (self.kind != "ask_human" or bool(self.results))

    @property
    def went_wrong(self) -> bool:
        """Whether it failed in any way. The script of a `wait` only says "not yet"."""
        return (self.has_failed and self.kind != "wait") or any(
            each["event"] in _MISHAPS
            or (each["event"] in ("returned", "branch-ended") and not each["succeeded"])
            for each in self.events
        )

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


@dataclass
class _Cursor:
    """What is known of the run's own cursor, or of the branches that have had one path."""

    standing: list[Visit] = field(default_factory=list)  # those not undone
    current: Visit | None = None
    is_traced: bool = False  # as for `Return`, of the last rejection
    retried: str | None = None  # for the next visit
    forked: int | None = None  # the clock of its last fork
    joins: set[int] = field(default_factory=set)
    reopened: int | None = None  # the join that it has gone back to
    began: int | None = None  # the first clock of the branch that last ended


class RunLog:
    """A run's events, and the visits, loops and mistakes that they tell of."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.visits: list[Visit] = []
        self.returns: list[Return] = []
        self.cost_usd: float | None = None
        # These go by the path of a branch. That of the run itself is empty.
        self._cursors: dict[str, _Cursor] = defaultdict(_Cursor)
        self._scopes = {"": Scope()}
        self._timed: dict[str, bool] = (
            {}
        )  # whose time counts, and if a person is awaited
        self._is_parked, self._time = False, inf
        # These go by a value's workflow and name, and by the `repr` of what the log has for it.
        self._givers: dict[tuple[str, str, str], str] = {}
        self._latest: dict[tuple[str, str], str] = {}
        self._person, self._is_correcting = "", False
        self.extend(events)

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            path = event.get("branch", "")
            if event["event"] != "blamed":  # it may come long after its branch's end
                self._count_time(event, path)
                self._follow(event, path)
                self._note_givers(event)
            elif visit := self._cursors[path].current:
                visit.events.append(event)
            self.events.append(event)

    def named(self, *names: str) -> list[Event]:
        return [each for each in self.events if each["event"] in names]

    def giver(self, heap: Heap, workflow: str, name: str, key: Key) -> str | None:
        """Name the person who gave this value at a stop, if one did."""
        forms = key, short_value(heap, key)  # a log from Temporal has the second
        found = (self._givers.get((workflow, name, repr(each))) for each in forms)
        return next(filter(None, found), None)

    @property
    def path(self) -> list[Visit]:
        """The visits outside all branches that going back has not undone."""
        return self._cursors[""].standing

    @property
    def ending(self) -> str | None:
        """`finished`, `failed` or `aborted`, unless the run is open or was taken back."""
        moves = self.named(*_ENDINGS, "back")
        return moves[-1]["event"] if moves and moves[-1]["event"] != "back" else None

    def errors(self) -> list[dict[str, Any]]:
        """List each mistake that was noticed. `found_by` is None if it escaped every gate."""
        errors = []
        rejections: dict[tuple[str, int], dict[str, Any]] = {}
        for event in self.named("rejected", "resolved", "corrected", "blamed"):
            path, clock = event.get("branch", ""), event["clock"]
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
        for visit in self.visits:
            own = [
                each for each in visit.events if each["event"] in ("spent", "answer")
            ]
            for event, after in pairwise([*own, visit.event]):
                if event["event"] == "spent":
                    is_taken = after["event"] == "answer" and event["has_answer"]
                    yield event, is_taken and not visit.is_undone

    def _note_givers(self, event: Event) -> None:
        kind = event["event"]
        if kind == "resolved":
            self._person = event["by"]
        self._is_correcting |= kind == "corrected"
        if kind not in ("called", "set"):
            return
        is_answer = kind == "set" and any(
            each["event"] == "resolved" for each in self.events[-1:]
        )
        for name, value in event["values"].items():
            place, form = (event["workflow"], name), repr(value)
            # A correction repeats the step's other values.
            if is_answer or (self._is_correcting and self._latest.get(place) != form):
                self._givers[*place, form] = self._person
            elif not self._is_correcting:
                self._givers.pop((*place, form), None)
            self._latest[place] = form
        self._is_correcting &= kind != "set"

    def _count_time(self, event: Event, path: str) -> None:
        """Charge the time since the last event to the visit at which each cursor stood."""
        now = event.get("at", self._time)
        if now > self._time and not self._is_parked:
            for each, is_stopped in self._timed.items():
                if (visit := self._cursors[each].current) and is_stopped:
                    visit.waited_seconds += now - self._time
                elif visit:
                    visit.seconds += now - self._time
        self._time = now
        match name := event["event"]:
            case "visit" | "stopped" | "resolved" | "joined":
                self._timed[path] = name == "stopped"
            case "forked" | "branch-ended":
                self._timed.pop(path, None)
            case "back" if not path:  # a rewind leaves branches without an end
                self._timed = {each: False for each in self._timed if not each}
            case "parked" | "resumed":
                self._is_parked = name == "parked"
            case _ if name in _ENDINGS and not path:
                self._timed.clear()

    def _follow(self, event: Event, path: str) -> None:
        """Move the event's cursor through its visits, calls and forks."""
        name, cursor = event["event"], self._cursors[path]
        if name == "spent":
            return self._charge(event, path)
        if path not in self._scopes:
            parent = self._scopes.get(path.rpartition("/")[0], self._scopes[""])
            self._scopes[path], cursor.current = _open(parent, path), None
        scope = self._scopes[path]
        if name in ("visit", "exhausted"):
            return self._enter(event, scope, cursor)
        if visit := cursor.current:
            visit.events.append(event)
            if visit.step == event["step"]:
                _note(visit, event, len(self.events))
        match name:
            case "called":
                self._scopes[path] = _open(scope, path)
            case "returned":
                _close(scope, event["succeeded"])
                self._scopes[path] = above = scope.above or scope
                if above.last:  # an item's branch has no visit to come back to
                    _move(cursor, above.last, event)
            case "forked":
                cursor.forked = event["clock"]
                # A rewind leaves branches without an end.
                for each in [e for e in self._scopes if e != path and _is_in(e, path)]:
                    del self._scopes[each]
            case "branch-ended":
                _close(self._scopes.pop(path), event["succeeded"])
                _move(cursor, None, event)
                parent_cursor = self._cursors[path.rpartition("/")[0]]
                if parent_cursor.reopened and cursor.began:  # its siblings' work stands
                    self._undo(path, cursor.began, parent_cursor.reopened)
                cursor.began = (parent_cursor.forked or 0) + 1
            case "joined":
                cursor.joins.add(event["clock"] + 1)
                cursor.reopened = None
            case "rejected" | "corrected":
                cursor.is_traced = name == "corrected" or bool(event.get("set_by"))
            case "back":
                self._go_back(event, path)

    def _enter(self, event: Event, scope: Scope, cursor: _Cursor) -> None:
        last, step, kind = scope.last, event["step"], event.get("kind")
        call = event["frame"][0] if "frame" in event else last.call if last else None
        visit = Visit(event, len(self.events), scope, step, kind, event["clock"], call)
        cursor.standing.append(visit)
        if kind:
            visit.number, visit.retried = len(self.visits), cursor.retried
            cursor.retried = None
            self.visits.append(visit)
            _move(cursor, visit, event)
        if kind == "undo":
            return
        visit.before = last
        visit.latest_work = last and (last if last.is_work else last.latest_work)
        way = last.way() if last and step in scope.steps else []
        if step in (steps := [each.step for each in way]):
            lap = way[steps.index(step) :]
            self.returns.append(Return(event, lap))
            visit.before = lap[0].before
        scope.last = visit
        scope.steps.add(step)
        scope.visits.append(visit)

    def _charge(self, event: Event, path: str) -> None:
        """Give an attempt to its visit, which the run may have left while the agent worked."""
        place, cost = (event["workflow"], event["step"]), event.get("cost_usd")
        for visit in reversed(self.visits):
            if (visit.place, visit.scope.path) == (place, path):
                visit.events.append(event)
                if cost is not None:
                    visit.cost_usd = (visit.cost_usd or 0) + cost
                    self.cost_usd = (self.cost_usd or 0) + cost
                return

    def _go_back(self, event: Event, path: str) -> None:
        cursor, to = self._cursors[path], event["to"]
        lap = [e for e in cursor.standing if e.clock >= to and e.kind != "undo"]
        self._undo(path, to)
        cursor.retried = event.get("target")
        if to in cursor.joins:  # a join has a clock of its own, and stands for its fork
            lap[:0] = cursor.standing[-1:]
            branch = self._cursors.get(f"{path}/{cursor.retried}".lstrip("/"))
            if branch and branch.began:
                cursor.reopened = to
        if lap:
            self.returns.append(Return(event, lap, cursor.is_traced))
            self._scopes[path] = _go_back_to(lap[0])

    def _undo(self, path: str, first: int, end: float = inf) -> None:
        """Drop the visits between two clocks, of a cursor and of its branches."""
        has_forked = self._cursors[path].forked is not None
        for each in (
            (e for e in self._cursors if _is_in(e, path)) if has_forked else [path]
        ):
            visits = self._cursors[each].standing
            start, stop = (bisect_left(visits, at, key=_CLOCK) for at in (first, end))
            for visit in visits[start:stop]:
                visit.is_undone = True
            del visits[start:stop]


def is_in_line(event: Event, path: str) -> bool:
    """Whether an event happened in that branch, above it or below it, and not in a sibling."""
    other = event.get("branch", "")
    return _is_in(path, other) or _is_in(other, path)


def _is_in(path: str, outer: str) -> bool:
    return not outer or is_within(path, outer)


def _move(cursor: _Cursor, visit: Visit | None, event: Event) -> None:
    """End the cursor's visit, and have it stand at another."""
    if cursor.current:
        cursor.current.ended_at = event.get("at", 0)
    if visit:
        cursor.current, visit.ended_at = visit, None


def _open(above: Scope, path: str) -> Scope:
    scope = Scope(path, above.last or above.owner, above)
    if above.last is None:  # an item's branch, which has no visit of its own
        return scope
    if above.last.kind in ("call", "parallel"):  # and not a step with a call `--under`
        above.last.inner.append(scope)
    return scope


def _close(scope: Scope, succeeded: bool) -> None:
    scope.has_ended, scope.has_failed = True, not succeeded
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
