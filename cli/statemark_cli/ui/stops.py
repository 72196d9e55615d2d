"""A stop as the page shows it, and the answer that its form gives."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup
from statemark import Refused, Type
from statemark.engine.blame import routes
from statemark.engine.context import Context
from statemark.engine.heap import length
from statemark.engine.render import render, text_of
from statemark.engine.view import stop_choices
from statemark.model.values import Typed
from statemark.project.paths import hash_path
from statemark_compiler.emit.labels import words_of

from ..output.runs import value_as_text
from ..output.stops import by_name, meanings_of_choices
from ..service import operations
from ..service.backend import HeldRun
from ..service.evidence import paths_of
from ..service.operations import Ticket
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


def short_values(place: Context, longest: int) -> dict[str, Any]:
    bindings = place.bindings.items()
    return place.read([n for n, each in bindings if length(each["value"]) <= longest])


def question_of(place: Context, whole: bool) -> Markup:
    """The step's own text is Markdown. Values, notes and what scripts printed are not."""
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
            choice = Choice(name, meaning, target.ends_badly)
        else:
            meaning = meanings_of_choices(place)[name]
            choice = Choice(name, meaning, name in ("fail", "abort"))
            if name == "correct" or (stop["reason"], name) == ("error", "retry"):
                fields = _changeable(place, stop.get("value"))
            if name in ("correct", "done") and not place.cursor.undoing:
                onward = _routes(place, name, fields)
        if groups and groups[-1][1:] == (fields, onward):
            groups[-1].choices.append(choice)
        else:
            groups.append(Group([choice], fields, onward))
    return groups


def _changeable(place: Context, at_fault: str | None) -> list[Field]:
    """Each value, the one at fault first. It is filled in if a form gives it back unharmed."""
    texts = {
        n: value_as_text(v) for n, v in short_values(place, _LONGEST_FIELD).items()
    }
    texts = {name: text for name, text in texts.items() if as_text(text) == text}
    names = sorted(place.bindings, key=lambda name: name != at_fault)
    return [
        Field(each, place.workflow.types[each], texts.get(each, "")) for each in names
    ]


def _routes(place: Context, choice: str, fields: list[Field]) -> list[str]:
    """The routes to choose from, for any of the fields that leaves a choice."""
    found: list[str] = []
    for names in [[each.name] for each in fields] if choice == "correct" else [[]]:
        with suppress(Refused):
            possible = routes(place, choice, names)
            found += possible if len(possible) > 1 else []
    return list(dict.fromkeys(found))


def hashes_of(run: HeldRun, place: Context) -> dict[str, str]:
    folder, store = Path(place.cwd), run.root / place.options.state_dir
    return {path: hash_path(folder / path, [store]) for path in paths_of(place)}


def digest_of(hashes: Mapping[str, str]) -> str:
    return hashlib.sha256(ascii(hashes).encode()).hexdigest()


def record_answer(ticket: Ticket, form: Mapping[str, str], by: str) -> None:
    """Save the form's answer, and leave the run's next steps to another process."""
    operations.require_person(ticket, by)
    run, choice = ticket.run, form.get("choice", "")
    place, stop = run.context, run.context.cursor.stop
    values, goto, has_changed = dict[str, Typed](), None, False
    for number, group in enumerate(groups_of(place) if stop else ()):
        for chosen in (each for each in group.choices if each.name == choice):
            for name, _, present in group.fields:
                text = form.get(f"{number}.{name}", present).replace("\r\n", "\n")
                values |= {name: Typed(text)} if text != present else {}
            goto = form.get(f"goto.{number}") or None
            hashes = hashes_of(run, place)
            # The engine sees to a change since it asked, and puts the question again.
            has_changed = bool(stop and stop.get("files", hashes) != hashes)
            is_unseen = form.get("seen") != digest_of(hashes)
            if is_unseen and not (has_changed or chosen.gives_up):
                raise FilesChanged
    note = form.get("note", "").replace("\r\n", "\n").strip()
    try:
        operations.resolve_stop(
            ticket, choice, values, by=by, note=note, goto=goto, record_only=True
        )
    except Refused as refusal:
        if has_changed and refusal.code == "stale-ticket" and run.stop:
            raise FilesChanged from None
        raise
