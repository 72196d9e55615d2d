"""What a run checks at an irreversible step, beyond what the compiler has proved."""

import json
from collections.abc import Sequence

from ..heap import text_key
from ..parts import Step
from .arrival import leaves
from .context import Context
from .effects import HashPath, Work


def note_files(context: Context, names: Sequence[str]) -> Work[None]:
    """Remember the content of the files in these values, as they are being checked."""
    workflow = context.workflow
    for name in names:
        if name not in context.bindings or name not in workflow.guarded_paths:
            continue
        hashes = {}
        for leaf, holder, slot in leaves(
            workflow.types[name], context.read([name]), name
        ):
            if leaf.kind == "path":
                hashes[holder[slot]] = yield HashPath(holder[slot])
        context.keep(
            context.bindings | {name: context.bindings[name] | {"hashes": hashes}}
        )


def may_begin(context: Context, step: Step) -> Work[bool]:
    """Record that the step begins, or else stop for a person."""
    state, names = context.state, step.reads()
    waived = state.waived or []
    for name in names if "changed" not in waived else ():
        for path, checked in context.bindings.get(name, {}).get("hashes", {}).items():
            if checked != (yield HashPath(path)):
                message = f"`{path}` has changed since it was checked, and `{step.id}` can't be undone."
                context.halt(reason="changed", message=message, value=name)
                return False

    occasion = [context.workflow.name, step.id, context.read(names)]
    fingerprint = text_key(json.dumps(occasion, sort_keys=True))
    performed = context.heap.get(state.performed or "J[]")
    if fingerprint not in performed:
        state.performed = context.heap.put([*performed, fingerprint])
    elif "repeat" not in waived:
        message = (
            f"The irreversible step `{step.id}` has already run with these values."
        )
        context.halt(reason="repeat", message=message)
        return False
    return True


def hand_out(context: Context, ticket: int) -> Work[None]:
    """Record that a handler is about to perform the waiting irreversible step."""
    context.require_ticket(ticket)
    if context.state.handed_out:
        yield from lose_outcome(context, ticket, "an earlier attempt never answered")
    else:
        context.state.handed_out = True
        context.log("handed-out")


def lose_outcome(context: Context, ticket: int, cause: str) -> Work[None]:
    """The handler of the waiting irreversible step gave no usable answer."""
    context.require_ticket(ticket)
    message = f"The irreversible step `{context.state.step}` may or may not have taken effect: {cause}"
    context.halt(reason="outcome-unknown", message=message)
    yield from ()
