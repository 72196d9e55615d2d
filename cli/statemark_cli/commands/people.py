"""The commands for a person: `inbox`, `resolve` and `ui`."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import click
from statemark import Refused, Type
from statemark.engine.blame import routes
from statemark.engine.context import Context
from statemark.engine.render import printable
from statemark.engine.view import stop_choices
from statemark.errors import listing
from statemark.model.types import describe
from statemark.model.values import Typed, conform

from ..arguments import VALUES_HELP
from ..output.stops import briefing, framed_file, print_inbox
from ..output.terminal import print_json, tell
from ..service import operations
from ..service.backend import BackendRun
from ..service.log import RunLog
from ..service.lookup import parse_inputs, parse_values
from ..service.operations import Decision, is_past, open_ticket, require_name, step_id
from ..service.settings import Settings, refusal_json
from ..service.stops import (
    RunStart,
    approves_unseen,
    checkout_at,
    code_changes,
    fingerprint,
    inbox,
    shown_files,
    start_of,
)
from .common import command, person, show_each, show_run

_NOTHING_WAITS = "Nothing waits for a person."


@command("inbox")
def list_stops(settings: Settings) -> None:
    """List what waits for a person, oldest first."""
    document = inbox(settings)
    if settings.as_json:
        print_json(document)
    elif document["stops"]:
        print_inbox(document["stops"], str(settings.project.root))
        tell("`statemark resolve` goes through them.")
    else:
        print(_NOTHING_WAITS)


@command("resolve", epilog=VALUES_HELP)
@click.argument("ticket", required=False)
@click.argument("choice", required=False)
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--note",
    default="",
    metavar="TEXT",
    help="Logged, and shown on top of the next step.",
)
@click.option(
    "--goto",
    metavar="STEP",
    help="Where `correct` or `done` goes on, if the step has several choices.",
)
@click.option(
    "--record-only",
    is_flag=True,
    help="Save the answer, and leave going on to `resume`.",
)
def resolve(
    settings: Settings,
    ticket: str | None,
    choice: str | None,
    values: tuple[str, ...],
    note: str,
    goto: str | None,
    record_only: bool,
) -> int:
    """Answer a run that has stopped for a person.

    This needs a terminal. With no CHOICE it shows what happened, the values, the files and
    the run's changes, and asks. With no TICKET it goes through the inbox.
    """
    if ticket is None:
        if goto or note:
            raise click.UsageError("--goto and --note need a TICKET.")
        return _go_through_inbox(settings, record_only)
    opened = open_ticket(settings, ticket)
    run, by = opened.run, operations.require_person(opened, person())
    given = parse_values(settings, values, opened.enum_words)
    decision = Decision(choice or "", given, goto, note)
    if choice is None and _takes_an_answer(run):
        decision = _ask_answer(settings, run, goto, note)
    operations.resolve_stop(opened, decision, by, record_only=record_only)
    if record_only:
        tell("The answer is saved.")
    code = show_run(settings, run.to_json())
    return 0 if record_only and run.status in ("interrupted", "running") else code


def _go_through_inbox(settings: Settings, record_only: bool) -> int:
    by = require_name(person())
    return show_each(
        settings,
        _answer_each(settings, by, record_only),
        if_none="Nothing was answered.",
    )


def _answer_each(
    settings: Settings, by: str, record_only: bool
) -> Iterator[dict[str, Any]]:
    """Ask about each stop once, also about those that come up meanwhile."""
    seen = set()
    while left := [
        each
        for each in inbox(settings)["stops"]
        if (each["root"], each["ticket"]) not in seen
    ]:
        stop = left[0]
        seen.add((stop["root"], stop["ticket"]))
        tell(f"\n━━ {stop['ticket']} in {stop['root']} ({len(left)} waiting)\n")
        with checkout_at(settings, stop["root"]) as checkout:
            try:
                opened = open_ticket(checkout, stop["ticket"])
                operations.require_person(opened, by)
                run = opened.run
                if not _takes_an_answer(run):
                    tell(
                        f"Its deadline has passed. Go on with `statemark resume {run.id}`."
                    )
                    continue
                decision = _ask_answer(checkout, run, may_skip=True)
                if decision.choice:
                    operations.resolve_stop(
                        opened, decision, by, record_only=record_only
                    )
                    yield run.to_json()
            except Refused as refusal:
                yield {"run": stop["run"]} | refusal_json(refusal, None)
    if not seen:
        tell(_NOTHING_WAITS)


def _takes_an_answer(run: BackendRun) -> bool:
    """Whether the run has a stop whose deadline has not passed."""
    return run.stop is not None and not is_past(run, run.context.wake_at)


def _ask_answer(
    settings: Settings,
    run: BackendRun,
    goto: str | None = None,
    note: str = "",
    may_skip: bool = False,
) -> Decision:
    """Show the stop and prompt for a choice, values, route and note, again if files change meanwhile."""
    place, start = run.context, start_of(settings, run)
    while True:
        seen = fingerprint(place, start)
        _show(run, start)
        if not (choice := _ask_choice(place, may_skip)):
            return Decision("", {}, None, "")
        given, route = _ask_values(settings, place, choice, goto)
        answer = Decision(choice, given, route, note or _ask_note())
        if not approves_unseen(place, start, seen, choice):
            return answer
        tell(
            "Your answer was not taken, because a file changed while you looked at it."
        )
        click.prompt(
            "Press Enter to look again", default="", show_default=False, err=True
        )


def _show(run: BackendRun, start: RunStart) -> None:
    """Print the diff, the files and, just above the prompt, the question."""
    changes = code_changes(run.context, start)
    if changes.files:
        tell("The run's changes to the code:")
        tell("\n".join(framed_file(*each) for each in changes.files) + "\n")
    if changes.remark:
        tell(changes.remark + "\n")
    if files := shown_files(run.context):
        tell("The files that this is about:")
        tell("\n".join(framed_file(*each) for each in files) + "\n")
    tell(printable(briefing(run, run.context, RunLog(run.history()).giver)))


class _Choice(click.Choice):  # type: ignore[type-arg]
    """A choice of step ids that accepts either spelling of each."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return super().convert(step_id(value, self.choices), param, ctx)


