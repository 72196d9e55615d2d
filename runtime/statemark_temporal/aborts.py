"""Aborting a run that may be at work: its activities end first, and then its undos begin."""

from statemark import Refused
from statemark.engine.abort import cursors_of
from statemark.engine.commands import Abort, apply
from statemark.engine.context import Context
from statemark.engine.effects import Result

from .effects import ActivityLoop
from .orders import Order


def abort_as_ordered(context: Context, order: Order, kept: dict[str, Result]) -> Abort:
    """`kept` has results by path. A script that succeeded while the run was parked is undone too."""
    results = {
        each.cursor.job: kept[each.path]
        for each in cursors_of(context)
        if each.cursor.job
        and each.path in kept
        and (
            each.step.undo or each.step.undoes or (each.path and each.step.irreversible)
        )
    }
    return Abort(order.get("by"), order.get("undo", True), results)


def refusal_of(order: Order, loop: ActivityLoop) -> Refused | None:
    """Found on a copy of the run, as an abort that is refused must cancel nothing."""
    copy = loop.committed()
    if copy.state.undoable:
        try:
            list(apply(copy, abort_as_ordered(copy, order, {})))
        except Refused as refusal:
            return refusal
    return None
