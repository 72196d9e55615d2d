"""A run's log as the visits of its steps, and the path that they make."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from markupsafe import Markup
from statemark import Refused
from statemark.engine.context import Context
from statemark.engine.render import render
from statemark.engine.state import Event, Frame
from statemark.engine.view import seen_from
from statemark_compiler.emit.picture import Standing

from ..output.stops import by_name
from ..service.backend import HeldRun
from ..service.route import path_taken, standings_of
from ..service.settings import Settings
from ..service.transcripts import Attempt, attempts_of
from .diagram import diagram
from .text import quoted

_BAD = ("rejected", "failed", "aborted", "bad-outputs", "expired", "lost")
_MOST_KEPT = 16


@dataclass
class Visit:
    number: int  # its place in the timeline
    entry: Event
    events: list[Event] = field(default_factory=list)
    seconds: float | None = None  # None until the next visit of its branch

    @property
    def cost(self) -> float | None:
        return cost_of(self.events)

    @property
    def has_failed(self) -> bool:
        return any(
            each["event"] in _BAD
            or (each["event"] == "script" and (each["code"] or each["timed_out"]))
            or each.get("succeeded") is False
            for each in self.events
        )


class Course(NamedTuple):
    """All that takes a run's whole log to work out."""

    visits: list[Visit]
    diagram: Markup
    cost: float | None


def cost_of(events: Iterable[Event]) -> float | None:
    costs = [each["cost_usd"] for each in events if each.get("cost_usd") is not None]
    return sum(costs) if costs else None


def visits_in(log: Sequence[Event]) -> list[Visit]:
    visits: list[Visit] = []
    latest: dict[str, Visit] = {}
    by_step: dict[tuple[str, str, str], Visit] = {}
    for event in log:
        path = event.get("branch", "")
        place = path, event["workflow"], event["step"]
        if event["event"] in ("visit", "branch-ended") and path in latest:
            before = latest.pop(path)
            before.seconds = event.get("at", 0) - before.entry.get("at", 0)
        if event["event"] == "visit":
            visits.append(Visit(len(visits), event))
            latest[path] = by_step[place] = visits[-1]
        elif visits:
            by_step.get(place, visits[-1]).events.append(event)
    return visits


_courses: dict[tuple[object, ...], Course] = {}


def course_of(settings: Settings, run: HeldRun, link: Callable[[str], str]) -> Course:
    """Read the log once for each change to it, however often the run is looked at."""
    version = settings.backend.log_version(run)
    key = run.root, run.id, run.whole.state.token, run.status, version
    if version is None or (course := _courses.get(key)) is None:
        course = _read_course(run, link)
        if len(_courses) >= _MOST_KEPT:
            _courses.clear()
        _courses[key] = course
    return course


def _read_course(run: HeldRun, link: Callable[[str], str]) -> Course:
    log, root = run.history(), run.whole
    visits = visits_in(log)
    if all("frame" in each.entry for each in visits):
        run = copy(run)  # the path and each kind of mark would read the log again
        run.history = lambda: log  # type: ignore[method-assign]
        taken, standings = path_taken(run), standings_of(run)
    else:  # Temporal's log does not say which call a visit was in
        own = [e.entry for e in visits if e.entry["workflow"] == root.workflow.name]
        own = [each for each in own if each["step"] in root.workflow.steps]
        taken = [each["step"] for each in own if "branch" not in each]
        taken.append(root.cursor.step)
        paths = {each.get("path") for each in run.open}
        standings = {
            each["step"]: Standing((), is_open=each["branch"] in paths)
            for each in own
            if "branch" in each
        }
    return Course(visits, diagram(root.workflow, taken, standings, link), cost_of(log))


def attempts_at(root: Context, visit: Visit) -> list[Attempt]:
    entry = visit.entry
    attempts = attempts_of(root.run_dir, f"{entry['workflow']}:{entry['step']}")
    place = entry.get("branch", ""), entry["clock"]
    return [each for each in attempts if (each.branch, each.clock) == place]


def prompt_at(root: Context, visit: Visit) -> str:
    """Render a step's text with the values that the run had when it came there."""
    if "frame" not in visit.entry:
        return ""
    (call, values), step = visit.entry["frame"], visit.entry["step"]
    then = seen_from(
        root, Frame(call=call, step=step, values=values, counts={}, loop=None)
    )
    try:
        return render(then, then.step.text, reword=partial(by_name, then), quote=quoted)
    except (Refused, KeyError):  # as for a value that the step was never given
        return ""
