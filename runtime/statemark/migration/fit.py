"""What `rewind` and `migrate` share: whether a call stack fits other versions, and moving it."""

from collections.abc import Iterable, Iterator, Sequence

from ..engine.callers import step_in
from ..engine.compute import compute, is_same
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.forks import is_joining
from ..engine.state import Binding, Event, Frame, Pin
from ..engine.values import ExpressionError, validate
from ..errors import Refused
from ..model.expressions import Computed, Expr
from ..model.subtyping import label
from ..model.workflow import Step, Workflow
from ..steps.call import Call, saved_type
from .retype import Replacements, Retyper
from .versions import restack


def timeline(history: Sequence[Event]) -> Iterator[Event]:
    """The events that still count, newest first. Going back has undone the others.

    Those of branches are left out, as each branch has a clock of its own.
    """
    undone_from = None
    for event in (each for each in reversed(history) if "branch" not in each):
        if undone_from is not None and event["clock"] >= undone_from:
            continue
        undone_from = event["to"] if event["event"] == "back" else None
        yield event


def require_movable(context: Context) -> None:
    """Refuse a cursor that is undoing its steps, or making or merging worktrees."""
    if context.cursor.undoing:
        raise Refused("busy", "This run is undoing its steps. See that through first.")
    if context.cursor.git_job or (context.is_open and is_joining(context)):
        raise Refused(
            "busy", "This run is at work on a worktree. See that through first."
        )


def move_stack(
    context: Context,
    frames: list[Frame],
    pins: list[Pin],
    given: Replacements,
    moved: dict[str, Frame],
) -> Work[None]:
    """Put the cursor on these versions. `moved` keeps a frame that cursors share the same for all."""
    frames = frames.copy()
    # First, so that a default that names a workflow is linked to the new versions.
    context.switch(restack(context, frames, pins))
    for at in reversed(range(len(frames))):
        if (key := context.heap.put(frames[at])) not in moved:
            inputs = yield from _new_inputs(context, frames[at:], pins[at:])
            moved[key] = yield from refitted(
                context, frames[at], pins[at], given, inputs
            )
        frames[at] = moved[key]
    context.switch(restack(context, frames, pins))


def _new_inputs(
    context: Context, frames: list[Frame], pins: list[Pin]
) -> Work[dict[str, Binding]]:
    """The top call's new inputs, as its caller passes them or else by their defaults."""
    old, new = context.workflow_of(frames[0]), context.pinned(pins[0])
    # An input that a failed step has unset stays so.
    known = {*old.inputs, *context.bindings_of(frames[0])}
    is_called = frames[1:] and not context.heap.get(frames[0]["call"])["under"]
    inputs, top = {}, context.cursor.frame()
    for name in (name for name in new.inputs if name not in known):
        declared = new.inputs[name]
        if is_called and (passed := _passed(context, frames[1], pins[1], name)):
            context.switch(restack(context, frames[1:], pins[1:]))
            try:
                inputs[name] = yield from compute(context, name, declared, passed, new)
            except ExpressionError as error:
                message = f"The new input `{name}` has no value ({_how_to_give(name)})."
                raise Refused("misfit", f"{message} {error}") from None
            context.switch(top)
        else:
            inputs[name] = yield from validate(
                context, name, declared, declared.default, {}, new
            )
    return inputs


def _passed(context: Context, caller: Frame, pin: Pin, name: str) -> Computed | None:
    step = context.pinned(pin).running[caller["step"]]
    assert isinstance(step, Call)
    own = step.passes(name)
    return step.values.get(name) or (Expr(own, (own,)) if own else None)


def refitted(
    context: Context,
    frame: Frame,
    pin: Pin,
    given: Replacements,
    inputs: dict[str, Binding],
) -> Work[Frame]:
    """The frame with these new inputs, and with its values as the new version types them."""
    heap, old, new = context.heap, context.workflow_of(frame), context.pinned(pin)
    retyper, call = Retyper(context, old, new, given), heap.get(frame["call"])
    call["inputs"] = yield from retyper.table(call["inputs"])
    values = yield from retyper.table(frame["values"])
    bindings = context.bindings_of(frame | {"values": values}) | inputs
    for binding in bindings.values():
        # A branch is asked again alone only beside the siblings that it had.
        was, now = (arms_of(_fork_behind(each, binding)) for each in (old, new))
        if was != now:
            binding.pop("join", None)
    return frame | {"call": heap.put(call), "values": heap.put(bindings)}


def _retyped(old: Workflow, new: Workflow, names: Iterable[str]) -> dict[str, str]:
    """Those of these values that have another type now, each with a sentence that says so."""
    both = (name for name in names if name in old.types and name in new.types)
    labels = {name: (label(old.types[name]), label(new.types[name])) for name in both}
    return {
        name: f"`{name}` was {was} and is now {now}"
        for name, (was, now) in labels.items()
        if was != now
    }


def _fork_behind(workflow: Workflow, binding: Binding) -> Step | None:
    step = workflow.steps.get(binding.get("step", ""))
    return workflow.steps.get(step.branch_of or "") if step else None


def arms_of(fork: Step | None) -> object:
    """What each of its branches sets, and when it runs."""
    return {
        arm.step: (arm.sets, arm.condition and arm.condition.source)
        for arm in getattr(fork, "branches", ())
    }


def call_id(context: Context, frame: Frame) -> int:
    return int(context.heap.get(frame["call"])["id"])


