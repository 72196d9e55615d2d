"""What the engine asks of a kind of step."""

from ..errors import Refused
from ..model.workflow import Step
from . import undo
from .context import Context
from .effects import HandlerCall, HandlerResult, Result, Work
from .state import Stop


class Runnable(Step):
    """A step with its rule of running. Each file in `steps` has a subclass."""

    def run(self, context: Context) -> Work[None]:
        """Do the step, once entered. It must go on, wait, halt or set `context.due`."""
        raise NotImplementedError

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        """Go on from a success or an answer, whose values are set. `is_new` unless a person has only corrected them."""
        waived = None
        if is_new and (self.undo or self.irreversible):
            undo.note_leaving(context, target)
            waived = undo.waived_in_row(context, target)
        context.go(target, feedback, waived)

    def may_refuse(self, target: str) -> bool:
        """Whether a check may yet send an answer with this target back."""
        return False

    def complete(self, context: Context, result: Result) -> Work[None]:
        """Take the result of the script that `run` made due."""
        raise NotImplementedError

    def retry_rejected(self, context: Context, stop: Stop, note: str) -> None:
        """For a guard: a person has answered `retry` after it said no."""
        raise NotImplementedError

    def begin_call(self, context: Context) -> Work[HandlerCall | None]:
        """For a function: what to call it with. None if the run has stopped instead."""
        raise NotImplementedError

    def end_call(
        self, context: Context, result: HandlerResult
    ) -> Work[str | Refused | None]:
        """For a function: go on with its result. Gives the problem, if it is to be called again."""
        raise NotImplementedError

    def retry_policy(self, attempts: int, delay: float) -> tuple[int, float]:
        """The attempts that its handler gets and the first pause, given the caller's."""
        return attempts, delay

    def awaited_function(self, context: Context) -> str | None:
        return None

    @property
    def collects_failures(self) -> bool:
        """Whether it succeeds even if what it calls fails."""
        return False
