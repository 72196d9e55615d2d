"""A step that waits for a person."""

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.guards import note_approved, note_glimpsed
from ..engine.render import for_a_reader, shown_pieces
from ..engine.step import Runnable
from ..engine.values import evaluate
from ..model.text import Text, Value
from ..model.workflow import Edge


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
        context.halt(reason="question", message=self.title, files=files)
        context.note_briefs()
