"""What the engine asks of a kind of step."""

from typing import cast

from ..model.workflow import Step, Workflow
from .context import Context
from .effects import Result, Work
from .state import Binding, Frame


class Kind(Step):
    def run(self, context: Context) -> Work[None]:
        """Do the step, once entered. It must go on, wait, halt or set `context.due`."""
        raise NotImplementedError

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        """Go on from a success or an answer, whose values are set. A correction is not new."""
        if is_new and (self.undo or self.irreversible):
            from .undoing import note_leaving

            note_leaving(context, target)
        # A person's approval holds for a row of irreversible steps.
        in_row = self.irreversible and "row" in (context.cursor.waived or ())
        context.go(target, feedback, ["repeat", "row"] if in_row else None)

    def complete(self, context: Context, result: Result) -> Work[None]:
        """Take the result of the script that `run` made due."""
        raise NotImplementedError

    def awaited_function(self, context: Context) -> str | None:
        return None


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


def present_step(context: Context) -> Kind:
    return cast(Kind, context.step)


def caller_in(context: Context, frame: Frame) -> Caller:
    return cast(Caller, context.workflow_of(frame).steps[frame["step"]])
