"""The diagrams of `show` and `status`, and the path and the labels that a run adds to one."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from statemark import Workflow
from statemark.engine.briefs import seen_from
from statemark.engine.context import Context
from statemark.engine.scheduler import is_within
from statemark.steps.parallel import Parallel
from statemark_compiler.emit.dot import to_dot
from statemark_compiler.emit.mermaid import to_mermaid
from statemark_compiler.emit.picture import NO_STANDINGS, Standing, Standings
from statemark_compiler.emit.svg import to_svg

from .backend import BackendRun
from .log import RunLog, Visit

_DONE, _FAILED = Standing(("DONE",)), Standing(("FAILED",))
_NOT_RUN = Standing(("not run",), has_begun=False)
_NOT_BEGUN = Standing(("not begun",), has_begun=False)
_UNFINISHED = Standing(("UNFINISHED",), is_open=True)  # as an abort leaves it


def diagram_of(
    form: str,
    workflow: Workflow,
    taken: Sequence[str] = (),
    standings: Standings = NO_STANDINGS,
) -> dict[str, str]:
    """Draw a workflow, and return the keys that this adds to a command's document."""
    if form == "mermaid":
        diagram = to_mermaid(workflow, taken, standings)
    else:
        dot = to_dot(workflow, taken=taken, branches=standings)
        diagram = to_svg(dot) if form == "svg" else dot
    return {"format": form, "diagram": diagram}


def run_diagram(run: BackendRun, form: str) -> dict[str, Any]:
    route = route_of(run, RunLog(run.history()))
    return run.to_json() | {"path": route.taken} | diagram_of(form, *route)


class Route(NamedTuple):
    """What a run's diagram shows."""

    workflow: Workflow
    taken: list[str]  # its steps up to the present one, less those that were undone
    standings: dict[str, Standing]  # the labels at its steps


def route_of(run: BackendRun, log: RunLog) -> Route:
    root = run.whole
    if "step" in root.call["workflow"]:  # an item of a step's `for_each`
        root = seen_from(root, root.heap.get(root.caller or ""))
    # By id, because a migration gives the same call a new key.
    own, id_of = root.call["id"], cache(lambda key: root.heap.get(key)["id"])

    def is_drawn(visit: Visit) -> bool:
        if visit.call is None:  # on Temporal
            return visit.place[0] == root.workflow.name
        return bool(id_of(visit.call) == own)

    path = list(filter(is_drawn, log.path))
    standings = _ended_branches(root, path) | _open_branches(root, run)
    has_undos = any(step.undo for step in root.workflow.steps.values())
    undos = _undos(root, filter(is_drawn, log.visits)) if has_undos else {}
    for name, line in (undos | _clock(root)).items():
        was = standings.get(name, Standing(()))
        standings[name] = was._replace(lines=(*was.lines, line))
    return Route(root.workflow, _steps_taken(root, path), standings)


def _steps_taken(root: Context, path: list[Visit]) -> list[str]:
    # After its undos, a run is back at the step where it failed or was aborted.
    is_undoing = root.step.undoes
    steps = [each.step for each in path if is_undoing or each.kind != "undo"]
    if steps[-1:] != [root.cursor.step]:  # it stopped before entering the step
        steps.append(root.cursor.step)
    return steps


def _clock(root: Context) -> dict[str, str]:
    if root.wake_at is None:
        return {}
    time = f"{datetime.fromtimestamp(root.wake_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    what = "SLEEPING until" if root.cursor.status == "sleeping" else "DUE by"
    return {} if root.cursor.status == "running" else {root.step.id: f"{what} {time}"}


def _undos(root: Context, visits: Iterable[Visit]) -> dict[str, str]:
    marks: dict[str, str] = {}
    for visit in visits:
        marks.pop(visit.step, None)
        for event in visit.events if visit.kind == "undo" else ():
            if event["event"] == "undone":
                marks[event["undid"]] = "UNDONE"
    if root.step.undoes:
        marks[root.step.undoes] = "UNDO FAILED" if root.cursor.stop else "UNDOING"
    return marks


def _open_branches(root: Context, run: BackendRun) -> dict[str, Standing]:
    """Label the branches that are at work or due, or the step whose items are open."""
    standings: dict[str, Standing] = {}
    if not root.is_forked:
        return standings
    document, step, record = run.to_json(), root.step, root.cursor.fork or {}
    if not isinstance(step, Parallel):
        counts = f"{record['ended']} of {record['count']} ended, {record['open']} open"
        return {step.id: Standing((counts,), is_open=True)}
    places = [*document["open"], *document["fork"]["at_work"]]
    due = {label for _, label, _ in root.read_list(record["todo"])}
    for name in (arm.step for arm in step.branches):
        own = (each for each in places if is_within(each["path"], name))
        if statuses := dict.fromkeys(each["status"] for each in own):
            lines = (f"▶ {each.replace('_', ' ').upper()}" for each in statuses)
            standings[name] = Standing(tuple(lines), is_open=True)
        elif name in due:
            standings[name] = _NOT_BEGUN
    return standings


def _ended_branches(root: Context, path: list[Visit]) -> dict[str, Standing]:
    """Label each branch as its fork's latest visit has left it."""
    standings: dict[str, Standing] = {}
    for visit in (each for each in path if each.kind == "parallel"):
        step = root.workflow.steps.get(visit.step)
        names = (
            [arm.step for arm in step.branches] if isinstance(step, Parallel) else []
        )
        if visit.retried not in names:  # or else its siblings stay as they ended
            standings |= dict.fromkeys(names, _NOT_RUN)
        for scope in (each for each in visit.inner if each.path in names):
            ending = _FAILED if scope.has_failed else _DONE
            standings[scope.path] = ending if scope.has_ended else _UNFINISHED
    return standings
