"""A stop as the page shows it, and the answer that its form gives."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from markupsafe import Markup
from statemark import Refused, Type
from statemark.engine.blame import routes
from statemark.engine.context import Context
from statemark.engine.heap import length
from statemark.engine.render import render, text_of
from statemark.engine.view import stop_choices
from statemark.errors import listing
from statemark.model.values import Typed
from statemark_compiler.emit.labels import words_of

from ..output.runs import value_as_text
from ..output.stops import by_name, meanings_of_choices
from ..service import operations
from ..service.operations import Decision, Ticket
from ..service.stops import RunStart, approves_unseen, changed_since_asked, gives_up
from .text import as_text, markdown, quoted

_LONGEST_FIELD = 20_000


class Field(NamedTuple):
    name: str
    declared: Type
    present: str = ""  # of a value that may be changed


class Choice(NamedTuple):
    name: str
    meaning: str
    gives_up: bool


class Group(NamedTuple):
    """Choices that take the same fields. `routes` are the steps that they can go on to."""

    choices: list[Choice]
    fields: list[Field]
    routes: list[str]


class FilesChanged(Exception):
    """The files are not those that were shown, so the answer was not taken."""


def _short_values(place: Context, longest: int) -> dict[str, Any]:
    bindings = place.bindings.items()
    return place.read([n for n, each in bindings if length(each["value"]) <= longest])


def question_of(place: Context, whole: bool) -> Markup:
    """Render a stop's text. Only the step's own is Markdown, and not values, notes or scripts' output."""
    how: dict[str, Any] = {"whole": whole, "reword": partial(by_name, place)}
    text, own = text_of(place, True, quote=quoted, **how), ""
    if not place.cursor.stop or place.cursor.stop["reason"] == "question":
        own = render(place, place.step.text, quote=quoted, **how).strip()
    before, own, after = text.rpartition(own) if own else (text, "", "")
    return markdown("\n\n".join([quoted(before.strip()), own, quoted(after.strip())]))


def groups_of(place: Context) -> list[Group]:
    stop, groups = place.cursor.stop, list[Group]()
    assert stop is not None
    for name, outputs in stop_choices(place).items():
        fields, onward = [Field(*each) for each in outputs.items()], []
        if stop["reason"] == "question":
            target = place.workflow.steps[place.step.choice_names[name]]
            words = words_of(place.step).get(target.id, [])
            is_telling = len(words) == 1 and words[0].lower() != name.replace("_", " ")
            meaning = words[0] if is_telling else f"on to {target.title or target.id}"
        else:
            meaning = meanings_of_choices(place)[name]
            if name == "correct" or (stop["reason"], name) == ("error", "retry"):
                fields = _changeable(place, stop.get("value"))
            if name in ("correct", "done") and not place.cursor.undoing:
                onward = _routes(place, name, fields)
        choice = Choice(name, meaning, gives_up(place, name))
        if groups and groups[-1][1:] == (fields, onward):
            groups[-1].choices.append(choice)
        else:
            groups.append(Group([choice], fields, onward))
    return groups


def _changeable(place: Context, at_fault: str | None) -> list[Field]:
    """Make a field for each value, the one at fault first. It is filled in if a form can return it unchanged."""
    texts = {
        n: value_as_text(v) for n, v in _short_values(place, _LONGEST_FIELD).items()
    }
    texts = {name: text for name, text in texts.items() if as_text(text) == text}
    names = sorted(place.bindings, key=lambda name: name != at_fault)
    return [
        Field(each, place.workflow.types[each], texts.get(each, "")) for each in names
    ]


def _routes(place: Context, choice: str, fields: list[Field]) -> list[str]:
    """List the steps that a person may go on to, where a field leaves more than one."""
    found: list[str] = []
    for names in [[each.name] for each in fields] if choice == "correct" else [[]]:
        with suppress(Refused):
            possible = routes(place, choice, names)
            found += possible if len(possible) > 1 else []
    return list(dict.fromkeys(found))


def _typed_in(form: Mapping[str, str], number: int, group: Group) -> dict[str, Typed]:
    """Return the values of a group's fields that the person has filled in or changed."""
    typed = {}
    for name, _, present in group.fields:
        text = form.get(f"{number}.{name}", present).replace("\r\n", "\n")
        if text != present:
            typed[name] = Typed(text)
    return typed


def record_answer(
    ticket: Ticket, form: Mapping[str, str], by: str, start: RunStart
) -> None:
    """Save the form's answer, and leave the run's next steps to another process."""
    operations.require_person(ticket, by)
    run, choice = ticket.run, form.get("choice", "")
    place, stop = run.context, run.context.cursor.stop
    is_question = stop and stop["reason"] == "question"
    values, goto, has_changed = dict[str, Typed](), None, False
    for number, group in enumerate(groups_of(place) if stop else ()):
        typed = _typed_in(form, number, group)
        if any(each.name == choice for each in group.choices):
            values, goto = typed, form.get(f"goto.{number}") or None
            has_changed = bool(changed_since_asked(place))
            if approves_unseen(place, start, form.get("seen", ""), choice):
                raise FilesChanged
        elif typed and not is_question and not gives_up(place, choice):
            raise Refused(
                "bad-value",
                f"`{choice}` would ignore what you have typed for {listing(typed)}."
                f" Choose `{group.choices[0].name}` to use that, or change it back.",
            )
    note = form.get("note", "").replace("\r\n", "\n").strip()
    decision = Decision(choice, values, goto, note)
    try:
        operations.resolve_stop(ticket, decision, by, record_only=True)
    except Refused as refusal:
        if has_changed and refusal.code == "stale-ticket" and run.stop:
            raise FilesChanged from None
        raise
