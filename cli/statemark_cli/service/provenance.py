"""`why` and `blame`: where a value came from, and which step is at fault for it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from statemark import Call, Expr, Refused
from statemark.engine import blame
from statemark.engine.context import Context
from statemark.engine.state import Event, Frame
from statemark.engine.view import short_value
from statemark.errors import did_you_mean
from statemark.model.expressions import Computed
from statemark.model.workflow import Step

from .log import RunLog, is_in_line
from .operations import open_for_value
from .settings import Settings


def why(settings: Settings, run_id: str, name: str) -> dict[str, Any]:
    settings.backend.require("why")
    run = open_for_value(settings, run_id)
    return {
        "run": run.id,
        "name": name,
        "values": _lineage(
            run.context if run.branch else run.whole, run.history(), name
        ),
    }


def record_blame(
    settings: Settings, run_id: str, name: str, reason: str
) -> dict[str, Any]:
    settings.backend.require("blame")
    run = open_for_value(settings, run_id)
    # With no ticket, a branch is meant only if the run stands at its stop.
    place = run.context if run.branch or run.context.cursor.stop else run.whole
    event = _blame_event(place, run.history(), name, reason)
    run.remark(event)
    cause = {key: event[key] for key in ("value", "set_by", "lag")}
    return {"run": run.id, **cause, "escaped": event["amends"] is None}


_Value = tuple[Frame, str]  # a value, by its name in a frame


def _lineage(
    context: Context, history: Sequence[Event], name: str
) -> list[dict[str, Any]]:
    """List the value and then all that it was made from. `sources` are positions in the list."""
    finishes: dict[int, list[Event]] = {}
    for event in history:
        if event.get("kind") == "finish":
            finishes.setdefault(event["clock"], []).append(event)
    holder = next(
        (frame for frame in context.frames() if name in context.bindings_of(frame)),
        None,
    )
    if holder is None:
        raise _unknown(name, context.bindings)
    pending: list[_Value] = [(holder, name)]
    positions = {_identity(context, pending[0]): 0}
    nodes, log = [], RunLog(history)
    for frame, value in pending:
        frame = _before_the_join(context, frame, value)
        binding = context.bindings_of(frame)[value]
        workflow, sources = context.workflow_of(frame).name, []
        for source in _sources(context, finishes, frame, value):
            position = positions.setdefault(_identity(context, source), len(pending))
            pending += [source] * (position == len(pending))
            sources.append(position)
        nodes.append(
            {
                "name": value,
                "value": short_value(context.heap, binding["value"]),
                "workflow": workflow,
                "set_by": binding.get("step"),
                "given_by": log.giver(context.heap, workflow, value, binding["value"]),
                "clock": binding.get("clock"),
                "sources": sources,
            }
        )
    return nodes


def _before_the_join(context: Context, frame: Frame, name: str) -> Frame:
    """Return the frame with the values of the branch that set this one, if a branch did."""
    binding = context.bindings_of(frame)[name]
    join = context.heap.get(binding["join"]) if "join" in binding else {}
    for outcome in join.get("outcomes", ()):
        own = context.bindings_of(outcome["frame"]).get(name, {})
        # A person may have corrected it since.
        if outcome["label"] == binding["step"] and own.get("value") == binding["value"]:
            values: str = outcome["frame"]["values"]
            return frame | {"values": values}
    return frame


def _finish_of(
    context: Context, finishes: Sequence[Event], frame: Frame, step: str
) -> Event | None:
    """Find the event at which the step's callee ended. Branches share clocks, so several may be given."""
    heap = context.heap
    for finish in finishes:
        if "branch" not in finish:
            return finish
        caller = heap.get(heap.get(finish["frame"][0])["caller"])
        if caller["step"] == step and caller["call"] == frame["call"]:
            return finish
    return None


def _unknown(name: str, known: Iterable[str]) -> Refused:
    return Refused(
        "unknown-value", f"This run has no value `{name}`.{did_you_mean(name, known)}"
    )


