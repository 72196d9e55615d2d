"""Moving a run onto the present version of its workflows."""

from collections.abc import Mapping, Sequence

from ..engine.callers import step_in
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.forks import BranchContext, Cursors, Outcome
from ..engine.guards import fingerprints
from ..engine.heap import Key, read_table, updated
from ..engine.inbox import has_event_for, orphans
from ..engine.linker import link
from ..engine.references import can_run_commands
from ..engine.state import Activation, Binding, Event, Frame, Pin
from ..engine.timers import time_in_step
from ..engine.undo import Done, still_open
from ..engine.values import validate
from ..errors import Refused, listing
from ..model.expressions import reads_of
from ..model.workflow import Step, Workflow
from ..steps.call import Call
from ..steps.for_each import ForEach
from ..steps.gate import RULE, Gate, broken
from ..steps.parallel import Parallel
from ..steps.wait import Wait
from .fit import (
    arms_of,
    check_move,
    move_stack,
    refitted,
    require_movable,
    require_person,
    timeline,
)
from .retype import Retyper, is_redeclared
from .risk import program_risks
from .versions import pins_for, versions_of


def migrate(
    root: Context,
    history: Sequence[Event],
    by: str | None,
    values: Mapping[str, object],
) -> Work[None]:
    """Move every call of every cursor onto the present version of its workflow.

    `values` are a person's, for new inputs and in place of values whose type has changed.
    """
    if not root.is_open:
        raise Refused("ended", f"This run has ended: it is {root.cursor.status}.")
    cursors, migration = Cursors(root), _Migration(history, values)
    places = [root, *map(cursors.open, sorted(cursors.table))]  # parents come first
    for place in places:
        require_movable(place)
        if place.cursor.status == "running":
            raise Refused("busy", "This run is between two steps. Resume it first.")
        if "asked" in (place.cursor.fork or ()):
            message = "This run is about to ask a branch again. Resolve its stop first."
            raise Refused("busy", message)
    for place in places:
        yield from migration.plan(place)
    for name in values.keys() - migration.replaced.keys():
        message = f"`{name}` is no new input, and no value of this run whose type has changed."
        raise Refused("bad-value", message)
    obstacles = migration.obstacles + ["it gives the run values"] * bool(values)
    require_person(obstacles, by, "Migrating")

    for place in places:
        yield from migration.move(place)
    yield from migration.move_actions(root)
    if lost := (yield from orphans(places)):
        message = f"The run holds events that no step would take: {listing(lost)}."
        raise Refused("misfit", message)
    for place in places:
        yield from _take_up(place)
        if obstacles:
            place.cursor.barrier = place.cursor.clock
    given = {"given": sorted(values)} if values else {}
    root.log("migrated", by=by if obstacles else None, **given)
    cursors.save()


