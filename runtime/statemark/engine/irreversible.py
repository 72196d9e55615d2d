"""What a run checks at an irreversible step, beyond what the compiler has proved."""

import json

from ..model.workflow import Step
from .branches import is_in_failed_fork
from .context import Context
from .effects import Work
from .heap import text_key
from .readings import trimmed
from .returning import abandon
from .tables import read_table, updated
from .witness import files_are_unchanged


def cancel_if_fork_failed(context: Context) -> bool:
    """End the branch short of its irreversible step, if its fork can no longer succeed."""
    if not (
        context.path
        and is_in_failed_fork(context)
        and context.is_in_force("failed-fork")
    ):
        return False
    cursor = context.cursor
    cursor.branch = (cursor.branch or {}) | {"was_cancelled": True}
    why = (
        f"`{cursor.step}` can't be undone and the fork has failed, so it was not begun."
    )
    context.log("cancelled", message=why)
    abandon(context, why)
    return True


def may_begin(context: Context, step: Step) -> Work[bool]:
    """Record that the step begins, or else stop for a person."""
    cursor = context.cursor
    waived = cursor.waived or []
    if (
        context.path
        and "siblings" not in waived
        and (name := _first_file(context, step))
    ):
        message = (
            f"Another branch could change `{name}` before or while `{step.id}` acts on it,"
            " and that can't be undone."
        )
        context.halt(reason="changed", message=message, value=name, check="siblings")
        return False
    if "changed" not in waived and not (yield from files_are_unchanged(context, step)):
        return False

    # Values that differ only in what the shell drops make the same action.
    values = context.read(context.workflow.acted_on(step))
    exact, fingerprint = (
        text_key(json.dumps([context.workflow.name, step.id, each], sort_keys=True))
        for each in (values, trimmed(values))
    )
    table = context.state.performed or "J{}"
    performed = read_table(context.heap, table)
    if "repeat" not in waived and (
        exact in performed
        or (fingerprint in performed and context.is_in_force("trimmed-repeats"))
    ):
        message = (
            f"The irreversible step `{step.id}` has already run with these values."
        )
        context.halt(reason="repeat", message=message)
        return False
    # The exact one tells a repeat that every release stops from one that the first let by.
    new = dict.fromkeys([exact, fingerprint])
    context.state.performed = updated(context.heap, table, performed | new, new)
    return True


def _first_file(context: Context, step: Step) -> str | None:
    workflow = context.workflow
    return next(
        (name for name in workflow.acted_on(step) if name in workflow.guarded_paths),
        None,
    )


def hand_out(context: Context) -> Work[bool]:
    """Record that a handler is about to perform the waiting step, or else stop for a person."""
    step = context.step
    if context.cursor.handed_out:
        context.lose_outcome()
        return False
    # Any time may have passed since the step was entered.
    if cancel_if_fork_failed(context):
        return False
    workflow = context.workflow
    has_files = workflow.guarded_paths.intersection(workflow.acted_on(step))
    if (
        has_files
        and context.is_in_force("files-at-hand-out")
        and not (yield from files_are_unchanged(context, step))
    ):
        return False
    context.cursor.handed_out = True
    context.log("handed-out")
    return True
