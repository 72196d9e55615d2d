"""Comparing two versions of a run's workflows apart from their wording, and switching to one."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from ..engine.context import Context
from ..engine.effects import HashSources, Work
from ..engine.state import Activation, Frame, Pin
from ..model.expressions import Expr, Rule
from ..model.headers import Header, header_of
from ..model.text import Text
from ..model.types import Type
from ..model.workflow import Step, Workflow


def substance(part: Any) -> Any:
    """A part as plain data, without its wording. Snapshots hold a hash of this."""
    return as_data(part, str)


def as_data(part: Any, spell: Callable[[str], str]) -> Any:
    def plain(inner: Any) -> Any:
        return as_data(inner, spell)

    match part:
        case Workflow():
            steps = sorted(part.steps.items())
            return plain([part.start, part.inputs, part.outputs, dict(steps)])
        case Step():
            # `renewed_by` follows from the transitions.
            left_out = ("title", "text", "renewed_by")
            keys = [each.name for each in fields(part) if each.name not in left_out]
            data = {key: plain(getattr(part, key)) for key in keys}
            choices = part.choices
            return data | {
                "kind": part.kind,
                "choices": {to: sorted(choices[to]) for to in choices},
            }
        case Type():
            data = {
                key: plain(value) for key, value in vars(part).items() if key != "help"
            }
            return data | {"default": None if part.required else [part.default]}
        case Rule():
            return plain([part.require, part.layer, part.blame])
        case Expr():
            return spell(part.source)
        case Text():
            return [
                each if isinstance(each, str) else plain(vars(each))
                for each in part.pieces()
            ] + [getattr(part, "interpreter", None)]
        case Mapping():
            return {str(key): plain(value) for key, value in part.items()}
        case tuple() | list():
            return [plain(each) for each in part]
    return part


def pins_for(
    context: Context, frames: list[Frame], versions: dict[int, Pin]
) -> list[Pin]:
    """The version for each frame: the one given for its call, or else its caller's."""
    pins: list[Pin] = []
    for frame in reversed(frames):
        call: Activation = context.heap.get(frame["call"])
        pin = call["workflow"]
        if pin["file"]:
            given = versions.get(call["id"], pin)
            pin = given if given["file"] == pin["file"] else pin
        else:
            pin = pin | {"program": pins[-1]["program"]}
        pins.append(pin)
    return pins[::-1]


def restack(context: Context, frames: list[Frame], pins: list[Pin]) -> Frame:
    caller = None
    for frame, pin in zip(reversed(frames), reversed(pins), strict=True):
        call = context.heap.get(frame["call"]) | {"workflow": pin, "caller": caller}
        moved: Frame = frame | {"call": context.heap.put(call)}
        caller = context.heap.put(moved)
    return moved


def versions_of(
    context: Context, old: Pin, new: Pin
) -> Work[tuple[dict[str, Workflow], dict[str, Workflow]]]:
    """Two programs to compare. Whatever a newer compiler makes of the same sources is no change."""
    before, after = context.program(old), context.program(new)
    was, now = (context.heap.get(pin["program"]) for pin in (old, new))
    for name in was.keys() & now.keys():
        one, other = (header_of(context.heap.text(side[name])) for side in (was, now))
        if (
            one
            and other
            and before[name].callees == after[name].callees
            and (yield from _have_same_sources(one, other))
        ):
            before[name] = after[name]
    return before, after


def _have_same_sources(old: Header, new: Header) -> Work[bool]:
    if not (old.is_intact and new.is_intact and old.sources == new.sources):
        return False
    if old.sections and new.sections:
        return old.sections == new.sections
    if new.whole_hash:
        return old.whole_hash == new.whole_hash
    # An earlier release hashed the files whole, so only they can tie the two together.
    hashes: list[str] = yield HashSources(tuple(new.sources))
    return hashes == [old.whole_hash, *(each.hash for each in new.sections)]


def relink(context: Context, pin: Pin) -> None:
    """Put the run on a version that is known to differ in wording alone."""
    frames = list(context.frames())
    context.switch(restack(context, frames, pins_for(context, frames, {0: pin})))
