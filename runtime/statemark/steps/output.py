"""A step that only says something."""

from dataclasses import dataclass

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.render import render
from ..engine.step import Runnable
from ..model.workflow import Edge


@dataclass(kw_only=True, eq=False, repr=False)
class Output(Runnable):
    """Prints its text and goes on."""

    kind = "output"
    shows_text = True

    next: str

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next")]

    def run(self, context: Context) -> Work[None]:
        context.say(render(context, self.text))
        context.go(self.next)
        yield from ()
