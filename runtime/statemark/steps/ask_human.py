"""A step that waits for a person."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from ..engine.briefs import seen_from
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.guards import changed_since, note_approved, note_glimpsed, paths_shown
from ..engine.live_text import for_a_reader, shown_pieces
from ..engine.lookups import HashPath
from ..engine.state import Binding, Stop
from ..engine.step import Runnable
from ..engine.values import ExpressionError, evaluate
from ..errors import Refused, listing
from ..model.text import Absolute, Text, Value, Var
from ..model.workflow import Edge

_REST_OF_PATH = re.compile(r"(/[\w./-]*[\w-])?")
_IN_PROJECT = re.compile(r"(?<!\w)@/(\.?\w[\w./-]*)(?<!\.)")  # as `path("…")` writes it


class AskHuman(Runnable):
    kind = "ask_human"
    waits_for = "person"
    shows_text = True
    is_guard = True

    def _edges(self) -> list[Edge]:
        shown = self.text.reads(only_shown=True)
        return [
            Edge(target, "choice", tuple(sets), is_checked=True, checks=(*shown, *sets))
            for target, sets in self.choices.items()
        ]

    def run(self, context: Context) -> Work[None]:
        shown = Text(tuple(shown_pieces(context, self.text)))
        whole = dict.fromkeys(shown.reads(only_shown=True))
        files = yield from note_approved(context, list(whole))
        for piece in shown:
            if isinstance(piece, Value) and not piece.expr.is_name:
                part = for_a_reader(evaluate(context, piece.expr))
                files |= yield from note_glimpsed(context, piece.expr.reads, part)
        # These must stay as they are while the question waits, but a step may change them later.
        others = [
            each for each in _files_on_screen(context, shown) if each not in files
        ]
        if others and context.patched("files-around-question"):
            for path in dict.fromkeys(others):
                files[path] = yield HashPath(path)
        context.halt(reason="question", message=self.title, files=files)
        context.note_briefs()

    def ask_again_if_changed(
        self, context: Context, stop: Stop, target: str
    ) -> Work[Refused | None]:
        """Put the question anew if a file that it shows has changed. Giving up needs no second look.

        The refusal is returned and not raised, so that the new question is saved first.
        """
        if context.workflow.steps[target].ends_badly:
            return None
        changed = yield from changed_since(context, stop.get("files", {}))
        if not changed:
            return None
        news = f"{listing(changed)} changed while the question waited."
        context.cursor.feedback = f"{news} Look again before you answer."
        yield from self.run(context)
        return Refused("stale-ticket", f"The answer was not taken: {news}")

    def take_choice(
        self, context: Context, target: str, values: dict[str, Binding], note: str
    ) -> Work[None]:
        context.cursor.tolerated = None
        context.bind(values, target)
        context.log("passed", call=context.call["id"], checked=[*self.reads(), *values])
        yield from note_approved(context, list(values))
        context.go(target, note, waived=["repeat", "row"])


def _files_on_screen(context: Context, question: Text) -> Iterator[str]:
    """The files that a question names, and those in the briefs above it."""
    yield from _files_named(context, question)
    for frame in context.frames():
        if (brief := context.workflow_of(frame).brief).lines:
            with suppress(ExpressionError):  # the rest of the brief is not shown either
                yield from _files_named(seen_from(context, frame), brief)


def _files_named(context: Context, text: Text) -> Iterator[str]:
    for piece, after in pairwise([*shown_pieces(context, text), ""]):
        if isinstance(piece, str):
            yield from _IN_PROJECT.findall(piece)
        elif isinstance(piece, Var):
            yield from paths_shown(context, [piece.name], None)
        elif isinstance(piece, Value):
            part = for_a_reader(evaluate(context, piece.expr))
            yield from paths_shown(context, piece.expr.reads, part)
        elif isinstance(piece, Absolute):
            rest = _REST_OF_PATH.match(after if isinstance(after, str) else "")
            below = rest[0] if rest else ""
            if not piece.in_run_dir:
                yield piece.path + below
            elif below:  # the run's whole folder is no file to approve
                yield context.run_dir + below
