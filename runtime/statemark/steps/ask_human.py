"""A step that waits for a person."""

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.guards import changed_since, note_approved, note_glimpsed
from ..engine.live_text import for_a_reader, shown_pieces
from ..engine.state import Binding, Stop
from ..engine.step import Runnable
from ..engine.values import evaluate
from ..errors import Refused, listing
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
