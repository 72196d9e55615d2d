"""What the engine asks of a kind of step."""

from typing import cast

from ..model.workflow import Step
from .context import Context
from .effects import Result, Work
from .state import Frame


class Kind(Step):
    def run(self, context: Context) -> Work[None]:
        """Do the step, once entered. It must go on, wait, halt or set `context.due`."""
        raise NotImplementedError

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        """Go on from a success or an answer, whose values are set. A correction is not new."""
        waived = None
        if is_new and (self.undo or self.irreversible):
            from .undoing import note_leaving, waived_in_row

            note_leaving(context, target)
            waived = waived_in_row(context, target)
        context.go(target, feedback, waived)

    def complete(self, context: Context, result: Result) -> Work[None]:
        """Take the result of the script that `run` made due."""
        raise NotImplementedError

    def awaited_function(self, context: Context) -> str | None:
        return None

    @property
    def collects_failures(self) -> bool:
        """Whether it succeeds even if what it calls fails."""
        return False


def step_in(context: Context, frame: Frame) -> Kind:
    return cast(Kind, context.workflow_of(frame).steps[frame["step"]])


def present_step(context: Context) -> Kind:
    return cast(Kind, context.step)
