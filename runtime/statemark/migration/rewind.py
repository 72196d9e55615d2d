"""Moving a run back to an earlier visit."""

from collections.abc import Sequence

from ..engine.advance import advance
from ..engine.blame import with_later_inputs
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.heap import Key
from ..engine.state import Activation, Event, Frame
from ..errors import Refused, did_you_mean
from .fit import (
    call_id,
    check_move,
    move_stack,
    require_movable,
    require_person,
    timeline,
)
from .versions import pins_for


def rewind(
    context: Context, history: Sequence[Event], step: str, by: str | None
) -> Work[None]:
    """Go back to the latest visit of `step`, or of `workflow:step`."""
    cursor = context.cursor
    if cursor.status == "aborted":
        raise Refused("ended", "This run was aborted. Start a new one.")
    require_movable(context)
    if context.is_forked:
        raise Refused(
            "busy", "This run has open branches. Try again once they have joined."
        )
    visits = [event for event in timeline(history) if event["event"] == "visit"]
    # A step with a `for_each` of its own is gone back to as a whole.
    visits = [
        each
        for each in visits
        if each["kind"] != "undo"
        and "step" not in context.heap.get(each["frame"][0])["workflow"]
    ]
    visit = next(
        (v for v in visits if step in (v["step"], f"{v['workflow']}:{v['step']}")), None
    )
    if visit is None:
        hint = did_you_mean(step, {each["step"] for each in visits})
        if any("branch" in each and each["step"] == step for each in history):
            message = f"`{step}` ran in a branch. Rewind to the step that forked."
            raise Refused("bad-target", message)
        raise Refused(
            "bad-target", f"This run has not come through a step `{step}`.{hint}"
        )

    now = {call_id(context, frame): frame for frame in context.frames()}
    call, values = visit["frame"]
    top: Frame = {
        "call": call,
        "step": visit["step"],
        "values": values,
        "counts": {},
        "loop": None,
    }
    frames = list(context.frames(top))
    for frame in frames:  # counts don't roll back
        left = (
            e["counts"]
            for e in reversed(history)
            if e.get("left") == call_id(context, frame) and "branch" not in e
        )
        present = now.get(call_id(context, frame))
        frame["counts"] = present["counts"] if present else next(left, frame["counts"])
        if present and context.workflow_of(present) is not context.workflow_of(frame):
            frame["values"] = _with_migrated_values(context, frame, present)

    obstacles = []
    if cursor.stop is not None:
        obstacles.append("the run has stopped for a person")
    elif visit["clock"] <= cursor.barrier:
        obstacles.append(
            "that goes back onto or past an irreversible step or a person's answer"
        )
    since = history[history.index(visit) :]
    obstacles += (
        f"`{each['undid']}` has been undone since, and would not be done again"
        for each in since
        if each["event"] == "undone" and each["done_at"] < visit["clock"]
    )
    obstacles += (
        f"the event `{each['name']}` has been taken since, and must be sent again with a new id"
        for each in since
        if each["event"] == "took"
    )
    calls: list[Activation] = [
        context.heap.get(frame["call"]) for frame in now.values()
    ]
    if any(each["under"] and each["id"] >= visit["clock"] for each in calls):
        obstacles.append("that leaves a workflow that was started under a step")

    # The run may have been migrated since, and must not slip back onto the old version.
    versions = {each["id"]: each["workflow"] for each in calls}
    pins = pins_for(context, frames, versions)
    obstacles += yield from check_move(
        context, history[: history.index(visit)], frames, pins
    )
    require_person(obstacles, by, "Rewinding")

    context.log("back", to=visit["clock"], target=visit["step"], by=by, rewind=True)
    yield from move_stack(context, frames, pins, {}, {})
    cursor.messages, cursor.streak = None, 0
    context.state.result, context.state.parked = None, False
    if obstacles:
        cursor.barrier = cursor.clock
    # A person who goes back onto an irreversible step has given the word to repeat it.
    context.go(visit["step"], waived=["repeat"] if obstacles else None)
    yield from advance(context)


def _with_migrated_values(context: Context, frame: Frame, present: Frame) -> Key:
    """The frame's values, with those that a migration has added or replaced since."""
    values = with_later_inputs(context, frame["values"], present["values"])
    earlier = context.bindings_of(frame | {"values": values})
    for name, now in context.bindings_of(present).items():
        was = earlier.get(name)
        if (
            was
            and was.get("clock") == now.get("clock")
            and was["value"] != now["value"]
        ):
            earlier[name] = now
    return context.heap.put(earlier)
