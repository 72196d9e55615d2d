"""A step's text for a reader with no shell: a model or a web page."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..model.describing import field_of
from ..model.text import Fetch, Goto
from .context import Context
from .queries import FetchRecord
from .render import printable, render, text_of


def fetches(context: Context, pieces: Iterable[object]) -> Iterator[FetchRecord]:
    """For the records that go in the place of these pieces' commands."""
    names = dict.fromkeys(each.name for each in pieces if isinstance(each, Fetch))
    for name, value in context.read(list(names)).items():
        yield FetchRecord(name, context.workflow.types[name].fetch, value)


def in_words(records: Mapping[str, Any], hole: Goto | Fetch) -> str:
    if isinstance(hole, Goto):
        return f'answer "{hole.target}"'
    if hole.name not in records:
        return ""
    record = records[hole.name]
    if hole.field is not None:
        record = field_of(hole.name, record, hole.field)
    return printable(
        record if isinstance(record, str) else json.dumps(record, ensure_ascii=False)
    ).strip()


def prompt_of(
    context: Context, first_showing: bool, fetch: Callable[[FetchRecord], Any]
) -> str:
    """What `text_of` gives, reworded. Only a record that it shows is fetched."""
    records: dict[str, Any] = {}

    def reword(hole: Goto | Fetch) -> str:
        if isinstance(hole, Goto) and context.step.waits_for == "person":
            return hole.target  # a person picks it from `choices`, and types no answer
        for query in fetches(context, [hole]):
            if query.name not in records:
                records[query.name] = fetch(query)
        return in_words(records, hole)

    cursor, step = context.cursor, context.step
    text = text_of(context, first_showing, reword=reword)
    # A failing finish stored its text with commands. A person who failed the run there
    # did so because the text could not be made.
    if (
        cursor.status == "failed"
        and step.ends_badly
        and not text.startswith("Failed by ")
    ):
        parts = [cursor.feedback, render(context, step.text, reword=reword)]
        return "\n\n".join(filter(None, parts))
    return text