class _Migration:
    """Plans each cursor's move, and then makes it. Cursors share the calls below their fork."""

    def __init__(self, history: Sequence[Event], values: Mapping[str, object]) -> None:
        self.history, self.values = history, values
        self.obstacles: list[str] = []  # the reasons why it takes a person
        self.replaced: dict[str, Key] = {}  # what each of `values` stands in for
        self._programs: dict[str, Key] = {}  # the new one of each workflow
        self._linked: dict[str, Pin] = {}  # by reference, so that all get one version
        self._stacks: dict[str, tuple[list[Frame], list[Pin]]] = {}  # by path
        self._moved: dict[str, Frame] = {}  # so that a shared frame stays shared
        self._ended: dict[str, list[Outcome]] = {}  # by the path of their fork

    @property
    def _replacements(self) -> dict[tuple[str, Key], object]:
        return {each: self.values[each[0]] for each in self.replaced.items()}

    def plan(self, place: Context) -> Work[None]:
        """Refuse a cursor that does not fit."""
        frames = list(place.frames())
        pins = pins_for(place, frames, (yield from self._versions(place, frames)))
        self._stacks[place.path] = frames, pins
        for program in {pin["program"] for pin in pins}:
            self._programs |= dict.fromkeys(place.heap.get(program), program)
        yield from self._check(place, frames, pins)
        new = place.pinned(pins[0])
        _require_held_answer_fits(place, new)
        if place.cursor.status != "forked":
            return
        if _shape(place.step) != _shape(new.steps[place.cursor.step].running):
            message = (
                f"The branches of `{place.cursor.step}` have changed while they run."
            )
            raise Refused("misfit", f"{message} Try again once they have joined.")
        if place.cursor.fork:
            # The values of the branches that have ended are still to arrive.
            ended = self._ended[place.path] = place.read_list(
                place.cursor.fork["outcomes"]
            )
            left = [each["frame"] | {"call": place.cursor.call} for each in ended]
            yield from self._check(place, left, pins[:1] * len(left))
            for outcome, frame in zip(ended, left, strict=True):
                outcome["frame"], step = frame, frame["step"]
                if _checked(new.steps[step]) - _checked(place.workflow.steps[step]):
                    self.obstacles.append(f"`{step}` has ended without its new check")

    def _versions(self, place: Context, frames: list[Frame]) -> Work[dict[int, Pin]]:
        """By call, the present version of each that was linked by itself, and not with its caller."""
        versions: dict[int, Pin] = {}
        for at, frame in enumerate(frames):
            call: Activation = place.heap.get(frame["call"])
            old = call["workflow"]
            if not old["file"] or old.get("in_worktree"):
                continue
            split = f"#steps={old['steps']}" if "steps" in old else ""
            reference = f"@/{old['file']}{split}"
            try:
                new = self._linked.get(reference) or (
                    yield from link(place, reference, keep_versions=False)
                )
            except Refused as refusal:
                if refusal.code != "unknown-workflow" or call["caller"] is None:
                    raise
                continue  # a file written for this run, and since removed
            versions[call["id"]] = self._linked[reference] = new
            if call["caller"] is None and place.path:  # the root has weighed its risks
                continue
            before, after = yield from versions_of(place, old, new)
            _keep_ban_on_scripts(place, call, after)
            # What it returns may feed a guard of the call that chose it.
            callers: dict[str, Workflow] = {}
            for below in [] if call["under"] else frames[at + 1 :]:
                callers |= place.program(place.heap.get(below["call"])["workflow"])
            for name, risk in program_risks(before, after, callers):
                self.obstacles.append(f"in `{name}`, {risk.reason}")
        return versions

    def _check(
        self, place: Context, frames: list[Frame], pins: list[Pin]
    ) -> Work[None]:
        """Put the person's values into the frames, and refuse those that still don't fit."""
        for at, pin in enumerate(pins if self.values else ()):
            if pin["name"] in place.heap.get(pin["program"]):
                frames[at] = yield from self._given(
                    place, frames[at], place.pinned(pin)
                )
        own = self._history_of(place)
        self.obstacles += yield from check_move(place, own, frames, pins)

    def _history_of(self, place: Context) -> list[Event]:
        """The events of the cursor and of those above it, as if they were one."""
        paths = {each.path for each in place.lineage()}
        return [
            {key: value for key, value in event.items() if key != "branch"}
            for event in self.history
            if event.get("branch", "") in paths
        ]

    def _given(self, place: Context, frame: Frame, new: Workflow) -> Work[Frame]:
        old, bindings = place.workflow_of(frame), place.bindings_of(frame)
        for name, value in self.values.items():
            was = bindings.get(name)
            if was and is_redeclared(old, new, name, was):
                _require_unused(place, frame, name)
                retyper = Retyper(place, old, new, {(name, was["value"]): value})
                bindings[name] = yield from retyper.binding(name, was)
            elif not was and name in new.inputs and name not in old.inputs:
                declared = new.inputs[name]
                bindings[name] = yield from validate(
                    place, name, declared, value, {}, new
                )
            else:
                continue
            replaced = was["value"] if was else ""
            if self.replaced.setdefault(name, replaced) != replaced:
                message = f"This run holds several values called `{name}`, so one can't replace them."
                raise Refused("misfit", message)
        return frame | {"values": place.heap.put(bindings)}

    def move(self, place: Context) -> Work[None]:
        (frames, pins), given = self._stacks[place.path], self._replacements
        cursor, old = place.cursor, place.workflow
        yield from move_stack(place, frames, pins, given, self._moved)
        if cursor.unanswered:
            retyper = Retyper(place, old, place.workflow, given)
            cursor.unanswered = yield from retyper.table(cursor.unanswered)
        if isinstance(place, BranchContext):
            place.origin["call"] = place.lineage()[-2].cursor.call
        if cursor.fork and (ended := self._ended.get(place.path)):
            for each in ended:
                frame = yield from refitted(place, each["frame"], pins[0], given, {})
                each["frame"] = frame | {"call": cursor.call}
            cursor.fork = cursor.fork | {"outcomes": place.write_list(ended)}
        undos: list[Done] = place.read_list(cursor.undos)
        for done in undos:
            done["frame"] = yield from self._undo_frame(place, done["frame"])
        cursor.undos = place.write_list(undos)
        if self.values:
            top, events = cursor.frame(), [*timeline(self._history_of(place))]
            for frame in list(place.frames()):
                place.switch(frame)
                _require_passed_rules_hold(place, events, self.values)
            place.switch(top)

    def _newer(self, context: Context, frame: Frame) -> Work[Frame | None]:
        """A frame of the past as the new version has it, if it still has that step."""
        heap, call = context.heap, context.heap.get(frame["call"])
        pin: Pin = call["workflow"]
        if (program := self._programs.get(pin["name"])) is None:
            return None
        pin = call["workflow"] = pin | {"program": program}
        steps = context.load(context.module(pin)).steps
        if frame["step"] not in steps or (
            "step" in pin and not isinstance(steps.get(pin["step"]), ForEach)
        ):
            return None
        old, new = context.workflow_of(frame), context.pinned(pin)
        retyper = Retyper(context, old, new, self._replacements)
        bindings = yield from retyper.bindings(frame["values"])
        return frame | {"call": heap.put(call), "values": heap.put(bindings)}

    def _undo_frame(self, place: Context, frame: Frame) -> Work[Frame]:
        """A script keeps its text and values. A function is the deployed one, and takes the new types."""
        was = step_in(place, frame)
        if not (was.is_function and (newer := (yield from self._newer(place, frame)))):
            return frame
        now, reads = step_in(place, newer), {*was.reads()}
        lost = place.bindings_of(frame).keys() - place.bindings_of(newer).keys()
        fits = now.is_function and {*now.reads()} == reads and not lost & reads
        return newer if fits else frame

    def move_actions(self, root: Context) -> Work[None]:
        """Record what irreversible steps have done in the new types too, so that a repeat is seen."""
        if root.state.performed is None:
            return
        performed, added = read_table(root.heap, root.state.performed), list[str]()
        for visit in (each for each in self.history if each["event"] == "visit"):
            call, values = visit["frame"]
            frame = Frame(
                call=call, step=visit["step"], values=values, counts={}, loop=None
            )
            if (
                step_in(root, frame).irreversible
                and _fingerprints_at(root, frame)[0] in performed
                and (newer := (yield from self._newer(root, frame)))
            ):
                added += _fingerprints_at(root, newer)
        if new := dict.fromkeys(each for each in added if each not in performed):
            table = root.state.performed
            root.state.performed = updated(root.heap, table, performed | new, new)


