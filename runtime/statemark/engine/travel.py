"""Moving a run other than along a transition: back in time, or onto a new version."""

from collections.abc import Iterator, Mapping, Sequence

from ..errors import Refused, did_you_mean
from ..fitting import can_run_commands
from ..headers import header_of
from ..parts import Call, Type, Workflow
from ..risk import is_guard, program_risks
from ..values import label
from .arrival import admit, is_same, link
from .context import Context
from .core import advance
from .effects import Work
from .state import Activation, Binding, Event, Frame, Pin


def timeline(history: Sequence[Event]) -> Iterator[Event]:
    """The events that still count, newest first. Going back has undone the others."""
    undone_from = None
    for event in reversed(history):
        if undone_from is not None and event["clock"] >= undone_from:
            continue
        undone_from = event["to"] if event["event"] == "back" else None
        yield event


def rewind(
    context: Context, history: Sequence[Event], step: str, by: str | None
) -> Work[None]:
    """Go back to the latest visit of `step`, or of `workflow:step`."""
    state = context.state
    if state.status == "aborted":
        raise Refused("ended", "This run was aborted. Start a new one.")
    visits = [event for event in timeline(history) if event["event"] == "visit"]
    visit = next(
        (v for v in visits if step in (v["step"], f"{v['workflow']}:{v['step']}")), None
    )
    if visit is None:
        hint = did_you_mean(step, {each["step"] for each in visits})
        raise Refused(
            "bad-target", f"This run has not come through a step `{step}`.{hint}"
        )

    now = {_id(context, frame): frame for frame in context.frames()}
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
            if e.get("left") == _id(context, frame)
        )
        present = now.get(_id(context, frame))
        frame["counts"] = present["counts"] if present else next(left, frame["counts"])

    obstacles = []
    if state.stop is not None:
        obstacles.append("the run has stopped for a person")
    elif visit["clock"] <= state.barrier:
        obstacles.append(
            "that goes back onto or past an irreversible step or a person's answer"
        )
    calls: list[Activation] = [
        context.heap.get(frame["call"]) for frame in now.values()
    ]
    if any(each["under"] and each["id"] >= visit["clock"] for each in calls):
        obstacles.append("that leaves a workflow that was started under a step")

    # The run may have been migrated since, and must not slip back onto the old version.
    versions = {each["id"]: each["workflow"] for each in calls}
    pins = _pins(context, frames, versions)
    obstacles += yield from _check_move(
        context, history[: history.index(visit)], frames, pins
    )
    _require_person(obstacles, by, "Rewinding")

    for index, pin in enumerate(pins):
        frames[index] = yield from _with_new_inputs(context, frames[index], pin)
    context.log("back", to=visit["clock"], target=visit["step"], by=by, rewind=True)
    context.switch(_restack(context, frames, pins))
    state.messages, state.result, state.streak, state.parked = None, None, 0, False
    if obstacles:
        state.barrier = state.clock
    # A person who goes back onto an irreversible step has given the word to repeat it.
    context.go(visit["step"], waived=["repeat"] if obstacles else None)
    yield from advance(context)


def migrate(context: Context, history: Sequence[Event], by: str | None) -> Work[None]:
    """Move every call on the stack onto the present version of its workflow."""
    state = context.state
    if not context.is_open:
        raise Refused("ended", f"This run has ended: it is {state.status}.")
    if state.status == "running":
        raise Refused("busy", "This run is between two steps. Resume it first.")
    frames = list(context.frames())
    versions: dict[int, Pin] = {}
    obstacles: list[str] = []
    for frame in frames:
        call: Activation = context.heap.get(frame["call"])
        old = call["workflow"]
        if old["file"]:  # it was linked by itself, and not along with its caller
            try:
                versions[call["id"]] = yield from link(
                    context, f"@/{old['file']}", keep_versions=False
                )
            except Refused as refusal:
                if refusal.code != "unknown-workflow" or call["caller"] is None:
                    raise
                continue  # a file written for this run, and since removed
            before, after = versions_of(context, old, versions[call["id"]])
            _keep_ban_on_scripts(context, call, after)
            # What it returns may feed a guard of the call that chose it.
            callers: dict[str, Workflow] = {}
            for below in [] if call["under"] else frames[frames.index(frame) + 1 :]:
                callers |= context.program(context.heap.get(below["call"])["workflow"])
            for name, risk in program_risks(before, after, callers):
                obstacles.append(f"in `{name}`, {risk.reason}")
    pins = _pins(context, frames, versions)
    obstacles += yield from _check_move(context, history, frames, pins)
    _require_person(obstacles, by, "Migrating")

    context.switch(_restack(context, frames, pins))
    # Only now, so that a default that names a workflow is linked to the new versions.
    for index, pin in enumerate(pins):
        frames[index] = yield from _with_new_inputs(context, frames[index], pin)
    context.switch(_restack(context, frames, pins))
    context.log("migrated", by=by if obstacles else None)
    state.ticket += 1  # an answer to the old wording is no answer to the new
    if obstacles:
        state.barrier = state.clock
    state.shown_before = True


def versions_of(
    context: Context, old: Pin, new: Pin
) -> tuple[dict[str, Workflow], dict[str, Workflow]]:
    """Two programs to compare. Whatever a newer compiler makes of the same sources is no change."""
    before, after = context.program(old), context.program(new)
    was, now = (context.heap.get(pin["program"]) for pin in (old, new))
    for name in was.keys() & now.keys():
        one, other = (header_of(context.heap.text(side[name])) for side in (was, now))
        if (
            one
            and one.is_intact
            and one == other
            and before[name].callees == after[name].callees
        ):
            before[name] = after[name]
    return before, after


