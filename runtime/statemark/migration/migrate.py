"""Moving a run onto the present version of its workflows."""

from collections.abc import Mapping, Sequence

from ..engine.context import Context
from ..engine.effects import Work
from ..engine.inbox import has_event_for, orphans
from ..engine.linker import link
from ..engine.references import can_run_commands
from ..engine.state import Activation, Event, Frame, Pin
from ..engine.timers import time_in_step
from ..engine.undo import still_open
from ..errors import Refused, listing
from ..model.workflow import Workflow
from ..steps.wait import Wait
from .fit import check_move, require_no_fork, require_person, with_new_inputs
from .risk import program_risks
from .versions import pins_for, restack, versions_of


def migrate(context: Context, history: Sequence[Event], by: str | None) -> Work[None]:
    """Move every call on the stack onto the present version of its workflow."""
    cursor = context.cursor
    if not context.is_open:
        raise Refused("ended", f"This run has ended: it is {cursor.status}.")
    require_no_fork(context)
    if cursor.status == "running":
        raise Refused("busy", "This run is between two steps. Resume it first.")
    frames = list(context.frames())
    versions: dict[int, Pin] = {}
    obstacles: list[str] = []
    for frame in frames:
        call: Activation = context.heap.get(frame["call"])
        old = call["workflow"]
        if old["file"]:  # it was linked by itself, and not along with its caller
            split = f"#steps={old['steps']}" if "steps" in old else ""
            try:
                versions[call["id"]] = yield from link(
                    context, f"@/{old['file']}{split}", keep_versions=False
                )
            except Refused as refusal:
                if refusal.code != "unknown-workflow" or call["caller"] is None:
                    raise
                continue  # a file written for this run, and since removed
            before, after = yield from versions_of(context, old, versions[call["id"]])
            _keep_ban_on_scripts(context, call, after)
            # What it returns may feed a guard of the call that chose it.
            callers: dict[str, Workflow] = {}
            for below in [] if call["under"] else frames[frames.index(frame) + 1 :]:
                callers |= context.program(context.heap.get(below["call"])["workflow"])
            for name, risk in program_risks(before, after, callers):
                obstacles.append(f"in `{name}`, {risk.reason}")
    pins = pins_for(context, frames, versions)
    obstacles += yield from check_move(context, history, frames, pins)
    _require_held_answer_fits(context, context.pinned(pins[0]))
    require_person(obstacles, by, "Migrating")

    context.switch(restack(context, frames, pins))
    # Only now, so that a default that names a workflow is linked to the new versions.
    for index, pin in enumerate(pins):
        frames[index] = yield from with_new_inputs(context, frames[index], pin)
    context.switch(restack(context, frames, pins))
    if lost := (yield from orphans(context)):
        message = f"The run holds events that no step would take: {listing(lost)}."
        raise Refused("misfit", message)
    yield from _keep_time(context)
    done = still_open(context, context.unlink(cursor.undos))
    if steps := dict.fromkeys(each["step"] for each in done):
        context.say(f"What has succeeded keeps the undo that it had: {listing(steps)}.")
    context.log("migrated", by=by if obstacles else None)
    context.issue_ticket()  # an answer to the old wording is no answer to the new
    # A workflow may have gained a brief, which is shown with the step.
    names = (
        pin["name"] for pin in pins if context.load(context.module(pin)).brief.lines
    )
    shown_with = 0 if context.step.is_function else cursor.ticket
    context.state.briefed = dict.fromkeys(names, shown_with) | context.state.briefed
    if obstacles:
        cursor.barrier = cursor.clock
    cursor.shown_before = True


def _keep_time(context: Context) -> Work[None]:
    """Count the step's times from its entry still, and a deadline that is new from now."""
    step, cursor = context.step, context.cursor
    if not (step.deadline or cursor.status == "sleeping"):
        return
    since, now = yield from time_in_step(context)
    if not (isinstance(step, Wait) and cursor.status == "sleeping"):
        return
    if step.duration is not None:
        cursor.wake_at = since + step.duration
    elif step.event:
        cursor.wake_at = step.deadline and since + step.deadline
        if has_event_for(context):  # it may be one that the old version did not take
            cursor.wake_at = now
    else:
        end = since + (step.deadline or 0)
        cursor.wake_at = min(cursor.wake_at or now, now + step.every, end)


def _require_held_answer_fits(context: Context, new: Workflow) -> None:
    """Refuse if a verified step holds an answer, at a stop, that the new version would not verify."""
    step, answer = context.step, context.cursor.answer
    if answer is not None and not any(
        edge.target == answer
        and edge.is_checked
        and {*edge.sets} == {*step.choices[answer]}
        for edge in new.steps[step.id].exits()
    ):
        message = f"`{step.id}` holds an answer, `{answer}`, that the present version would not verify."
        raise Refused("misfit", f"{message} Resolve the stop first.")


def _keep_ban_on_scripts(
    context: Context, call: Activation, program: Mapping[str, Workflow]
) -> None:
    """Refuse to give a script to a workflow that was accepted as `scripts = false`."""
    if call["caller"] is None or call["under"]:
        return
    caller: Frame = context.heap.get(call["caller"])
    workflow = context.workflow_of(caller)
    step = workflow.steps[caller["step"]]
    name = step.callee_from or ""
    tables = [workflow.inputs, *(each.outputs for each in workflow.steps.values())]
    if all(table[name].scripts for table in tables if name in table):
        return
    for reason in filter(None, map(can_run_commands, program.values())):
        raise Refused("misfit", f"`{name}` may run no commands, but now {reason}.")