def _fingerprints_at(context: Context, frame: Frame) -> list[str]:
    workflow, bindings = context.workflow_of(frame), context.bindings_of(frame)
    names = bindings.keys() & workflow.acted_on(step_in(context, frame))
    values = {name: context.heap.get(bindings[name]["value"]) for name in names}
    return fingerprints(workflow.name, frame["step"], values)


def _require_unused(place: Context, frame: Frame, name: str) -> None:
    """Refuse to replace a value that has decided which branches or items now run."""
    step = step_in(place, frame)
    if (
        isinstance(step, Call) and frame["loop"] and name in reads_of(step.for_each)
    ) or (isinstance(step, Parallel) and place.cursor.fork and name in step.reads()):
        message = f"`{step.id}` has begun with the old `{name}`."
        raise Refused("misfit", f"{message} Try again once that step has ended.")


def _require_passed_rules_hold(
    context: Context, events: Sequence[Event], given: Mapping[str, object]
) -> None:
    """Refuse a value that a gate would have rejected, where that gate passed the one it replaces."""
    overridden = {(e["clock"], e["check"]) for e in events if "check" in e}
    for event in events:
        is_own = event["event"] == "passed" and event["call"] == context.call["id"]
        gate = context.workflow.steps.get(event["step"]) if is_own else None
        for rule in gate.rules if isinstance(gate, Gate) else ():
            bindings: list[Binding | None]
            bindings = [context.bindings.get(name) for name in rule.require.reads]
            if (
                given.keys() & rule.require.reads
                and all(b and b.get("clock", 0) <= event["clock"] for b in bindings)
                and (event["clock"], RULE + rule.require.source) not in overridden
                and (why := broken(context, rule))
            ):
                message = f"The gate `{event['step']}` would not have passed that value"
                raise Refused("bad-value", f"{message}: {why[1]}")


def _checked(step: Step) -> set[str]:
    """The targets that it leads to only past a check or a person."""
    return {edge.target for edge in step.exits() if edge.is_checked}


def _shape(fork: Step) -> object:
    """All that an open fork's record was worked out from."""
    is_parallel = bool(getattr(fork, "parallel", None))
    return arms_of(fork), getattr(fork, "need", None), is_parallel, fork.worktree


def _take_up(context: Context) -> Work[None]:
    """Have a cursor that has moved wait at its step as the new version would."""
    cursor = context.cursor
    done = still_open(context, context.read_list(cursor.undos))
    if steps := dict.fromkeys(each["step"] for each in done):
        context.say(f"What has succeeded keeps the undo that it had: {listing(steps)}.")
    if cursor.status == "forked":
        return
    yield from _keep_time(context)
    # An answer to the old wording is no answer to the new, but a handler's work is done by then.
    if not (cursor.in_call or cursor.handed_out):
        context.issue_ticket()
    # A workflow may have gained a brief, which is shown with the step.
    pins = (context.heap.get(each["call"])["workflow"] for each in context.frames())
    names = (
        pin["name"] for pin in pins if context.load(context.module(pin)).brief.lines
    )
    shown_with = 0 if context.step.is_function else cursor.ticket
    context.state.briefed = dict.fromkeys(names, shown_with) | context.state.briefed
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
