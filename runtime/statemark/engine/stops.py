"""The stops that a question, a gate, an irreversible step, an undo or a merge raises.

This says what a person may answer at each, and what the answer does.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, cast

from ..errors import Refused
from ..model.types import Type
from . import blame, guards, worktrees
from .context import Context
from .effects import Work
from .state import Binding, Stop
from .values import validate_all

if TYPE_CHECKING:
    from .resolve import Resolve


_REJECTED = ("correct", "retry", "override")
_CHOICES = {
    "rejected": _REJECTED,
    "retries-used": _REJECTED,
    "outcome-unknown": ("done", "retry"),
    "conflict": ("retry", "done"),
}
ANSWERS_TO_STOPS = (*_REJECTED, "done", "fail", "abort")


class Question(Protocol):
    """A kind of step that stops the run to ask a person."""

    def ask_again_if_changed(
        self, context: Context, stop: Stop, target: str
    ) -> Work[Refused | None]: ...

    def take_choice(
        self, context: Context, target: str, values: dict[str, Binding], note: str
    ) -> Work[None]: ...


def choices(context: Context, stop: Stop) -> dict[str, Mapping[str, Type]]:
    step = context.step
    if stop["reason"] == "question":
        return step.named_choices()
    names = (*_CHOICES.get(stop["reason"], ("retry",)), "fail", "abort")
    names = ("retry", "done", "abort") if context.cursor.undoing else names
    offered: dict[str, Mapping[str, Type]] = {name: {} for name in names}
    if "done" in offered and stop["reason"] != "conflict":
        lacking = {
            name: step.declared()[name]
            for name in stop.get("lacks", ())
            if name in step.declared()
        }
        offered["done"] = {**step.outputs, **lacking}
    if "correct" in offered and (value := stop.get("value")):
        offered["correct"] = {value: context.workflow.types[value]}
    return offered


def validate(
    context: Context, answer: "Resolve", offered: Mapping[str, Mapping[str, Type]]
) -> Work[tuple[str, dict[str, Binding]]]:
    """Of a question's choice, a `correct` or a `done`: where it leads, and with which values."""
    choice, step = answer.choice, context.step
    if context.cursor.stop and context.cursor.stop["reason"] == "question":
        owner = f"`{choice}`"
        values = yield from validate_all(context, offered[choice], answer.values, owner)
        return step.choice_names[choice], values
    target = blame.chosen_route(context, answer.choice, answer.values, answer.goto)
    if answer.choice == "correct":
        values = yield from blame.corrected_values(context, answer.values, target)
    else:
        declared = step.choices[target] if step.waits_for else offered["done"]
        values = yield from validate_all(context, declared, answer.values, "`done`")
    return target, values


def refusal_if_changed(
    context: Context, stop: Stop, target: str
) -> Work[Refused | None]:
    if stop["reason"] != "question":
        return None
    question = cast(Question, context.step)
    return (yield from question.ask_again_if_changed(context, stop, target))


def apply(
    context: Context,
    stop: Stop,
    answer: "Resolve",
    target: str,
    values: dict[str, Binding],
    note: str,
) -> Work[None]:
    cursor = context.cursor
    match answer.choice:
        case name if stop["reason"] == "question":
            if target in context.step.shared_targets:
                context.tell_choice(answer.by, name)
            question = cast(Question, context.step)
            yield from question.take_choice(context, target, values, note)
        case _ if stop["reason"] == "conflict":
            worktrees.take_answer(context, answer.choice)
        case "done":
            context.bind(values, target)
            yield from guards.note_given(context, list(values))
            context.step.leave_by(context, target, note)
        case "correct":
            yield from blame.correct(context, list(answer.values), values, target, note)
        case "override":
            cursor.status, cursor.stop, cursor.attempt = "running", None, 0
            cursor.waived = [*(cursor.waived or []), stop["check"]]
        case _:
            yield from _retry(context, stop, note)


def _retry(context: Context, stop: Stop, note: str) -> Work[None]:
    cursor = context.cursor
    match stop["reason"]:
        case "rejected" | "retries-used":
            context.step.retry_rejected(context, stop, note)
        case "changed" if context.patched("new-approval"):
            # The approval covers the files as they are now, and no later content.
            acted_on = context.workflow.acted_on(context.step)
            yield from guards.note_approved(context, acted_on)
            waived = _once_more(context) if cursor.entered else cursor.waived
            if "check" in stop:
                waived = [*(waived or ()), stop["check"]]
            context.go(cursor.step, note, waived)
        case "repeat" | "changed":
            context.go(cursor.step, note, [*(cursor.waived or []), stop["reason"]])
        case _:  # its outcome is unknown, or its undo has failed
            context.go(cursor.step, note, _once_more(context))


def _once_more(context: Context) -> list[str]:
    """What is waived for another try at the step. Its row keeps the approval that it had."""
    return ["repeat", "visits", *["row"] * ("row" in (context.cursor.waived or ()))]
