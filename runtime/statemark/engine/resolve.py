"""A person's answer to a run that has stopped for one, and aborting a run."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, cast

from ..errors import Refused, bad_target
from . import abort, blame, calls, guards, worktrees
from .advance import advance
from .context import Context, signed
from .effects import Result, Work
from .state import MAX_DEPTH, Binding, Stop
from .values import require_known_values, validate, validate_all
from .view import stop_choices


class Resolve(NamedTuple):
    """A person's answer."""

    ticket: int
    choice: str
    values: Mapping[str, Any]
    by: str
    note: str = ""
    goto: str | None = None  # for `correct` and `done`, if there are several routes
    record_only: bool = False


class Question(Protocol):
    """A kind of step that stops the run to ask a person."""

    def ask_again_if_changed(
        self, context: Context, stop: Stop, target: str
    ) -> Work[Refused | None]: ...

    def take_choice(
        self, context: Context, target: str, values: dict[str, Binding], note: str
    ) -> Work[None]: ...


def resolve(context: Context, answer: Resolve) -> Work[Refused | None]:
    context.require_ticket(answer.ticket)
    cursor, stop = context.cursor, context.cursor.stop
    if stop is None:
        whom = "the agent: answer it with `next`"
        whom = "the application's function" if context.step.is_function else whom
        raise Refused("not-stopped", f"This step waits for {whom}.")
    offered = stop_choices(context)
    is_question = stop["reason"] == "question"
    if is_question and (name := context.step.choice_named(answer.choice)):
        answer = answer._replace(choice=name)
    if answer.choice not in offered:
        raise bad_target(answer.choice, list(offered))

    # First all that can be refused, then the changes.
    is_conflict = stop["reason"] == "conflict"
    is_routed = not (is_question or is_conflict) and answer.choice in (
        "correct",
        "done",
    )
    if answer.goto is not None and not is_routed:
        raise Refused("bad-target", "--goto goes only with `correct` and `done`.")
    target, question = answer.choice, cast(Question, context.step)
    values: dict[str, Binding] = {}
    if is_question:
        target = context.step.choice_names[answer.choice]
        values = yield from validate_all(
            context, offered[answer.choice], answer.values, f"`{answer.choice}`"
        )
        if refusal := (yield from question.ask_again_if_changed(context, stop, target)):
            return refusal
    elif answer.choice == "done" and not (cursor.undoing or is_conflict):
        target, step = (
            blame.chosen_route(context, answer.choice, answer.values, answer.goto),
            context.step,
        )
        declared = step.choices[target] if step.waits_for else offered["done"]
        values = yield from validate_all(context, declared, answer.values, "`done`")
    elif answer.choice == "correct":
        target = blame.chosen_route(context, answer.choice, answer.values, answer.goto)
        values = yield from blame.corrected_values(context, answer.values, target)
    elif (stop["reason"], answer.choice) == ("error", "retry"):
        require_known_values(context, list(answer.values), context.workflow.types)
        for name, value in answer.values.items():
            values[name] = yield from validate(
                context, name, context.workflow.types[name], value, {}, from_python=True
            )
    elif answer.values:
        raise Refused("bad-value", f"`{answer.choice}` takes no values.")

    context.log(
        "resolved",
        reason=stop["reason"],
        choice=answer.choice,
        by=answer.by,
        note=answer.note,
    )
    # A stop only delays the step that the notes so far are for.
    unread = context.notes if not is_question and answer.choice == "retry" else []
    cursor.messages = context.link(unread)
    cursor.streak, cursor.barrier = 0, cursor.clock
    context.state.had_person = True
    note = signed(answer.by, answer.note)
    if is_question:
        if target in context.step.shared_targets:
            context.tell_choice(answer.by, answer.choice)
        yield from question.take_choice(context, target, values, note)
    else:
        yield from _apply_choice(context, stop, answer, target, values, note)
    if is_question or answer.choice not in ("fail", "abort"):
        context.leave_note(answer.by, answer.note)
    if not answer.record_only:
        yield from advance(context)
    return None


def _apply_choice(
    context: Context,
    stop: Stop,
    answer: Resolve,
    target: str,
    values: dict[str, Binding],
    note: str,
) -> Work[None]:
    cursor = context.cursor
    match answer.choice:
        case "abort":
            yield from abort_run(context, answer.by, not cursor.undoing)
        case "fail":
            text = "\n".join(
                filter(None, [f"Failed by {answer.by}: {stop['message']}", note])
            )
            calls.fail(context, text, text)
        case _ if stop["reason"] == "conflict":
            worktrees.take_answer(context, answer.choice)
        case "done":
            context.bind(values, target)
            yield from guards.note_given(context, list(values))
            context.step.leave_by(context, target, note)
        case "correct":
            yield from blame.correct(context, list(answer.values), values, target, note)
        case "override":
            _go_on(context, [*(cursor.waived or []), stop["check"]])
        case _ if stop["reason"] == "changed" and context.patched("new-approval"):
            # The approval covers the files as they are now, and no later content.
            yield from guards.note_approved(
                context, context.workflow.acted_on(context.step)
            )
            once_more = _once_more(context) if cursor.entered else cursor.waived
            once_more = (
                [*(once_more or ()), stop["check"]] if "check" in stop else once_more
            )
            context.go(cursor.step, note, waived=once_more)
        case _:
            _retry(context, stop, values, note)
            if any(context.workflow.types[name].holds("path") for name in values):
                yield from guards.note_given(context, list(values))


def _once_more(context: Context) -> list[str]:
    """What is waived for another try at the step. Its row keeps the approval that it had."""
    return ["repeat", "visits", *["row"] * ("row" in (context.cursor.waived or ()))]


def _go_on(context: Context, waived: list[str] | None) -> None:
    """Take up the present visit where it stopped."""
    cursor = context.cursor
    cursor.status, cursor.stop = "running", None
    cursor.attempt, cursor.waived = 0, waived


def _retry(context: Context, stop: Stop, values: dict[str, Binding], note: str) -> None:
    cursor = context.cursor
    match stop["reason"]:
        case "rejected" | "retries-used":
            context.step.retry_rejected(context, stop, note)
        case "outcome-unknown" | "undo-failed":
            context.go(cursor.step, note, waived=_once_more(context))
        case "repeat" | "changed":
            context.go(
                cursor.step, note, waived=[*(cursor.waived or []), stop["reason"]]
            )
        case _:
            if stop.get("check") == "visits":
                context.count(cursor.step, 0)
            elif stop.get("check") == "deadline":
                cursor.since = None
            elif stop.get("check") == "depth":
                context.state.max_depth += MAX_DEPTH
            context.bind(values, cursor.step)
            cursor.feedback = note or cursor.feedback
            _go_on(context, cursor.waived)


def abort_run(
    context: Context,
    by: str | None = None,
    with_undo: bool = True,
    results: Mapping[str, Result] = {},
) -> Work[None]:
    """If there is something to undo, the run is left ready for `advance` to do that first."""
    # With a `status` in its git job, it has ended and only commits its work.
    if not context.is_open or "status" in (context.cursor.git_job or ()):
        return
    state, step = context.state, context.step
    has_acted = state.undoable or context.is_forked or step.undo or step.irreversible
    if has_acted and (yield from abort.undo_first(context, by, with_undo, results)):
        return
    context.end_as_aborted()
