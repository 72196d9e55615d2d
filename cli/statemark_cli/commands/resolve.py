"""`statemark resolve`."""

from collections.abc import Mapping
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

from ..arguments import VALUES_HELP, parse_values
from ..output.stops import briefing
from ..output.terminal import tell
from ..service import operations
from ..service.operations import is_past, open_ticket, step_id
from ..service.settings import Settings
from .common import command, person, show_run


@command("resolve", epilog=VALUES_HELP)
@click.argument("ticket")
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
    ticket: str,
    choice: str | None,
    values: tuple[str, ...],
    note: str,
    goto: str | None,
    record_only: bool,
) -> int:
    """Answer a run that has stopped for a person.

    This needs a terminal. With no CHOICE it shows what happened and the values, and asks.
    """
    opened = open_ticket(settings, ticket)
    run, by = opened.run, operations.require_person(opened, person())
    given: dict[str, Any] = parse_values(values, settings.folder, opened.enum_words)
    # Past its deadline there is nothing to ask, as any answer is refused.
    if (
        choice is None
        and run.stop is not None
        and not is_past(run, run.context.wake_at)
    ):
        tell(printable(briefing(run, run.context)))
        choice, given, goto = _ask(run.context, goto, settings.folder)
        note = note or click.prompt(
            "Note (optional)", default="", show_default=False, err=True
        )
    operations.resolve_stop(
        opened,
        choice or "",
        given,
        by=by,
        note=note,
        goto=goto,
        record_only=record_only,
    )
    if record_only:
        tell("The answer is saved.")
    code = show_run(settings, run.to_json())
    return 0 if record_only and run.status in ("interrupted", "running") else code


class _Choice(click.Choice):  # type: ignore[type-arg]
    """A choice of step ids that accepts either spelling of each."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return super().convert(step_id(value, self.choices), param, ctx)


def _choose(question: str, choices: list[str], default: str | None = None) -> str:
    if len(choices) == 1:
        return choices[0]
    return str(click.prompt(question, type=_Choice(choices), default=default, err=True))


def _ask(
    context: Context, goto: str | None, folder: str
) -> tuple[str, dict[str, Any], str | None]:
    """Prompt for the choice, its values, and where to go on."""
    stop, offered = context.cursor.stop, stop_choices(context)
    assert stop is not None
    choice = str(click.prompt("Your choice", type=_Choice(list(offered)), err=True))
    wanted: Mapping[str, Type] = offered[choice]
    types = context.workflow.types
    if stop["reason"] != "question" and choice == "correct" and context.bindings:
        name = _choose(
            "Which value is wrong", list(context.bindings), stop.get("value")
        )
        wanted = {name: types[name]}
        goto = goto or _choose("Go on to", routes(context, choice, [name]))
    elif (
        stop["reason"] != "question" and choice == "done" and not context.cursor.undoing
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
        name: _ask_value(name, declared, folder) for name, declared in wanted.items()
    }
    given = {name: value for name, value in answers.items() if value is not None}
    return choice, given, goto


def _ask_value(name: str, declared: Type, folder: str) -> Typed | None:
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
            value = (
                parse_values([f"{name}={text}"], folder, [text])[name] if text else None
            )
            conform(declared, value if text else declared.default, name)
        except Refused as refusal:
            tell(refusal.message)
        else:
            return value
