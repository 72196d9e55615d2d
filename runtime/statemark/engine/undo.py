"""The list of what can be undone, and working through it.

An undo is a step of the workflow that no transition leads to. It runs in the frame and the
files that its step left behind, and the cursor's own place is put aside meanwhile.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from ..model.rows import leads_back, successes
from .context import Context
from .failures import split
from .heap import Heap, Key
from .state import Binding, Frame, Loop

if TYPE_CHECKING:
    from .forks import Fork

_ITEM_SHOWN = 60  # characters


class Done(TypedDict):
    """A step that has an undo, and has begun to act."""

    number: int  # its place among those of the whole run, whatever their branches
    clock: int
    step: str
    frame: Frame  # at its undo, with the values just after the step
    was_approved: bool
    is_unfinished: NotRequired[bool]  # it has not succeeded, so it is only named
    is_closed: NotRequired[bool]  # it lies before its branch's point of no return
    was_cut_off: NotRequired[bool]  # its undo has begun before
    worktree: NotRequired[dict[str, str]]  # the one that holds what it did to files


class Undoing(TypedDict):
    """The undos that a cursor is working through, and the place that it has put aside for that."""

    todo: Any  # a linked list of `Done`, whose first is under way
    then: list[Any]  # how it goes on afterwards: see `steps.undo`
    frame: Frame
    fork: "Fork | None"
    feedback: str
    worktree: NotRequired[dict[str, str]]
    cut_off: NotRequired[list[str]]  # the jobs that an `abort` has ended


def note_beginning(context: Context) -> None:
    """The step may act from now on. Unless it succeeds or says that it failed, it is named as left."""
    cursor = context.cursor
    if context.step.undo is None:
        return
    last = cursor.undos and context.heap.get(cursor.undos)[0]
    # An agent that is asked again goes on with the same work.
    if not (
        last
        and _is_own_beginning(context, last)
        and (last["clock"] == cursor.clock or context.step.waits_for)
    ):
        _add(context, is_unfinished=True)


def note_failure(context: Context) -> None:
    """The step says that it did nothing. That holds only if this was its first try."""
    cursor = context.cursor
    was_rejected = cursor.counts.get(f"retries of {cursor.step}")
    if context.step.undo and not (cursor.attempt or cursor.losses or was_rejected):
        _forget_beginning(context)


def note_leaving(context: Context, target: str) -> None:
    """A step has succeeded, unless it is an agent's choice that leads straight to a failed end."""
    step = context.step
    if all(edge.target != target for edge in successes(context.workflow, step)):
        note_failure(context)
    elif step.undo is None:
        close_way_back(context)
    else:
        _forget_beginning(context)
        _add(context, is_unfinished=False)


def close_way_back(context: Context) -> None:
    """The present step has taken effect, or may have. If it is for good, so is all before it."""
    if context.step.irreversible and not context.step.undo:
        context.mark_no_return()


def _add(context: Context, is_unfinished: bool) -> None:
    cursor, state, step = context.cursor, context.state, context.step
    assert step.undo is not None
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
    if is_unfinished:
        done["is_unfinished"] = True
    cursor.undos = context.write_list([_placed_here(context, done)], cursor.undos)


def _placed_here(context: Context, done: Done) -> Done:
    """The entry, with the cursor's files as those that its undo acts on."""
    done = done.copy()
    done.pop("worktree", None)
    if context.cursor.worktree:
        done["worktree"] = context.cursor.worktree
    return done


def _worktree_name(done: Done) -> str | None:
    return done.get("worktree", {}).get("name")


def worktrees_needed(context: Context) -> set[str | None]:
    """The names of the worktrees in which an undo may still run."""
    entries = still_open(context, context.read_list(context.cursor.undos))
    return set(map(_worktree_name, entries))


def note_merged(context: Context, names: Collection[str]) -> None:
    """What was done in these worktrees is now in the cursor's files, so it is undone there."""
    context.cursor.undos = context.write_list(
        _placed_here(context, done) if _worktree_name(done) in names else done
        for done in context.read_list(context.cursor.undos)
    )


def _is_own_beginning(context: Context, done: Done) -> bool:
    return (
        done.get("is_unfinished", False)
        and done["step"] == context.cursor.step
        and context.heap.get(done["frame"]["call"])["id"] == context.call["id"]
    )


def _forget_beginning(context: Context) -> None:
    """It is the newest entry, unless a workflow was started under the step."""
    cursor, newer = context.cursor, list[Done]()
    key = cursor.undos
    while key is not None:
        done, key = context.heap.get(key)
        if _is_own_beginning(context, done):
            cursor.undos = context.write_list(reversed(newer), key)
            return
        newer.append(done)


def entries_of(context: Context, key: Key | None) -> list[Done]:
    """A cursor's list, in a form that is right outside its branch too."""
    mark = context.state.no_return_in.get(context.path, 0)
    entries: list[Done] = context.read_list(key)
    return [e | {"is_closed": True} if e["number"] <= mark else e for e in entries]


def hand_up(branch: Context, parent: Context) -> None:
    """Give the list of a branch that has ended to its parent."""
    state, entries = branch.state, entries_of(branch, branch.cursor.undos)
    parent.cursor.undos = parent.write_list(entries, parent.cursor.undos)
    marks = state.no_return_in.items()
    state.no_return_in = {path: mark for path, mark in marks if path != branch.path}


