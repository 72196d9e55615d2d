"""The views, and the forms that they post to."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from flask import (
    Blueprint,
    abort,
    current_app,
    g,
    redirect,
    render_template,
    request,
    url_for,
)
from statemark import Refused
from statemark.engine.briefs import seen_from
from statemark.engine.context import Context
from statemark.engine.heap import length
from statemark.engine.render import render, shown
from statemark.engine.state import Frame
from statemark.engine.view import brief_of, public
from statemark.model.workflow import STATUSES
from statemark_compiler.checks import ceiling
from werkzeug import Response

from ..arguments import duration
from ..output.runs import value_as_text
from ..output.stops import by_name, origin_of
from ..service import operations, provenance, report, workflows
from ..service.backend import BackendRun
from ..service.diagrams import route_of
from ..service.log import RunLog, Visit
from ..service.stops import (
    changed_since_asked,
    checkout_at,
    code_changes,
    describe_stop,
    fingerprint,
    inbox,
    shown_files,
    start_of,
    stopped_places,
)
from ..service.transcripts import Attempt, attempts_of
from . import background, stops
from .figures import charts_of, diagram
from .text import quoted

PAGE = 20
_VISITS_AT_ONCE, _RUNS_CHARTED, _LONGEST_VALUE = 40, 20, 2_000
_SINCE = {"1h": "hour", "1d": "day", "7d": "week", "30d": "30 days"}

views = Blueprint("views", __name__)


def _page(size: int) -> slice:
    number = min(max(request.args.get("page", 1, int), 1), 10**6)
    return slice((number - 1) * size, number * size)


def _watch(*files: Path) -> None:
    current_app.config["CHANGES"].watch(request.path, files)


@views.get("/pulse")
def pulse() -> Response:
    return Response(
        current_app.config["CHANGES"].token(g.home, request.args.get("view"))
    )


@views.get("/")
def show_inbox() -> str:
    page = _page(PAGE)
    found = inbox(g.home, page.stop + 1)["stops"]
    for stop in found[page]:
        # It may have been answered meanwhile.
        with checkout_at(g.home, stop["root"]) as checkout, suppress(Refused):
            place = checkout.open(stop["ticket"]).context
            stop["question"] = stops.question_of(place, whole=False)
    has_more = len(found) > page.stop
    return render_template("inbox.html", stops=found[page], has_more=has_more)


@views.get("/runs")
def list_runs() -> str:
    page, names = _page(PAGE), ("status", "workflow", "step", "key", "since")
    wanted: dict[str, Any] = {name: request.args.get(name) or None for name in names}
    if wanted["since"] not in (None, *_SINCE):
        abort(400, f"`since` is one of {', '.join(_SINCE)}.")
    wanted["since"] = wanted["since"] and duration(wanted["since"])
    found = operations.runs(g.home, page.stop, **wanted)
    rows, costs = found["runs"][page], {}
    for root in {each["root"] for each in rows}:
        with checkout_at(g.home, root) as checkout:
            own = [each["run"] for each in rows if each["root"] == root]
            costs[root] = checkout.backend.costs(own)
    return render_template(
        "runs.html",
        runs=[each | {"cost": costs[each["root"]].get(each["run"])} for each in rows],
        has_more=found["has_more"],
        is_filtered=any(wanted.values()),
        statuses=STATUSES,
        periods=_SINCE,
    )


@views.get("/runs/<run_id>")
def show_run(run_id: str) -> str:
    run = g.settings.open(run_id.partition(".")[0])

    def link(step: str) -> str:
        return url_for(".show_run", run_id=run.id, step=step)

    log = current_app.config["LOGS"].read(g.settings, run)
    visits = log.visits[:]  # another request may add to them
    root, page = run.whole, _page(_VISITS_AT_ONCE)
    number = request.args.get("visit", -1, int)
    chosen = visits[number] if 0 <= number < len(visits) else None
    if step := request.args.get("step"):
        place = root.workflow.name, step
        chosen = next((each for each in reversed(visits) if each.place == place), None)
    program = root.program(run.pin) | {root.workflow.name: root.workflow}
    return render_template(
        "run.html",
        run=run.to_json(),
        top=root.pinned(run.pin),
        stack=[name for name, _ in root.call["stack"]],
        is_open=root.is_open,
        found=g.settings.backend.summary(run.id),
        cost=log.cost_usd,
        diagram=diagram(*route_of(run, log), link),
        program=program,
        stops=_stops_of(run),
        visits=visits[-page.start - 1 : -page.stop - 1 : -1],
        has_more=len(visits) > page.stop,
        chosen=chosen,
        unvisited=None if chosen else root.workflow.steps.get(step or ""),
        prompt=chosen and _prompt_at(root, chosen),
        attempts=_attempts_at(root, chosen) if chosen else [],
        events=chosen and [public(each, root.heap) for each in chosen.events[-100:]],
        values=list(_values_of(root, log)),
    )


def _attempts_at(root: Context, visit: Visit) -> list[Attempt]:
    entry = visit.event
    attempts = attempts_of(root.run_dir, f"{entry['workflow']}:{entry['step']}")
    place = entry.get("branch", ""), entry["clock"]
    return [each for each in attempts if (each.branch, each.clock) == place]


def _prompt_at(root: Context, visit: Visit) -> str:
    """Render a step's text with the values that the run had when it came there."""
    if "frame" not in visit.event:
        return ""
    (call, values), step = visit.event["frame"], visit.event["step"]
    then = seen_from(
        root, Frame(call=call, step=step, values=values, counts={}, loop=None)
    )
    try:
        return render(then, then.step.text, reword=partial(by_name, then), quote=quoted)
    except (Refused, KeyError):  # as for a value that the step was never given
        return ""


