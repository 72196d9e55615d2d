"""A person's answer to a run that has stopped for one, and aborting a run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import Refused, bad_target
from . import abort, calls, guards, stops
from .advance import advance
from .context import Context, signed
from .effects import Result, Work
from .state import MAX_DEPTH, Binding, Stop
from .values import require_known_values, validate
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
    is_routed = answer.choice in ("correct", "done") and stop["reason"] != "conflict"
    if answer.goto is not None and (is_question or not is_routed):
        raise Refused("bad-target", "--goto goes only with `correct` and `done`.")
    target, values = answer.choice, dict[str, Binding]()
    if is_question or (is_routed and not cursor.undoing):
        target, values = yield from stops.validate(context, answer, offered)
        if refusal := (yield from stops.refusal_if_changed(context, stop, target)):
            return refusal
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
    cursor.messages = context.write_list(unread)
    cursor.streak, cursor.barrier = 0, cursor.clock
    context.state.had_person = True
    note = signed(answer.by, answer.note)
    action = None if is_question else answer.choice
    if action == "abort":
        yield from abort_run(context, answer.by, not cursor.undoing)
    elif action == "fail":
        text = f"Failed by {answer.by}: {stop['message']}" + (note and f"\n{note}")
        calls.fail(context, text, text)
    else:
        if action == "retry" and stop["reason"] in ("error", "limit"):
            yield from _retry(context, stop, values, note)
        else:
            yield from stops.apply(context, stop, answer, target, values, note)
        context.leave_note(answer.by, answer.note)
    if not answer.record_only:
        yield from advance(context)
    return None


def _retry(
    context: Context, stop: Stop, values: dict[str, Binding], note: str
) -> Work[None]:
    """Lift the limit that the step has met, or mend its values, and take it up again."""
    cursor = context.cursor
    if stop.get("check") == "visits":
        context.count(cursor.step, 0)
    elif stop.get("check") == "deadline":
        cursor.since = None
    elif stop.get("check") == "depth":
        context.state.max_depth += MAX_DEPTH
    context.bind(values, cursor.step)
    cursor.feedback = note or cursor.feedback
    cursor.status, cursor.stop, cursor.attempt = "running", None, 0
    if any(context.workflow.types[name].holds("path") for name in values):
        yield from guards.note_given(context, list(values))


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