def _keep_ban_on_scripts(
    context: Context, call: Activation, program: Mapping[str, Workflow]
) -> None:
    """A workflow that was accepted as `scripts = false` can't gain one by migrating."""
    if call["caller"] is None or call["under"]:
        return
    caller: Frame = context.heap.get(call["caller"])
    workflow = context.workflow_of(caller)
    step = workflow.steps[caller["step"]]
    assert isinstance(step, Call)
    name = step.workflow_from or ""
    tables = [workflow.inputs, *(each.outputs for each in workflow.steps.values())]
    if all(table[name].scripts for table in tables if name in table):
        return
    for reason in filter(None, map(can_run_commands, program.values())):
        raise Refused("misfit", f"`{name}` may run no commands, but now {reason}.")


def _with_new_inputs(context: Context, frame: Frame, pin: Pin) -> Work[Frame]:
    """The frame, with the default of each input that the new version adds."""
    workflow = context.load(context.module(pin))
    bindings: dict[str, Binding] = dict(context.heap.get(frame["values"]))
    for name, declared in workflow.inputs.items():
        if name not in bindings:
            bindings[name] = yield from admit(
                context, name, declared, declared.default, {}, workflow
            )
    return frame | {"values": context.heap.put(bindings)}


def relink(context: Context, pin: Pin) -> None:
    """Put the run on a version that is known to differ in wording alone."""
    frames = list(context.frames())
    context.switch(_restack(context, frames, _pins(context, frames, {0: pin})))


def _id(context: Context, frame: Frame) -> int:
    return int(context.heap.get(frame["call"])["id"])


def _require_person(obstacles: list[str], by: str | None, what: str) -> None:
    if obstacles and by is None:
        reasons = "; ".join(list(dict.fromkeys(obstacles))[:8])
        raise Refused("needs-person", f"{what} takes a person, because {reasons}.")


def _pins(context: Context, frames: list[Frame], versions: dict[int, Pin]) -> list[Pin]:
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


def _restack(context: Context, frames: list[Frame], pins: list[Pin]) -> Frame:
    caller = None
    for frame, pin in zip(reversed(frames), reversed(pins), strict=True):
        call = context.heap.get(frame["call"]) | {"workflow": pin, "caller": caller}
        moved: Frame = frame | {"call": context.heap.put(call)}
        caller = context.heap.put(moved)
    return moved


def _check_move(
    context: Context, history: Sequence[Event], frames: list[Frame], pins: list[Pin]
) -> Work[list[str]]:
    """Refuse a move that does not fit. Gives the reasons why it takes a person, if any."""
    problems, obstacles = [], []
    passes = [event for event in timeline(history) if event["event"] == "passed"]
    for frame, pin in zip(frames, pins, strict=True):
        old = context.workflow_of(frame)
        if pin["name"] not in context.heap.get(pin["program"]):
            problems.append(f"`{old.name}` is no longer called")
            continue
        new = context.load(context.module(pin))
        if new is old:
            continue
        bindings: dict[str, Binding] = context.heap.get(frame["values"])
        misfits = list(_misfits(old, new, frame["step"], bindings))
        if not misfits:
            misfits = yield from _forbidden_values(context, old, new, frame)
        problems += [f"in `{old.name}`, {misfit}" for misfit in misfits]
        own = [event for event in passes if event["call"] == _id(context, frame)]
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
    problems = []
    for name, binding in context.heap.get(frame["values"]).items():
        was, declared = (_declaration(each, name, binding) for each in (old, new))
        if declared is None or (was is not None and is_same(was, declared)):
            continue
        value = context.heap.get(binding["value"])
        try:
            yield from admit(
                context, name, declared, value, binding.get("pins", {}), new
            )
        except Refused as refusal:
            problems.append(f"a value no longer fits: {refusal.message.rstrip('.')}")
    return problems


def _declaration(workflow: Workflow, name: str, binding: Binding) -> Type | None:
    """The type at the place that set the value."""
    step = workflow.steps.get(binding.get("step", ""))
    table = step.declared() if step else workflow.inputs
    return table.get(name) or workflow.types.get(name)


def _misfits(
    old: Workflow, new: Workflow, at: str, bindings: dict[str, Binding]
) -> Iterator[str]:
    was, step = old.steps[at], new.steps.get(at)
    if step is None:
        yield f"the step `{at}` is gone"
    elif step.kind != was.kind:
        yield f"the step `{at}` was a {was.kind} and is now a {step.kind}"
    elif isinstance(step, Call) and isinstance(was, Call):
        if (step.workflow, step.workflow_from) != (was.workflow, was.workflow_from):
            yield f"the step `{at}` now calls another workflow"
        elif (step.for_each or was.for_each) and (step.for_each, step.save) != (
            was.for_each,
            was.save,
        ):
            yield f"the `for_each` of `{at}` has changed while it runs"
    for name in bindings:
        if name not in new.types:
            yield f"the value `{name}` is gone"
        elif label(new.types[name]) != label(old.types[name]):
            yield f"`{name}` was {label(old.types[name])} and is now {label(new.types[name])}"
    for name in new.inputs.keys() - bindings.keys():
        if new.inputs[name].required:
            yield f"there is a new input `{name}`, which has no default"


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
        is_shut = is_guard(step) and step.id not in open_guards
        for edge in step.edges():
            if edge.target not in seen and (edge.kind == "exhausted" or not is_shut):
                seen.add(edge.target)
                pending.append(edge.target)
    return goal in seen
