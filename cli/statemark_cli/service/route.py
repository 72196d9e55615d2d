"""The path that a run has taken and the state of its steps, for its diagram."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

from statemark.engine.context import Context
from statemark.engine.scheduler import is_within
from statemark.engine.state import Event
from statemark.engine.view import seen_from
from statemark.migration.fit import timeline
from statemark.steps.parallel import Parallel
from statemark_compiler.emit.picture import Standing

from .backend import HeldRun

_DONE, _FAILED = Standing(("DONE",)), Standing(("FAILED",))
_NOT_RUN = Standing(("not run",), has_begun=False)
_NOT_BEGUN = Standing(("not begun",), has_begun=False)
_UNFINISHED = Standing(("UNFINISHED",), is_open=True)  # as an abort leaves it


def _is_in_call(context: Context) -> Callable[[Event], bool]:
    """A test of whether a visit was in the context's call. It reads each call only once."""
    # By id, because a migration gives the same call a new key.
    id_of, own = cache(lambda key: context.heap.get(key)["id"]), context.call["id"]
    return lambda visit: bool(id_of(visit["frame"][0]) == own)


def drawn_call(run: HeldRun) -> Context:
    """The top call or, within an item of a step's `for_each`, the call that has the step."""
    root = run.whole
    if "step" not in root.call["workflow"]:
        return root
    return seen_from(root, root.heap.get(root.caller or ""))


def path_taken(run: HeldRun) -> list[str]:
    """The top call's steps up to the present one, without those that were rewound."""
    context = drawn_call(run)
    is_drawn = _is_in_call(context)
    path: list[str] = []
    is_top_call = True
    for event in timeline(run.history()):  # newest first
        if event["event"] == "visit":
            is_top_call = is_drawn(event)
        # A step with no visits left is passed through, in the call of the next visit.
        if is_top_call and event["event"] in ("visit", "exhausted"):
            path.append(event["step"])
    # After its undos, a run is back at the step where it failed or was aborted.
    steps = context.workflow.steps
    own = (name for name in path if name not in steps or not steps[name].undoes)
    if not context.step.undoes:
        path = list(own)
    if path[:1] != [context.cursor.step]:  # it stopped before entering the step
        path.insert(0, context.cursor.step)
    return path[::-1]


def standings_of(run: HeldRun) -> dict[str, Standing]:
    """Return the labels that a run's diagram shows at its steps."""
    standings = _branches(run)
    for name, line in (_undos(run) | _clock(run)).items():
        was = standings.get(name, Standing(()))
        standings[name] = was._replace(lines=(*was.lines, line))
    return standings


def _clock(run: HeldRun) -> dict[str, str]:
    root = drawn_call(run)
    if root.wake_at is None:
        return {}
    time = f"{datetime.fromtimestamp(root.wake_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
    what = "SLEEPING until" if root.cursor.status == "sleeping" else "DUE by"
    return {} if root.cursor.status == "running" else {root.step.id: f"{what} {time}"}


def _undos(run: HeldRun) -> dict[str, str]:
    root, marks = drawn_call(run), dict[str, str]()
    is_drawn = _is_in_call(root)
    is_top_call = {}  # of each branch's last visit
    for event in run.history():
        path = event.get("branch")
        if event["event"] == "visit":
            is_top_call[path] = is_drawn(event)
            if is_top_call[path]:
                marks.pop(event["step"], None)
        elif event["event"] == "undone" and is_top_call.get(path):
            marks[event["undid"]] = "UNDONE"
    if root.step.undoes:
        marks[root.step.undoes] = "UNDO FAILED" if root.cursor.stop else "UNDOING"
    return marks


def _branches(run: HeldRun) -> dict[str, Standing]:
    """Label each branch at its fork's latest visit, or the call whose items are open."""
    root, standings = drawn_call(run), _ended(run)
    if not root.is_forked:
        return standings
    document, step, record = run.to_json(), root.step, root.cursor.fork or {}
    if not isinstance(step, Parallel):
        counts = f"{record['ended']} of {record['count']} ended, {record['open']} open"
        return standings | {step.id: Standing((counts,), is_open=True)}
    places = [*document["open"], *document["fork"]["at_work"]]
    due = {label for _, label, _ in root.unlink(record["todo"])}
    for name in (arm.step for arm in step.branches):
        own = (each for each in places if is_within(each["path"], name))
        if statuses := dict.fromkeys(each["status"] for each in own):
            lines = (f"▶ {each.replace('_', ' ').upper()}" for each in statuses)
            standings[name] = Standing(tuple(lines), is_open=True)
        elif name in due:
            standings[name] = _NOT_BEGUN
    return standings


def _ended(run: HeldRun) -> dict[str, Standing]:
    root, history = drawn_call(run), run.history()
    is_drawn, counting = _is_in_call(root), set(map(id, timeline(history)))
    standings: dict[str, Standing] = {}
    names: list[str] = []  # the branches of the fork that the events are in
    asked_again = None
    for event in history:
        if "branch" in event:
            if event["branch"] in names:
                standings[event["branch"]] = _after(event)
        elif event["event"] == "back":
            asked_again = event.get("target")
        elif event["event"] == "visit":
            is_top_call = is_drawn(event)
            step = root.workflow.steps.get(event["step"])
            names = []
            if is_top_call and isinstance(step, Parallel) and id(event) in counting:
                names = [arm.step for arm in step.branches]
            if asked_again not in names:  # or else its siblings stay as they ended
                standings |= dict.fromkeys(names, _NOT_RUN)
            asked_again = None
    return standings


def _after(event: Event) -> Standing:
    if event["event"] != "branch-ended":
        return _UNFINISHED
    return _DONE if event["succeeded"] else _FAILED
