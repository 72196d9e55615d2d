"""A step that waits for a person."""

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.kind import Kind
from ..engine.witness import note_approved


class AskHuman(Kind):
    kind = "ask_human"
    waits_for = "person"
    shows_text = True
    is_guard = True

    def run(self, context: Context) -> Work[None]:
        yield from note_approved(context, self.reads())
        context.halt(reason="question", message=self.title)
