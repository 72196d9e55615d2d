"""The operations on runs: start, answer, resolve, wait, move many at once, and inspect."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from statemark import Refused
from statemark.engine.commands import Answer, StartUnder
from statemark.engine.resolve import Resolve
from statemark.engine.scheduler import is_within, next_wake

from .backend import BackendRun, host_for
from .lookup import reference_for
from .ownership import claim, claiming
from .settings import Settings, as_refusal, refusal_json, ticket_number


class Ticket(NamedTuple):
    run: BackendRun
    number: int

    @property
    def enum_words(self) -> list[str]:
        """The words that the step's enums allow."""
        outputs = self.run.context.step.outputs.values()
        return [word for declared in outputs for word in declared.values]


def open_ticket(settings: Settings, ticket: str) -> Ticket:
    run, number = settings.open(ticket), ticket_number(ticket)
    if number is None:
        raise Refused(
            "stale-ticket",
            f"`{ticket}` is not a ticket. A ticket looks like {run.id}.1.",
        )
    return Ticket(run, number)


def the_open_run(settings: Settings) -> BackendRun | None:
    runs = settings.backend.open_runs()
    if len(runs) > 1:
        names = ", ".join(runs[:20])
        message = f"Several runs are open ({names}). Name one, as in `statemark resume {runs[-1]}`."
        raise Refused("several-runs", message)
    return settings.open(runs[0]) if runs else None


def step_id(word: str, ids: Collection[str]) -> str:
    """Return the id that a typed word spells. Only an inexact one needs the compiler."""
    if word in ids:
        return word
    from statemark_compiler.spelling import meant

    return meant(word, ids)


# Starting and moving a run


def start(
    settings: Settings,
    name: str,
    inputs: dict[str, Any],
    under: str | None = None,
    steps: str | None = None,
    key: str | None = None,
    worktree: bool = False,
) -> BackendRun:
    name = reference_for(settings, name, steps)
    if under is not None:
        if key is not None or worktree:
            what = "A worktree" if worktree else "A key"
            raise Refused("usage", f"{what} is for a run, and `under` starts none.")
        run, number = open_ticket(settings, under)
        with claiming(settings, run):
            run.submit(StartUnder(number, name, inputs))
        return run
    run = settings.run = settings.backend.create(name, inputs, key, worktree)
    claim(settings, run)
    settings.backend.launch(run)
    return run


def answer(
    settings: Settings,
    ticket: Ticket,
    choice: str,
    values: Mapping[str, Any],
    note: str = "",
) -> BackendRun:
    run = ticket.run
    step = run.context.step
    choice = choice.rpartition(":")[2]  # Donna writes @/file:step
    choice = step_id(choice, [*step.choice_names, *step.choices, *step.targets()])
    with claiming(settings, run):
        run.submit(Answer(ticket.number, choice, values, note))
    return run


def resume(settings: Settings, run_id: str, wait: bool = False) -> BackendRun:
    """Resume a run. With `wait`, also wait for a sleep or a person's answer."""
    run = settings.open(run_id)
    with claiming(settings, run):
        run.resume()
    if wait:
        with settings.backend.as_waiter(run_id if run.branch else run.id):
            wait_until_ready(run)
    return run


def run_with_key(settings: Settings, workflow: str, key: str) -> str:
    for found in runs(settings, 1, workflow=workflow, key=key)["runs"]:
        return str(found["run"])
    raise Refused("unknown-run", f"No run of `{workflow}` has the key `{key}`.")


def rewind(settings: Settings, run_id: str, step: str, by: str | None) -> BackendRun:
    settings.backend.require("rewind")
    run = settings.open(run_id)
    visited = {
        name
        for event in run.history()
        if event["event"] == "visit"
        for name in (event["step"], f"{event['workflow']}:{event['step']}")
    }
    return run.rewind(step_id(step, visited), by=by)


# A person's answer


class Decision(NamedTuple):
    choice: str
    values: dict[str, Any]
    goto: str | None
    note: str


def require_person(ticket: Ticket, by: str | None) -> str:
    """Return the person's name. Refuse if the ticket is stale or no person is there."""
    ticket.run.context.require_ticket(ticket.number)
    return require_name(by)


def require_name(by: str | None, command: str = "resolve") -> str:
    if by is None:
        raise Refused(
            "needs-person",
            f"`{command}` is for a person, so its input must be their terminal. If you are an agent, ask the user to run it.",
        )
    return by


def resolve_stop(
    ticket: Ticket, decision: Decision, by: str, *, record_only: bool
) -> None:
    run, context = ticket.run, ticket.run.context
    choice, values, goto, note = decision
    if run.stop is not None:
        choice = step_id(choice, [*run.choices, *context.step.choices])
    if goto:  # the step that set a value may be in a caller
        workflows = map(context.workflow_of, context.frames())
        goto = step_id(goto, {name for each in workflows for name in each.steps})
    run.submit(Resolve(ticket.number, choice, values, by, note, goto, record_only))


# Waiting

_POLL_SECONDS = 0.2


def is_past(run: BackendRun, moment: float | None) -> bool:
    return moment is not None and moment <= run.now()


def wait_until_ready(run: BackendRun) -> None:
    """Wait through any sleeps and one answer of a person, until the caller has work."""
    is_answered = False
    while "waiting" not in (statuses := _statuses(run)):
        if "sleeping" in statuses:
            run.sleep()
        elif statuses & {"running", "interrupted"}:  # in a fork, `resume` may not wait
            time.sleep(_POLL_SECONDS)
        elif "needs_person" in statuses and not is_answered:
            is_answered = _wait_for_person(run)
        else:
            return
        if run.refresh().status != "parked":
            run.resume()


