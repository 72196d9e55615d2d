"""Aborting a run that may have acted: what is undone first, and what it says of the rest."""

from collections.abc import Iterator, Mapping

from ..errors import Refused, listing
from . import forks, undo
from .context import Context
from .effects import Result, Work


def cursors_of(root: Context) -> list[Context]:
    return [root, *(forks.all_branches(root) if root.is_forked else ())]


def undo_first(
    context: Context, by: str | None, with_undo: bool, results: Mapping[str, Result]
) -> Work[bool]:
    """True if the run now undoes, and ends after that. `results` are of scripts that have ended."""
    root, remarks = context.root, []
    cursors = cursors_of(root)
    for each in cursors:
        job, step = each.cursor.job, each.step
        if job and _is_at_work(each) and job in results and results[job].code == 0:
            each.cursor.job = None
            yield from each.step.complete(each, results[job])
            if step.irreversible and not step.undo:
                remarks.append(
                    f"The irreversible step `{step.id}` had already succeeded."
                )
        elif not step.undoes and (_is_at_work(each) or _may_have_acted(each)):
            if _is_at_work(each):
                undo.close_way_back(each)
                undo.note_beginning(each)  # an older release did not
            if step.irreversible:
                remarks.append(
                    f"The irreversible step `{step.id}` may or may not have taken effect."
                )
    # Only now, as a branch's point of no return reaches the cursors above it.
    every = [done for each in cursors for done in _entries(each)]
    entries = undo.still_open(root, every)
    approved = dict.fromkeys(each["step"] for each in entries if each["was_approved"])
    if with_undo and approved and not by:
        message = f"Aborting would undo {listing(approved)}, which a person approved, so it takes a person."
        raise Refused(
            "needs-person", f"{message} `abort --no-undo` leaves all as it is."
        )
    jobs = [each.cursor.job for each in cursors_of(root) if each.cursor.job]
    if root.cursor.undoing:
        undo.put_back(root)
    if entries and not with_undo:
        remarks.append(f"Not undone: {undo.names_of(root, reversed(entries))}.")
    for remark in remarks:
        undo.leave(root, remark)
    undo.tell_of_left(root, every)
    root.due, root.cursor.undos = None, root.write_list(entries) if with_undo else None
    if not (with_undo and entries):
        return False
    root.log("aborting", by=by)
    root.state.no_return_in = {}
    root.cursor.fork, root.state.branches, root.state.parked = None, None, False
    undo.begin(root, -1, ["abort"])
    if jobs and root.cursor.undoing:  # this command may be killed before they end
        root.cursor.undoing |= {"cut_off": jobs}
    return bool(root.cursor.undoing)


def would_undo_approved(root: Context) -> bool:
    """Whether an abort takes a person, as the run stands."""
    entries = (done for each in cursors_of(root) for done in _entries(each))
    return any(each["was_approved"] for each in undo.still_open(root, entries))


def _is_at_work(context: Context) -> bool:
    cursor = context.cursor
    return bool((cursor.job or cursor.handed_out) and not cursor.git_job)


def _may_have_acted(context: Context) -> bool:
    """At an irreversible step that an agent was shown, or that has stopped since it began."""
    cursor, step = context.cursor, context.step
    is_known = step.is_function and not cursor.stop  # its handler was never called
    return step.irreversible and cursor.entered and not is_known


def _entries(context: Context) -> Iterator["undo.Done"]:
    cursor = context.cursor
    yield from undo.entries_of(context, cursor.undos)
    if cursor.undoing:
        *rest, present = context.read_list(cursor.undoing["todo"])
        yield from rest
        yield present | {"was_cut_off": _is_at_work(context) or bool(cursor.stop)}
