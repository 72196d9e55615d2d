"""A step that waits for the agent."""

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.step import Runnable


class RequestAction(Runnable):
    kind = "request_action"
    waits_for = "agent"
    shows_text = True

    def run(self, context: Context) -> Work[None]:
        context.wait()
        yield from ()
