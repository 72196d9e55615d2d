"""What the engine asks of a kind of step that calls a workflow."""

from typing import cast

from ..model.workflow import Workflow
from .context import Context
from .effects import Work
from .kind import Kind
from .state import Binding, Frame


class Caller(Kind):
    """A kind that pushes a call, and gets the run back when that call ends."""

    def passes(self, name: str) -> str | None:
        """The value that it hands on unchanged as this input of the callee."""
        raise NotImplementedError

    def objections(self, callee: Workflow) -> list[str]:
        """Why it could not call this workflow."""
        raise NotImplementedError

    def keep(
        self, context: Context, own: Frame, outputs: dict[str, Binding]
    ) -> Work[dict[str, Binding]]:
        """The outputs that it saves, checked while the callee is still on top."""
        raise NotImplementedError

    def succeed(self, context: Context, kept: dict[str, Binding], visit: int) -> None:
        raise NotImplementedError

    def recover(self, context: Context, error: str, visit: int) -> bool:
        """Take the route for a callee that failed. False if there is none."""
        raise NotImplementedError


def caller_in(context: Context, frame: Frame) -> Caller:
    return cast(Caller, context.workflow_of(frame).steps[frame["step"]])
