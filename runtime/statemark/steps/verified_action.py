"""An agent's step that is done only when its check says so."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..engine.blame import with_later_inputs
from ..engine.context import Context
from ..engine.effects import Result, Work
from ..engine.guards import note_checked
from ..engine.state import Stop
from ..engine.undo import close_way_back
from ..model.script import Script
from ..model.workflow import Edge
from .request_action import RequestAction
from .script import SCRIPT, Scripted, how_it_ended, last_words

_NOT_NEW = "new undo"  # among what is waived: the answer only corrects an earlier one
_NOT_TAKEN = "Your answer was not taken."


@dataclass(kw_only=True, eq=False, repr=False)
class VerifiedAction(Scripted, RequestAction):
    """A validation gate folded into the step. It guards the choices in `verify_on`."""

    is_guard = True
    afterword = "A check runs when you answer. If it fails, this step comes back with the reason."

    script: Script
    verify_on: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 1800
    retries: int = 2

    def _edges(self) -> list[Edge]:
        checked = tuple(dict.fromkeys(self.script_reads()))
        return [
            (
                Edge(target, "choice", tuple(sets), is_checked=True, checks=checked)
                if target in self.verify_on
                else Edge(target, "choice", tuple(sets))
            )
            for target, sets in self.choices.items()
        ]

    def may_refuse(self, target: str) -> bool:
        return target in self.verify_on

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        if target not in self.verify_on:
            super().leave_by(context, target, feedback, is_new)
            return
        close_way_back(context)  # whatever the check will say
        cursor, given = context.cursor, list(self.choices[target])
        kept = ["row"] * ("row" in (cursor.waived or ())) + [_NOT_NEW] * (not is_new)
        since = cursor.since
        _keep_reason(context)
        context.go(self.id, waived=kept or None)
        cursor.entered, cursor.answer, cursor.since = True, target, since
        cursor.unanswered = (
            context.bindings[given[0]]["before"] if given else cursor.values
        )

    def run(self, context: Context) -> Work[None]:
        if context.cursor.answer is None:
            context.wait()
        elif SCRIPT in (context.cursor.waived or ()):
            self._let_through(context)
        else:
            yield from note_checked(context, self.script_reads())
            self.start_script(context)

    def may_try_again(self, context: Context, result: Result) -> bool:
        return False  # `retries` counts answers

    def act_on(self, context: Context, result: Result) -> Work[None]:
        if result.code == 0:
            self._let_through(context)
        else:
            output = last_words(result, 2000)
            self._reject(
                context, f"{how_it_ended(result, 'The check')}\n{output}".strip()
            )
        yield from ()

    def _let_through(self, context: Context) -> None:
        cursor = context.cursor
        assert cursor.answer is not None
        context.count(f"retries of {self.id}", 0)
        context.log("passed", call=context.call["id"], checked=self.script_reads())
        context.drop_read_notes()
        is_new = _NOT_NEW not in (cursor.waived or ())
        super().leave_by(context, cursor.answer, is_new=is_new)

    def _reject(self, context: Context, message: str) -> None:
        cursor = context.cursor
        given = list(self.choices[cursor.answer or ""])
        read = [name for name in given if name in self.script_reads()] or given
        value = read[0] if len(read) == 1 else None
        # As for a gate right after the step.
        cause = {"value": value, "set_by": self.id, "lag": 1}
        place = {"set_in": context.workflow.name, "set_at": cursor.clock}
        context.log(
            "rejected",
            layer="validation",
            check=SCRIPT,
            message=message,
            **cause,
            **place,
        )
        used = cursor.counts.get(f"retries of {self.id}", 0)
        if self.irreversible:
            message += (
                "\nThe step can't be undone, so only a person may have it done again."
            )
        elif used < self.retries:
            context.count(f"retries of {self.id}", used + 1)
            self.ask_again(context, f"{_NOT_TAKEN} {message}")
            return
        context.halt(
            reason="rejected" if self.irreversible else "retries-used",
            message=message,
            value=value,
            set_by=self.id,
            lag=1,
            check=SCRIPT,
            suspects=read,
        )

    def retry_rejected(self, context: Context, stop: Stop, note: str) -> None:
        feedback = f"{_NOT_TAKEN} {stop['message']}"
        self.ask_again(context, f"{note}\n{feedback}".strip())

    def ask_again(self, context: Context, feedback: str) -> None:
        """Drop the answer's values, and the hashes of files that the check refused.

        The new try uses up none of `max_visits`.
        """
        cursor = context.cursor
        assert cursor.unanswered is not None
        context.log("back", to=cursor.clock, target=self.id)
        values = with_later_inputs(context, cursor.unanswered, cursor.values)
        context.switch(cursor.frame() | {"values": values})
        context.count(self.id, max(cursor.counts.get(self.id, 0) - 1, 0))
        # Only a person asks again for a step that can't be undone.
        since = cursor.since  # nor does it restart a deadline
        waived = ["repeat", *["row"] * ("row" in (cursor.waived or ()))]
        context.go(self.id, feedback, waived if self.irreversible else None)
        cursor.since = since


def _keep_reason(context: Context) -> None:
    """Keep why the run came to the step, such as a gate's rejection, as its notes are kept.

    The check's own output is left out, since the next try's replaces it.
    """
    reason = context.cursor.feedback.partition(_NOT_TAKEN)[0]
    for each in context.notes:
        reason = reason.replace(each["note"], "")
    if reason := reason.strip():
        context.post({"note": reason, "by_agent": False, "is_read": True})
