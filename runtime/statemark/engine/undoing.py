"""The list of what can be undone, and working through it.

An undo is a step of the workflow that no transition leads to. It runs in the frame that its
step left behind, and the cursor's own place is put aside meanwhile.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

from ..errors import listing
from ..model.rows import leads_back, successes
from .context import Context
from .heap import Key
from .state import Binding, Frame


class Done(TypedDict):
    """A step that succeeded and has an undo."""

    number: int  # its place among those of the whole run, whatever their branches
    clock: int
    step: str
    frame: Frame  # at its undo, with the values just after the step
    was_approved: bool
    was_cut_off: NotRequired[bool]  # its undo has begun before


def note_leaving(context: Context, target: str) -> None:
    """A step has succeeded, unless it is an agent's choice that leads straight to a failed end."""
    cursor, state, step = context.cursor, context.state, context.step
    if all(edge.target != target for edge in successes(context.workflow, step)):
        return
    if step.undo is None:
        context.close_way_back()
        return
    state.undoable += 1
    frame = Frame(
        call=cursor.call, step=step.undo, values=cursor.values, counts={}, loop=None
    )
    done = Done(
        number=state.undoable,
        clock=cursor.clock,
        step=step.id,
        frame=frame,
        was_approved=step.irreversible and state.had_person,
    )
    cursor.undos = linked(context, [done], cursor.undos)


def amend(
    context: Context, frame: Frame, step: str, right: Mapping[str, Binding]
) -> None:
    """A person has corrected what the step set in that call, so its latest undo gets that too."""
    heap, entries = context.heap, context.unlink(context.cursor.undos)
    call = heap.get(frame["call"])["id"]
    for at, done in reversed(list(enumerate(entries))):
        if done["step"] == step and heap.get(done["frame"]["call"])["id"] == call:
            bindings = context.bindings_of(done["frame"])
            own = {name: bindings.get(name, {}) | each for name, each in right.items()}
            entries[at] = done | {
                "frame": done["frame"] | {"values": heap.put(bindings | own)}
            }
            context.cursor.undos = linked(context, entries)
            return


def waived_in_row(context: Context, target: str) -> list[str] | None:
    """A person's approval holds for each step of a row of irreversible ones, but only once."""
    step = context.step
    if step.irreversible and "row" in (context.cursor.waived or ()):
        return None if leads_back(context.workflow, step, target) else ["repeat", "row"]
    return None


def linked(
    context: Context, entries: Iterable[Done], rest: Key | None = None
) -> Key | None:
    """The last comes out first."""
    for entry in entries:
        rest = context.heap.put([entry, rest])
    return rest


def still_open(context: Context, entries: Iterable[Done]) -> list[Done]:
    """Those that lie past the last point of no return, oldest first."""
    live = (each for each in entries if each["number"] > context.state.no_return)
    return sorted(live, key=lambda each: each["number"])


def tell_of_closed(context: Context, entries: Iterable[Done]) -> None:
    closed = (each for each in entries if each["number"] <= context.state.no_return)
    if names := dict.fromkeys(each["step"] for each in closed):
        leave(
            context,
            f"Not undone, as a later irreversible step has no undo: {listing(names)}.",
        )


def leave(context: Context, remark: str) -> None:
    """Say what stays as it is."""
    context.say(remark)
    context.log("left", message=remark)


def begin(context: Context, since: int, then: list[Any]) -> bool:
    """Undo what has succeeded after that clock. False if there is nothing.

    `then` says how the cursor goes on afterwards: see `kinds.undo`.
    """
    cursor, entries = context.cursor, []
    while cursor.undos and (link := context.heap.get(cursor.undos))[0]["clock"] > since:
        entries.append(link[0])
        cursor.undos = link[1]
    tell_of_closed(context, entries)
    todo = linked(context, still_open(context, entries))
    if todo:
        place = {
            "frame": cursor.frame(),
            "fork": cursor.fork,
            "feedback": cursor.feedback,
        }
        cursor.undoing = {"todo": todo, "then": then, **place}
        go_to_next(context)
    return bool(todo)


def go_to_next(context: Context) -> bool:
    """False if none is left. The cursor is then where it was when it began to undo."""
    cursor = context.cursor
    assert cursor.undoing is not None
    todo = cursor.undoing["todo"]
    done: Done | None = todo and context.heap.get(todo)[0]
    if done is None or not still_open(context, [done]):
        put_back(context)
        return False
    context.switch(done["frame"])
    context.go(cursor.step)
    cursor.streak = 0
    if done.get("was_cut_off"):
        stop(context, "was cut off, or has failed before.")
    return True


def put_back(context: Context) -> None:
    cursor, place = context.cursor, context.cursor.undoing
    assert place is not None
    context.go(cursor.step, place["feedback"])
    context.switch(place["frame"])
    cursor.undoing, cursor.fork, cursor.entered = None, place["fork"], True


def stop(context: Context, what_happened: str) -> None:
    message = (
        f"The undo of `{context.step.undoes}` {what_happened}\n"
        "`retry` runs it again, `done` says that it is undone, and `abort` leaves the rest as it is."
    )
    context.halt(reason="undo-failed", message=message)
