"""A run's log as visits, each linked to the way that led there."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from statemark.engine.scheduler import is_within
from statemark.engine.state import Event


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
        """A person's bare yes makes nothing that could need repair."""
        return self.has_worked and (self.kind != "ask_human" or bool(self.results))

    def way(self) -> list["Visit"]:
        """From the start of its scope up to itself."""
        way = [self]
        while before := way[-1].before:
            way.append(before)
        return way[::-1]

    def with_inner(self, *, only_failed: bool = False) -> Iterator["Visit"]:
        """Itself, and the visits of its callees and branches at any depth."""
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


def returns(log: Sequence[Event]) -> Iterator[Return]:
    scopes = {"": Scope()}  # the present one of each branch
    seen: dict[str, list[Visit]] = {}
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
                    yield Return(event, [target, *undone[::-1]])
                    scopes[path] = _go_back_to(target)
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
    """Whether it happened in that branch, above it or below it, and not in a sibling."""
    other = event.get("branch")
    return not (other and path) or is_within(path, other) or is_within(other, path)


def undone_visits(log: Sequence[Event]) -> list[tuple[str, int]]:
    """The branch and the clock of each of those."""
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
        path, clock = event.get("branch", ""), event["clock"]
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