def _wait_for_person(run: BackendRun) -> bool:
    """Wait for a person's answer. Return False if a deadline comes first."""
    while _statuses(run.refresh()) == {"needs_person"}:
        if is_past(run, next_wake(run.whole)):
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _statuses(run: BackendRun) -> set[str]:
    """Return the statuses in the run, or in the caller's branch, less those of function steps."""
    if not run.whole.is_forked or run.status == "parked":
        return {run.status} if run.branch is None else set()
    document = run.to_json()
    if "own" in document and document["own"]["is_over"]:
        return set()
    return {
        each["status"]
        for each in (*document["open"], *document["fork"]["at_work"])
        if not each.get("function")
        and (run.branch is None or is_within(each["path"], run.branch))
    }


# Many runs at once. Each comes as its JSON, or with its refusal.

Outcomes = Iterator[dict[str, Any]]


def resume_due(settings: Settings) -> Outcomes:
    """Resume each run that can move by itself. Its owner stays as it is."""
    return _on_each(
        settings, settings.backend.due(), lambda run: run.resume().to_json()
    )


def migrate_all(settings: Settings, by: str | None) -> Outcomes:
    """Migrate each outdated run. The others keep their tickets, which migrating would replace."""

    def move(run: BackendRun) -> dict[str, Any] | None:
        return run.migrate(by=by).to_json() if _is_outdated(settings, run) else None

    return _on_each(settings, settings.backend.open_runs(), move)


def try_migrating(
    settings: Settings, run_id: str | None, values: Mapping[str, object], by: str | None
) -> Outcomes:
    """Find out what migrating would do to one run, or to each open one."""

    def try_out(run: BackendRun) -> dict[str, Any]:
        if would_move := bool(run_id) or _is_outdated(settings, run):
            run.migrate(values, by=by, dry_run=True)
        return run.to_json() | {"would_move": would_move}

    return _on_each(
        settings, [run_id] if run_id else settings.backend.open_runs(), try_out
    )


def _is_outdated(settings: Settings, run: BackendRun) -> bool:
    """Whether a source has changed, or is gone, in which case migrating will say so."""
    is_gone = run.whole.is_open and not (run.root / run.pin["file"]).exists()
    return is_gone or settings.backend.has_source_changed(run)


def _on_each(
    settings: Settings,
    runs: Iterable[str],
    operation: Callable[[BackendRun], dict[str, Any] | None],
) -> Outcomes:
    for run_id in runs:
        try:
            if document := operation(settings.backend.open(run_id)):
                yield document
        except Exception as error:  # noqa: BLE001 - the others must still be served
            yield {"run": run_id} | refusal_json(as_refusal(error), None)


# Reading runs. Each gives its command's JSON document.


def status(settings: Settings, run_id: str) -> dict[str, Any]:
    run = settings.open(run_id)
    if run.has_stale_ticket:
        run.whole.require_ticket(ticket_number(run_id) or 0)
    has_changed = settings.backend.has_source_changed(run)
    return run.to_json() | {"source_changed": has_changed}


def _of_all_checkouts(
    settings: Settings, read: Callable[[Settings], list[dict[str, Any]]]
) -> list[dict[str, Any]]:
    """List the runs of all git worktrees. Those of another are marked `is_elsewhere`."""
    return settings.read_all_checkouts(
        lambda each: [
            run | {"is_elsewhere": each is not settings} for run in read(each)
        ]
    )


def open_runs(settings: Settings) -> dict[str, Any]:
    return {"runs": _of_all_checkouts(settings, _open_runs_in)}


def _open_runs_in(settings: Settings) -> list[dict[str, Any]]:
    documents = []
    for run_id in settings.backend.open_runs():
        try:
            found, run = settings.backend.summary(run_id), settings.open(run_id)
        except Refused as refusal:
            if refusal.code != "unknown-run":  # as when it has ended and been cleaned
                raise
            continue
        more = ("key", "started", "updated", "inputs")
        documents.append(run.to_json() | {name: getattr(found, name) for name in more})
    return documents


def runs(settings: Settings, limit: int, **wanted: Any) -> dict[str, Any]:
    if (wanted["workflow"] or "").lower().endswith(".md"):
        loader = host_for(settings.project, settings.folder).loader
        wanted["workflow"] = loader.link(wanted["workflow"])["name"]

    def find(checkout: Settings) -> list[dict[str, Any]]:
        found = checkout.backend.find(limit=limit + 1, **wanted)
        rows, root = (each._asdict() for each in found), str(checkout.project.root)
        return [{"run": row.pop("id")} | row | {"root": root} for row in rows]

    rows = _of_all_checkouts(settings, find)
    if any(row["is_elsewhere"] for row in rows):
        rows.sort(key=lambda row: -row["started"])
    return {"runs": rows[:limit], "has_more": len(rows) > limit}


def get(
    settings: Settings, run_id: str, name: str, field: str | None
) -> dict[str, Any]:
    run = open_for_value(settings, run_id)
    return {"run": run.id, "name": name, "value": run.get(name, field)}


def log(settings: Settings, run_id: str) -> dict[str, Any]:
    run = settings.open(run_id)
    return {"run": run.id, "events": run.log()}


def open_for_value(settings: Settings, run_id: str) -> BackendRun:
    """Open a run so that a refusal is about the value, and does not show the run's step."""
    run, settings.run = settings.open(run_id), None
    if "." in run_id and run.branch is None and run.whole.is_forked:
        # This refuses it, as another branch's value would be a wrong one.
        run.at(run_id)
    return run