def _choose(question: str, choices: list[str], default: str | None = None) -> str:
    if len(choices) == 1:
        return choices[0]
    return str(click.prompt(question, type=_Choice(choices), default=default, err=True))


def _ask_choice(context: Context, may_skip: bool = False) -> str:
    choices = list(stop_choices(context))
    if not may_skip:
        return str(click.prompt("Your choice", type=_Choice(choices), err=True))
    question = f"Your choice ({', '.join(choices)}, or Enter to skip)"
    how: dict[str, Any] = {"show_default": False, "show_choices": False, "err": True}
    return str(click.prompt(question, default="", type=_Choice(["", *choices]), **how))


def _ask_note() -> str:
    return str(
        click.prompt("Note (optional)", default="", show_default=False, err=True)
    )


def _ask_values(
    settings: Settings, context: Context, choice: str, goto: str | None
) -> tuple[dict[str, Any], str | None]:
    """Prompt for a choice's values, and for where to go on."""
    stop, offered = context.cursor.stop, stop_choices(context)
    assert stop is not None
    wanted: Mapping[str, Type] = offered[choice]
    types = context.workflow.types
    if stop["reason"] != "question" and choice == "correct" and context.bindings:
        name = _choose(
            "Which value is wrong", list(context.bindings), stop.get("value")
        )
        wanted = {name: types[name]}
        goto = goto or _choose("Go on to", routes(context, choice, [name]))
    elif (
        stop["reason"] not in ("question", "conflict")
        and choice == "done"
        and not context.cursor.undoing
    ):
        goto = goto or _choose("Go on to", routes(context, choice, []))
        if context.step.waits_for:
            wanted = context.step.choices.get(goto, wanted)
    elif (stop["reason"], choice) == ("error", "retry") and context.bindings:
        question = (
            f"Change a value first? ({listing(context.bindings)}, or Enter for none)"
        )
        name = click.prompt(
            question,
            type=click.Choice(["", *context.bindings]),
            default="",
            show_default=False,
            show_choices=False,
            err=True,
        )
        wanted = {name: types[name]} if name else {}
    answers = {
        name: _ask_value(settings, name, declared) for name, declared in wanted.items()
    }
    given = {name: value for name, value in answers.items() if value is not None}
    return given, goto


def _ask_value(settings: Settings, name: str, declared: Type) -> Typed | None:
    if declared.help:
        tell(printable(declared.help))
    while True:
        question = f"{name} ({describe(declared)}{'' if declared.required else '; Enter for its default'})"
        text = click.prompt(
            question,
            default=None if declared.required else "",
            show_default=False,
            err=True,
        )
        try:
            value = parse_inputs(settings, [f"{name}={text}"])[name] if text else None
            conform(declared, value if text else declared.default, name)
        except Refused as refusal:
            tell(refusal.message)
        else:
            return value


@command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen on this port; by default 7317, or any that is free.",
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
def ui(settings: Settings, port: int | None, no_open: bool) -> None:
    """Serve a page that shows the runs and takes a person's answers.

    This needs a terminal. The page listens on 127.0.0.1 alone, until Ctrl-C.
    """
    if not (find_spec("flask") and find_spec("waitress")):
        hint = "Install statemark with its extra, as in `pip install '/path/to/statemark[ui]'`."
        raise Refused(
            "missing-extra", f"The page's libraries are not installed. {hint}"
        )
    by = require_name(person(), "ui")
    from ..ui.app import serve

    serve(settings, port, by, should_open=not no_open)
