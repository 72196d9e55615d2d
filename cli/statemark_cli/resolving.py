"""A person's answer to a stopped run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
from statemark import Fetch, Goto, Refused, Type
from statemark.control import resolve
from statemark.engine import blame
from statemark.engine.context import Context
from statemark.engine.render import get_command, printable, shown
from statemark.engine.view import stop_choices, text_of
from statemark.errors import listing
from statemark.model.values import Typed, conform, describe
from statemark.run import AnyRun

from .arguments import VALUES_HELP, parse_values
from .common import Settings, command, person, step_id, tell
from .display import heading, show_run
from .running import enum_words

_MEANINGS = {
    "correct": "give the right value, and go on from the step that set it",
    "override": "waive this one check; the others still run",
    "done": "it took effect: go on as if it had succeeded",
    "fail": "fail this workflow; its caller goes on as for any failure",
    "abort": "end the whole run",
}
_RETRY_MEANINGS = {
    "outcome-unknown": "it did not take effect: run it again",
    "limit": "grant the allowance afresh",
    "error": "evaluate again, with any values that you change",
}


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
def resolve_stop(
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
    run, number = settings.open_ticket(ticket)
    context, by = run.driver.context, person()
    context.require_ticket(number)
    if by is None:
        raise Refused(
            "needs-person",
            "`resolve` is for a person at a terminal. If you are an agent, fetch one.",
        )
    given: dict[str, Any] = parse_values(values, enum_words(run))
    if choice is None and run.stop is not None:
        tell(printable(_briefing(run)))
        choice, given, goto = _ask(context, goto)
        note = note or click.prompt(
            "Note (optional)", default="", show_default=False, err=True
        )
    if run.stop is not None:
        choice = step_id(choice or "", run.choices)
    if goto:  # the step that set a value may be in a caller
        workflows = map(context.workflow_of, context.frames())
        goto = step_id(goto, {name for each in workflows for name in each.steps})
    run.driver.act(
        resolve.resolve,
        number,
        resolve.Resolution(choice or "", given, by, note, goto, record_only),
    )
    if record_only:
        tell("The answer is saved.")
    code = show_run(settings, run)
    return 0 if record_only and run.status in ("interrupted", "running") else code


def _briefing(run: AnyRun) -> str:
    context, stop = run.driver.context, run.stop or {}
    title = {
        "question": "",
        "rejected": "The gate said no:",
        "retries-used": "The gate's retries are used up:",
    }
    parts = [
        heading(run.to_json()),
        title.get(stop["reason"], f"Stopped ({stop['reason']}):"),
    ]
    parts.append(
        text_of(
            context, first_showing=True, whole=True, reword=partial(_by_name, context)
        )
    )
    values = []
    for name in context.bindings:
        text = shown(context, name, None).rstrip("\n")
        text = "\n      ".join(["", *text.split("\n")]) if "\n" in text else f" {text}"
        values.append(
            f"{'→' if name == stop['value'] else ' '} {name} ({_origin(context, name)}):{text}"
        )
    parts.append("\n".join(["Values:", *values]) if values else "")
    if stop["reason"] != "question":  # a question's text gives its own choices
        meanings = _MEANINGS | {"retry": _retry_meaning(context)}
        lines = [f"  {each:9} {meanings[each]}" for each in run.choices]
        parts.append("\n".join(["Choices:", *lines]))
    return "\n\n".join(filter(None, parts)) + "\n"


def _retry_meaning(context: Context) -> str:
    stop = context.cursor.stop
    assert stop is not None
    if "suspects" not in stop:
        return _RETRY_MEANINGS.get(stop["reason"], "run the step all the same")
    origin = blame.latest(context, stop["suspects"])
    if origin is None or blame.is_gone(context, origin):
        return "run this gate again"
    return f"do `{origin.binding['step']}` again, with your note on top"


def _by_name(context: Context, hole: Goto | Fetch) -> str:
    return (
        hole.target
        if isinstance(hole, Goto)
        else get_command(context, hole.name, hole.field)
    )


def _origin(context: Context, name: str) -> str:
    origin = blame.trace(context, name)
    binding = origin.binding
    if "step" not in binding:
        return "an input"
    steps = context.cursor.clock - binding["clock"]
    when = {0: "just now", 1: "1 step ago"}.get(steps, f"{steps} steps ago")
    where = "" if origin.workflow == context.workflow.name else f"{origin.workflow} › "
    return f"set by {where}{binding['step']}, {when}"


class _Choice(click.Choice):  # type: ignore[type-arg]
    """Takes either spelling of an id."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return super().convert(step_id(value, self.choices), param, ctx)


def _choose(question: str, choices: list[str], default: str | None = None) -> str:
    if len(choices) == 1:
        return choices[0]
    return str(click.prompt(question, type=_Choice(choices), default=default, err=True))


def _ask(context: Context, goto: str | None) -> tuple[str, dict[str, Any], str | None]:
    """The choice, its values, and where to go on."""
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
        goto = goto or _choose("Go on to", resolve.routes(context, choice, [name]))
    elif stop["reason"] != "question" and choice == "done":
        goto = goto or _choose("Go on to", resolve.routes(context, choice, []))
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
    answers = {name: _ask_value(name, declared) for name, declared in wanted.items()}
    given = {name: value for name, value in answers.items() if value is not None}
    return choice, given, goto


def _ask_value(name: str, declared: Type) -> Typed | None:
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
            value = parse_values([f"{name}={text}"], [text])[name] if text else None
            conform(declared, value if text else declared.default, name)
        except Refused as refusal:
            tell(refusal.message)
        else:
            return value