def _stops_of(run: BackendRun) -> list[dict[str, Any]]:
    return [describe_stop(g.settings, run, each) for each in stopped_places(run)[:PAGE]]


def _values_of(place: Context, log: RunLog) -> Iterator[dict[str, Any]]:
    for name, binding in place.bindings.items():
        yield {
            "name": name,
            "text": shown(place, name, _LONGEST_VALUE, has_shell=False),
            "size": length(binding["value"]),
            "is_cut": length(binding["value"]) > _LONGEST_VALUE,
            "origin": origin_of(place, name, log.giver),
        }


@views.get("/runs/<run_id>/why")
def show_why(run_id: str) -> str:
    document = provenance.why(g.settings, run_id, request.args["name"])
    return render_template("why.html", run_id=run_id, **document)


@views.get("/runs/<run_id>/value")
def show_value(run_id: str) -> Response:
    """Send a value as it is stored, since `get` would run a command to fetch a `ref`."""
    run = operations.open_for_value(g.settings, run_id)
    place, name = run.context if run.branch else run.whole, request.args["name"]
    if name not in place.bindings:
        abort(404, f"This run has no value `{name}`.")
    return Response(value_as_text(place.read([name])[name]), mimetype="text/plain")


@views.post("/runs/<run_id>/<any(park, resume, abort):action>")
def move_run(run_id: str, action: str) -> Response:
    run = g.settings.open(run_id)
    if action == "park":
        run.park(reason=request.form.get("reason", ""))
    else:
        by = current_app.config["BY"] if action == "abort" else None
        background.move(g.settings, run.id, aborted_by=by, wait=1)
    return redirect(url_for(".show_run", run_id=run.id), 303)


@views.get("/stops/<ticket>")
def show_stop(ticket: str) -> str:
    run = operations.open_ticket(g.settings, ticket).run
    place = next((e for e in stopped_places(run) if e.ticket == ticket), None)
    if place is None:
        ends = ("resolved", "expired", "aborted", "parked", "migrated")
        log = g.settings.backend.newest_first(run)
        last = next(
            (each for each in log if each["event"] in ends or each.get("rewind")), None
        )
        return render_template(
            "gone.html",
            ticket=ticket,
            run=run.to_json(),
            last=last,
            stops=_stops_of(run),
        )
    stop, start = place.cursor.stop, start_of(g.settings, run)
    assert stop is not None
    seen = fingerprint(place, start)
    changes = code_changes(place, start)
    files = shown_files(place)
    _watch(*(Path(place.cwd, e.path) for e in (*files, *changes.files)))
    return render_template(
        "stop.html",
        stop=stop | describe_stop(g.settings, run, place),
        question=stops.question_of(place, whole=True),
        brief=brief_of(place, False, reword=partial(by_name, place), quote=quoted),
        deadline=place.wake_at,
        files=files,
        changed=changed_since_asked(place),
        changes=changes,
        values=list(
            _values_of(place, current_app.config["LOGS"].read(g.settings, run))
        ),
        holder=ticket if place.path else run.id,
        groups=stops.groups_of(place),
        seen=seen,
    )


@views.post("/stops/<ticket>")
def answer_stop(ticket: str) -> Response:
    opened = operations.open_ticket(g.settings, ticket)
    # Asked first, as a waiter is gone as soon as it has seen the answer.
    run, has_waiter = opened.run, g.settings.backend.has_waiter(ticket)
    start = start_of(g.settings, run)
    try:
        stops.record_answer(opened, request.form, current_app.config["BY"], start)
    except stops.FilesChanged:
        return redirect(url_for(".show_stop", ticket=run.ticket, changed=1), 303)
    if run.whole.is_open and not has_waiter:
        background.move(g.settings, run.id)
    return redirect(url_for(".show_run", run_id=run.id), 303)


@views.get("/workflows")
def list_workflows() -> str:
    listed = workflows.list_workflows(g.home, None)["workflows"]
    diagnostics, _ = workflows.diagnose(g.home, ())
    root = g.home.project.root
    folders = (root / each for each in g.home.project.workflow_dirs)
    _watch(*folders, *(root / each["file"] for each in listed))
    return render_template("workflows.html", workflows=listed, diagnostics=diagnostics)


@views.get("/workflows/<path:name>")
def show_workflow(name: str) -> str:
    listed = workflows.list_workflows(g.home, None)["workflows"]
    # Only a listed one, since a name may also be the path of any file.
    entry = next((each for each in listed if each["name"] == name), None)
    if entry is None:
        abort(404, f"There is no workflow `{name}`.")
    _watch(g.home.project.root / entry["file"])
    diagnostics, _ = workflows.diagnose(g.home, (name,))
    workflow, outline = None, dict[str, Any]()
    with suppress(Refused):  # the diagnostics say why
        workflow, outline = workflows.show_workflow(g.home, name)
    backend = g.home.backend
    recent = backend.find(workflow=name, limit=_RUNS_CHARTED)
    logs = {each.id: backend.open(each.id).history() for each in recent}
    figures = report.summarise(logs, report.workflow_finder(g.home))
    return render_template(
        "workflow.html",
        entry=entry,
        title=workflow.title if workflow else name,
        diagram=workflow and diagram(workflow),
        ceiling=outline and ceiling.in_words(outline["ceiling"]),
        diagnostics=diagnostics,
        figures=figures,
        charts=charts_of(name, figures),
    )