def require_person(obstacles: list[str], by: str | None, what: str) -> None:
    if obstacles and by is None:
        reasons = "; ".join(list(dict.fromkeys(obstacles))[:8])
        raise Refused("needs-person", f"{what} takes a person, because {reasons}.")


def check_move(
    context: Context, history: Sequence[Event], frames: list[Frame], pins: list[Pin]
) -> Work[list[str]]:
    """Refuse a move that does not fit. Gives the reasons why it takes a person, if any."""
    problems, obstacles = [], list[str]()
    passes = [event for event in timeline(history) if event["event"] == "passed"]
    for frame, pin in zip(frames, pins, strict=True):
        old = context.workflow_of(frame)
        if pin["name"] not in context.heap.get(pin["program"]):
            problems.append(f"`{old.name}` is no longer called")
            continue
        new = context.pinned(pin)
        if new is old:
            continue
        bindings: dict[str, Binding] = context.bindings_of(frame)
        misfits = list(_misfits(old, new, frame["step"], bindings))
        obstacles += _retyped(old, new, bindings).values()
        if not misfits:
            misfits = yield from _forbidden_values(context, old, new, frame)
        problems += [f"in `{old.name}`, {misfit}" for misfit in misfits]
        own = [event for event in passes if event["call"] == call_id(context, frame)]
        if not misfits and _skips_a_guard(old, new, frame["step"], bindings, own):
            obstacles.append(
                f"`{frame['step']}` in `{new.name}` now lies past a gate that this run has not passed"
            )
    if problems:
        reasons = "; ".join(dict.fromkeys(problems))
        raise Refused("misfit", f"The run does not fit the present version: {reasons}.")
    return obstacles


def _forbidden_values(
    context: Context, old: Workflow, new: Workflow, frame: Frame
) -> Work[list[str]]:
    """What the call holds, and the new version would not have taken."""
    problems, retyper = [], Retyper(context, old, new, {})
    for name, binding in context.bindings_of(frame).items():
        try:
            yield from retyper.binding(name, binding)
        except Refused as refusal:
            problem = f"{refusal.message.rstrip('.')} ({_how_to_give(name)})"
            problems.append(f"a value no longer fits: {problem}")
    try:
        yield from _validate_ended_items(context, new, frame)
    except Refused as refusal:
        problem = refusal.message.rstrip(".")
        problems.append(f"what an item has given no longer fits: {problem}")
    return problems


def _validate_ended_items(context: Context, new: Workflow, frame: Frame) -> Work[None]:
    was, now = step_in(context, frame), new.running[frame["step"]]
    if not (frame["loop"] and isinstance(was, Call) and isinstance(now, Call)):
        return
    for name in now.save:
        if is_same(saved_type(was, name), declared := saved_type(now, name)):
            continue
        for result in context.read_list(frame["loop"]["results"]):
            if saved := result.get("saved", {}).get(name):
                value, pins = context.heap.get(saved["value"]), saved.get("pins", {})
                yield from validate(context, name, declared, value, pins, new)


def _misfits(
    old: Workflow, new: Workflow, at: str, bindings: dict[str, Binding]
) -> Iterator[str]:
    was, step = old.steps[at], new.steps.get(at)
    if step is None:
        yield f"the step `{at}` is gone"
    elif step.branch_of and not was.branch_of:
        yield f"the step `{at}` is now a branch of `{step.branch_of}`"
    elif step.kind != was.kind:
        yield f"the step `{at}` was a {was.kind} and is now a {step.kind}"
    elif step.running.kind != was.running.kind:
        yield f"the step `{at}` has gained or lost a `for_each`"
    elif isinstance(step := step.running, Call) and isinstance(
        was := was.running, Call
    ):
        if (step.workflow, step.workflow_from) != (was.workflow, was.workflow_from):
            yield f"the step `{at}` now calls another workflow"
        elif (step.for_each or was.for_each) and _items(step) != _items(was):
            yield f"the `for_each` of `{at}` has changed while it runs"
    for name in (name for name in bindings if name not in new.types):
        yield f"the value `{name}` is gone"
    for name in new.inputs.keys() - bindings.keys() - old.inputs.keys():
        if new.inputs[name].required:
            yield f"the new input `{name}` has no default ({_how_to_give(name)})"


def _how_to_give(name: str) -> str:
    return f"a person can give it, with `migrate RUN {name}=VALUE`"


def _items(step: Call) -> object:
    """What the items that have ended were run with, and the types of what they gave."""
    saved = {name: label(each) for name, each in step.outputs.items()}
    return step.for_each, step.save, saved


def _skips_a_guard(
    old: Workflow,
    new: Workflow,
    at: str,
    bindings: dict[str, Binding],
    passes: list[Event],
) -> bool:
    """Whether only a gate or approval that the call has not passed leads to its step."""
    passed = {event["step"] for event in passes}
    # A pass vouches for the values of its time, not for those that were set later.
    current = {
        event["step"]
        for event in passes
        if all(
            bindings.get(name, {}).get("clock", 0) <= event["clock"]
            for name in event["checked"]
        )
    }
    allowed = current if _reaches(old, at, current) else passed
    return not _reaches(new, at, allowed) and _reaches(new, at, set(new.steps))


def _reaches(workflow: Workflow, goal: str, open_guards: set[str]) -> bool:
    seen, pending = {workflow.start}, [workflow.start]
    while pending:
        step = workflow.steps[pending.pop()]
        is_shut = step.id not in open_guards
        for edge in step.edges():
            if edge.target not in seen and not (edge.is_checked and is_shut):
                seen.add(edge.target)
                pending.append(edge.target)
    return goal in seen
