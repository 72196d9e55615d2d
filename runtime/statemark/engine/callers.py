"""The call stack, once it is more than one deep: giving the run back to a caller."""

from collections.abc import Iterator
from typing import cast

from ..model.workflow import Workflow
from . import failures
from .context import Context
from .effects import Work
from .state import Binding, Frame, Pin
from .step import Runnable


class Caller(Runnable):
    """A kind that pushes a call, and gets the run back when that call ends."""

    def passes(self, name: str) -> str | None:
        """The value that it hands on unchanged as this input of the callee."""
        raise NotImplementedError

    def objections(self, callee: Workflow) -> list[str]:
        """Why it could not call this workflow."""
        raise NotImplementedError

    def keep(
        self, context: Context, own: Frame, outputs: dict[str, Binding]
    ) -> Work[dict[str, Binding]]:
        """The outputs that it saves, checked while the callee is still on top."""
        raise NotImplementedError

    def succeed(self, context: Context, kept: dict[str, Binding], visit: int) -> None:
        raise NotImplementedError

    def recover(self, context: Context, error: str, visit: int) -> bool:
        """Take the route for a callee that failed. False if there is none."""
        raise NotImplementedError


def caller_in(context: Context, frame: Frame) -> Caller:
    return cast(Caller, context.workflow_of(frame).running[frame["step"]])


def has_room(context: Context) -> bool:
    depth = sum(repeats for _, repeats in context.call["stack"])
    return depth < context.state.max_depth


def succeed(context: Context, text: str, outputs: dict[str, Binding]) -> Work[None]:
    frame: Frame = context.heap.get(context.call["caller"] or "")
    caller = None if context.call["under"] else caller_in(context, frame)
    kept = (yield from caller.keep(context, frame, outputs)) if caller else {}
    give_back(context, text, kept)


def give_back(context: Context, text: str, kept: dict[str, Binding]) -> None:
    """Leave the call as a success, with the outputs that its caller saves."""
    left = context.call
    frame: Frame = context.heap.get(left["caller"] or "")
    context.say(text)
    _pop(context, frame, succeeded=True)
    if not left["under"]:
        caller_in(context, frame).succeed(context, kept, left["id"])


def recover(context: Context, error: str) -> bool:
    """Leave the call as a failure. False if its caller has no route for that."""
    left, frame = context.call, context.heap.get(context.caller or "")
    _pop(context, frame, succeeded=False)
    return left["under"] or caller_in(context, frame).recover(
        context, error, left["id"]
    )


def abandon(context: Context, text: str) -> None:
    """Fail every call of a branch, whatever routes they have for that."""
    while (key := context.caller) is not None:
        _pop(context, context.heap.get(key), succeeded=False)
    context.fail(text, text)


def _pop(context: Context, caller: Frame, succeeded: bool) -> None:
    left, cursor = context.call, context.cursor
    context.log("returned", succeeded=succeeded, left=left["id"], counts=cursor.counts)
    if cursor.tolerated and not succeeded:
        failures.forget_call(context)
    context.go(caller["step"])
    context.switch(caller)
    cursor.entered = True
    if left["under"]:
        outcome = "finished" if succeeded else "failed"
        name = left["workflow"]["name"]
        cursor.feedback = f"`{name}` has {outcome}. Back to this step."
        cursor.shown_before = True
        context.wait()


def with_pinned_callees(
    context: Context, entry: str, program: dict[str, str]
) -> dict[str, str]:
    pinned = context.heap.get(context.call["workflow"]["program"])
    if not any(name in pinned for name in program if name != entry):
        return program
    program = program | pinned | {entry: program[entry]}
    names = [entry]
    for name in names:
        callees = context.load(program[name]).callees
        names += [each for each in callees if each not in names]
    return {name: program[name] for name in names}


def known_workflows(context: Context) -> Iterator[Workflow]:
    """The workflows that the cursor is in or may yet call, as the run keeps them."""
    programs: dict[str, Pin] = {}
    for frame in context.frames():
        pins = [context.heap.get(frame["call"])["workflow"]]
        for binding in context.bindings_of(frame).values():
            pins += binding.get("pins", {}).values()
        programs |= {pin["program"]: pin for pin in pins}
    for pin in programs.values():
        yield from context.program(pin).values()


def step_in(context: Context, frame: Frame) -> Runnable:
    return cast(Runnable, context.workflow_of(frame).running[frame["step"]])
