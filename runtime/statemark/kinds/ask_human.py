"""A step that waits for a person."""

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.kind import Kind
from ..engine.witness import note_approved
from ..model.workflow import Edge


class AskHuman(Kind):
    kind = "ask_human"
    waits_for = "person"
    shows_text = True
    is_guard = True

    def _edges(self) -> list[Edge]:
        shown = self.text.reads(only_shown=True)
        return [
            Edge(target, "choice", tuple(sets), vouches=True, checks=(*shown, *sets))
            for target, sets in self.choices.items()
        ]

    def run(self, context: Context) -> Work[None]:
        yield from note_approved(context, self.reads())
        context.halt(reason="question", message=self.title)
        context.note_briefs()