def amend(
    context: Context, frame: Frame, step: str, right: Mapping[str, Binding]
) -> None:
    """A person has corrected what the step set in that call, so its latest undo gets that too."""
    heap, entries = context.heap, context.read_list(context.cursor.undos)
    call = heap.get(frame["call"])["id"]
    for at, done in reversed(list(enumerate(entries))):
        if done.get("is_unfinished"):
            continue
        if done["step"] == step and heap.get(done["frame"]["call"])["id"] == call:
            bindings = context.bindings_of(done["frame"])
            own = {name: bindings.get(name, {}) | each for name, each in right.items()}
            entries[at] = done | {
                "frame": done["frame"] | {"values": heap.put(bindings | own)}
            }
            context.cursor.undos = context.write_list(entries)
            return


def waived_in_row(context: Context, target: str) -> list[str] | None:
    """A person's approval holds for each of several consecutive irreversible steps, but only once."""
    step = context.step
    if step.irreversible and "row" in (context.cursor.waived or ()):
        return None if leads_back(context.workflow, step, target) else ["repeat", "row"]
    return None


def _is_closed(context: Context, done: Done) -> bool:
    state = context.state
    mark = max(state.no_return, state.no_return_in.get(context.path, 0))
    return done.get("is_closed", False) or done["number"] <= mark


def still_open(context: Context, entries: Iterable[Done]) -> list[Done]:
    """Those that succeeded and lie past the last point of no return, oldest first."""
    live = (
        each
        for each in entries
        if not (each.get("is_unfinished") or _is_closed(context, each))
    )
    return sorted(live, key=lambda each: each["number"])


def item_of(heap: Heap, loop: Loop) -> str:
    """The present item of a `for_each`, short enough for a message."""
    left = loop.get("left")
    item = heap.get(left)[0] if left else heap.get(loop["items"])[loop["index"]]
    text = json.dumps(item, ensure_ascii=False)
    return (
        text
        if len(text) <= _ITEM_SHOWN
        else f"item {loop['index'] + 1}: {text[:_ITEM_SHOWN]}…"
    )


def name_of(context: Context, done: Done) -> str:
    """The step, with the item of each `for_each` that it was in."""
    loops = (frame["loop"] for frame in context.frames(done["frame"]))
    items = [item_of(context.heap, loop) for loop in loops if loop]
    return f"`{done['step']}`" + (f" ({', '.join(reversed(items))})" if items else "")


def names_of(context: Context, entries: Iterable[Done]) -> str:
    return ", ".join(dict.fromkeys(name_of(context, each) for each in entries))


def tell_of_left(context: Context, entries: Sequence[Done]) -> None:
    """Name the steps that may have acted, and whose undo will not run."""
    unfinished = [each for each in entries if each.get("is_unfinished")]
    closed = (
        each
        for each in entries
        if _is_closed(context, each) and not each.get("is_unfinished")
    )
    for name in dict.fromkeys(name_of(context, each) for each in unfinished):
        leave(
            context,
            f"{name} began but did not succeed, so it is not undone. See what it did.",
        )
    if names := names_of(context, closed):
        leave(
            context, f"Not undone, as a later irreversible step has no undo: {names}."
        )
    own = (context.cursor.worktree or {}).get("name")
    unmerged = (e for e in still_open(context, entries) if _worktree_name(e) != own)
    # Once the run has gone on from the fork, someone may have taken that work over.
    if not context.cursor.fork and (names := names_of(context, unmerged)):
        leave(
            context,
            f"Undone only in its own worktree, so anything merged by hand stays: {names}.",
        )


def leave(context: Context, remark: str) -> None:
    """Say what stays as it is."""
    context.say(remark)
    context.log("left", message=remark)


def begin(context: Context, since: int, then: list[Any]) -> bool:
    """Undo what has succeeded after that clock, and `then` go on. False if there is nothing."""
    cursor = context.cursor
    entries, cursor.undos = split(context, cursor.undos, after=since)
    tell_of_left(context, entries)
    todo = context.write_list(still_open(context, entries))
    if todo:
        cursor.undoing = Undoing(
            todo=todo,
            then=then,
            frame=cursor.frame(),
            fork=cursor.fork,
            feedback=cursor.feedback,
        )
        if cursor.worktree:
            cursor.undoing["worktree"] = cursor.worktree
        go_to_next(context)
    return bool(todo)


def is_aborting(root: Context) -> bool:
    """Whether the run is undoing its steps, and then ends as aborted."""
    undoing = root.state.cursor.undoing
    return undoing is not None and undoing["then"] == ["abort"]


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
    own = cursor.undoing.get("worktree", {})  # which has the run's `git_branch`
    cursor.worktree = (own | done.get("worktree", {})) or None
    if done.get("was_cut_off"):
        stop(context, "was cut off, or has failed before.")
    return True


def put_back(context: Context) -> None:
    cursor, place = context.cursor, context.cursor.undoing
    assert place is not None
    context.go(cursor.step, place["feedback"])
    context.switch(place["frame"])
    cursor.undoing, cursor.fork, cursor.entered = None, place["fork"], True
    cursor.worktree = place.get("worktree")


def stop(context: Context, what_happened: str) -> None:
    assert context.cursor.undoing is not None
    done = context.heap.get(context.cursor.undoing["todo"])[0]
    message = (
        f"The undo of {name_of(context, done)} {what_happened}\n"
        "`retry` runs it again, `done` says that it is undone, and `abort` leaves the rest as it is."
    )
    context.halt(reason="undo-failed", message=message)