def _identity(context: Context, value: _Value) -> tuple[object, ...]:
    frame, name = value
    binding = context.bindings_of(frame)[name]
    return frame["call"], name, binding.get("clock"), binding["value"]


def _reads(computed: Computed | None) -> Sequence[str]:
    return computed.names if isinstance(computed, Expr) else ()


def _calls(step: Step | None) -> TypeGuard[Call]:
    return bool(step and (step.callee or step.callee_from))


def _computed_by(step: Step | None) -> Mapping[str, Computed]:
    """Return the expressions that give a step's own values. Those of a call are its callee's."""
    return {} if _calls(step) else getattr(step, "values", {})


def _sources(
    context: Context, finishes: dict[int, list[Event]], frame: Frame, name: str
) -> Iterator[_Value]:
    heap = context.heap
    binding = context.bindings_of(frame)[name]
    names: Sequence[str] = ()
    if "step" not in binding:  # an input: what the caller passed, if there is one
        if caller := heap.get(frame["call"])["caller"]:
            frame = heap.get(caller)
            call = context.workflow_of(frame).running[frame["step"]]
            if isinstance(call, Call):
                given = {**call.values, **call.for_each}.get(name)
                names = _reads(given) or [*filter(None, [call.passes(name)])]
    else:
        step = context.workflow_of(frame).steps.get(binding["step"])
        frame = frame | {"values": binding["before"]}
        if name in (computed := _computed_by(step)):
            names = _reads(computed[name])
        elif step:
            names = step.reads()
        ended = finishes.get(binding["clock"], ())
        finish = _finish_of(context, ended, frame, binding["step"])
        if _calls(step) and name in step.save and not step.for_each and finish:
            frame = frame | {
                "call": finish["frame"][0],
                "values": finish["frame"][1],
                "step": finish["step"],
            }
            computed = _computed_by(context.workflow_of(frame).steps[finish["step"]])
            output = step.save[name]
            names = _reads(computed[output]) if output in computed else [output]
    bound = context.bindings_of(frame)
    return ((frame, each) for each in names if each in bound)


def _blame_event(
    context: Context, history: Sequence[Event], name: str, reason: str
) -> Event:
    """Make the event that records a wrong value. It amends the rejection that it explains, if any."""
    clock, stop = context.cursor.clock, context.cursor.stop
    path = context.path
    log = [each for each in history if is_in_line(each, path)]
    own = [each for each in log if each.get("branch", "") == path]
    rejections = [
        e for e in own if e["event"] == "rejected" and e["layer"] != "transient"
    ]
    last = rejections[-1] if rejections else None
    is_there = (
        last is not None
        and last["clock"] == clock
        and (stop is not None or not context.is_open)
    )
    settings = [e for e in log if e["event"] == "set" and name in e["values"]]
    known = {key for each in log for key in each.get("values", ())}
    # A rejection with no known cause is explained by a value that was set before it, and since undone.
    is_unexplained = (
        last is not None
        and last["set_by"] is None
        and any((e["event"], e["clock"]) == ("back", last["clock"]) for e in own)
        and any(each["clock"] < last["clock"] for each in settings)
    )
    amended = last if is_there or is_unexplained else None
    noticed = amended["clock"] if amended else clock

    if name in context.bindings and noticed == clock:
        cause = blame.cause_of(context, [name])
    elif earlier := [each for each in settings if each["clock"] <= noticed]:
        cause = blame.Cause(
            name, earlier[-1]["step"], earlier[-1]["workflow"], earlier[-1]["clock"]
        )
    elif name in known:
        cause = blame.Cause(name)
    else:
        raise _unknown(name, known)
    lag = None if cause.set_at is None else noticed - cause.set_at
    if amended and lag == 0:  # a `verify` counts as the step after the answer
        lag = 1
    place = {
        "clock": clock,
        "workflow": context.workflow.name,
        "step": context.cursor.step,
        **({"branch": path} if path else {}),
    }
    return {
        "event": "blamed",
        **place,
        **cause._asdict(),
        "lag": lag,
        "message": reason,
        "amends": amended and noticed,
    }
