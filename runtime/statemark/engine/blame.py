"""Tracing a wrong value to the step that set it, and going back there to retry or correct it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import Refused, bad_target, listing
from ..model.workflow import Step
from . import failures, undo
from .callers import caller_in
from .compute import carried
from .context import Context
from .effects import Work
from .guards import note_approved, note_checked, note_given
from .heap import Key, read_table
from .state import Binding, Frame
from .values import require_known_values, validate


class Origin(NamedTuple):
    """Where a value was set. Its binding has no `step` if it is an input."""

    frame: Frame
    workflow: str
    name: str
    binding: Binding
    peers: tuple[str, ...] = ()  # the branches to ask again along with its own


class Cause(NamedTuple):
    """What is known of a mistake. Nothing here is a guess: unknown parts are None."""

    value: str | None = None
    set_by: str | None = None
    set_in: str | None = None
    set_at: int | None = None


def trace(context: Context, name: str) -> Origin:
    """Follow a value up through the calls that merely passed it on."""
    frames = context.frames()
    origin = Origin(next(frames), context.workflow.name, name, context.bindings[name])
    for frame in frames:
        if "step" in origin.binding:
            break
        is_under = context.heap.get(origin.frame["call"])["under"]
        passed = None if is_under else caller_in(context, frame).passes(origin.name)
        if passed is None:
            break
        binding = context.bindings_of(frame)[passed]
        origin = Origin(frame, context.workflow_of(frame).name, passed, binding)
    return origin


def suspects_among(context: Context, names: Sequence[str]) -> list[str]:
    """The values to blame when a check names none: what it read, inputs aside."""
    bound = [name for name in dict.fromkeys(names) if name in context.bindings]
    return [name for name in bound if "step" in context.bindings[name]] or bound


def cause_of(context: Context, suspects: Sequence[str]) -> Cause:
    value = suspects[0] if len(suspects) == 1 else None
    origins = [trace(context, name) for name in suspects]
    origins = [origin for origin in origins if "step" in origin.binding]
    if len({(each.binding["clock"], each.binding["step"]) for each in origins}) != 1:
        return Cause(value)
    workflow, binding = origins[0].workflow, origins[0].binding
    return Cause(value, binding["step"], workflow, binding["clock"])


def latest(context: Context, suspects: Sequence[str]) -> Origin | None:
    """The suspect that a step set last."""
    origins = [trace(context, name) for name in suspects]
    set_by_steps = [origin for origin in origins if "step" in origin.binding]
    last = max((each.binding["clock"] for each in set_by_steps), default=0)
    # The branches of a join arrive together. One that has acted has the earliest visit.
    tied = [each for each in set_by_steps if each.binding["clock"] == last]
    first = min(tied, key=lambda each: each.binding["visit"], default=None)
    return first and first._replace(peers=tuple(each.binding["step"] for each in tied))


def has_joined(step: Step, origin: Origin) -> bool:
    """Whether the value came from this branch by way of its join."""
    return bool(step.branch_of) and "join" in origin.binding


def is_before_fork(context: Context, origin: Origin) -> bool:
    return not context.can_go_back_to(origin.frame, origin.binding)


def is_gone(context: Context, origin: Origin) -> bool:
    """Whether there is no way back to the step that set the value, as after a migration."""
    name, steps = origin.binding.get("step"), context.workflow_of(origin.frame).steps
    if name is None or name not in steps or is_before_fork(context, origin):
        return name is not None
    is_own = origin.frame["step"] == name
    return bool(steps[name].branch_of) and not (is_own or "join" in origin.binding)


def with_later_inputs(context: Context, values: Key, present: Key) -> Key:
    """Earlier values of a call, with the inputs that a migration has added since."""
    earlier: dict[str, Binding] = read_table(context.heap, values)
    added = {
        name: binding
        for name, binding in read_table(context.heap, present).items()
        if "step" not in binding and name not in earlier
    }
    return context.heap.put(earlier | added) if added else values


def go_back(context: Context, origin: Origin, feedback: str) -> None:
    """Return to the step that set a value, with the values that it began with."""
    binding = origin.binding
    context.log("back", to=binding["visit"], target=binding["step"])
    step = context.workflow_of(origin.frame).steps[binding["step"]]
    join = context.heap.get(binding["join"]) if has_joined(step, origin) else None
    earlier = join["values"] if join else binding["before"]
    values = with_later_inputs(context, earlier, origin.frame["values"])
    context.switch(origin.frame | {"values": values})
    context.go(step.branch_of or "" if join else step.id, feedback)
    if join:  # the fork is opened again, for this branch alone
        context.cursor.fork = {
            "outcomes": join["outcomes"],
            "asked": origin.peers or [step.id],
        }


def one_origin(context: Context, names: list[str]) -> Origin:
    if not names:
        raise Refused("bad-value", "`correct` needs the right value, as NAME=VALUE.")
    require_known_values(context, names, context.bindings)
    origins = [trace(context, name) for name in names]
    for origin in (each for each in origins if is_before_fork(context, each)):
        message = f"`{origin.name}` was set before the branches began, and the others have it too."
        raise Refused(
            "misfit", f"{message} Answer `fail`, and `rewind` once they have ended."
        )
    visits = {
        (each.frame["call"], each.binding.get("join") or each.binding.get("visit"))
        for each in origins
    }
    if len(visits) > 1:
        message = "These values come from different steps. Correct the earliest; the rest are set again."
        raise Refused("bad-value", message)
    return origins[0]


def corrected_values(
    context: Context, right: Mapping[str, Any], target: str
) -> Work[dict[str, Binding]]:
    """All that the erring step set, with the person's values in place of the wrong ones."""
    origin = one_origin(context, list(right))
    workflow = context.workflow_of(origin.frame)
    given = {trace(context, name).name: value for name, value in right.items()}
    if "step" in origin.binding:
        step = workflow.steps[origin.binding["step"]].running
        values = _set_together(context, origin)
        is_choice = step.waits_for and not has_joined(step, origin)
        declared = step.choices[target] if is_choice else step.declared()
        needed = [name for name in declared if name not in values] if is_choice else []
        if dropped := (given.keys() - declared.keys() if is_choice else set()):
            raise Refused(
                "bad-value",
                f"The choice `{target}` sets no {listing(sorted(dropped))}.",
            )
        if needed:
            message = f"The choice `{target}` also needs {listing(needed)}. Use `retry` instead."
            raise Refused("bad-value", message)
    else:
        declared = workflow.inputs
        inputs = context.heap.get(origin.frame["call"])["inputs"]
        inputs = with_later_inputs(context, inputs, origin.frame["values"])
        values = read_table(context.heap, inputs)
    for name, value in given.items():
        wanted = declared.get(name) or workflow.types[name]
        values[name] = yield from validate(
            context, name, wanted, value, {}, workflow, from_python=True
        )
    return values


def _set_together(context: Context, origin: Origin) -> dict[str, Binding]:
    """The values set in the same visit, even those that were overwritten since."""
    clock, together = origin.binding["clock"], {}
    for name, binding in context.bindings_of(origin.frame).items():
        while binding.get("clock", 0) > clock:
            binding = read_table(context.heap, binding["before"]).get(name, {})
        if binding.get("clock") == clock:
            together[name] = binding
    return together


def correct(
    context: Context,
    names: list[str],
    values: dict[str, Binding],
    target: str,
    note: str,
) -> Work[None]:
    cursor, origin = context.cursor, one_origin(context, names)
    cause = cause_of(context, names)
    # An answer that its check has held back has not counted as a success yet.
    is_new = cursor.answer is not None and origin.binding.get("clock") == cursor.clock
    given = [trace(context, name).name for name in names]
    # A `verify` counts as the step after the answer that it checks.
    lag = None if cause.set_at is None else max(cursor.clock - cause.set_at, 1)
    context.log("corrected", lag=lag, **cause._asdict())
    set_by = context.bindings_of(origin.frame)
    for name in () if is_new else given:
        if step := set_by[name].get("step"):
            undo.amend(context, origin.frame, step, {name: values[name]})
    if "step" not in origin.binding:
        call = context.heap.get(origin.frame["call"]) | {
            "inputs": context.heap.put(values)
        }
        context.log("back", to=call["id"] + 1, target=target)
        context.switch(
            origin.frame | {"call": context.heap.put(call), "values": call["inputs"]}
        )
        context.log(
            "set", values={name: each["value"] for name, each in values.items()}
        )
        yield from note_given(context, given)
        context.go(target, note)
    elif "join" in origin.binding:
        yield from _correct_branches(context, origin, values, given, note)
    else:
        # The person's answer stands for a new visit of the step, which no retry undoes.
        go_back(context, origin, "")
        context.switch(
            cursor.frame()
            | {
                "values": with_later_inputs(
                    context, origin.binding["before"], cursor.values
                )
            }
        )
        cursor.clock += 1
        cursor.barrier = cursor.clock
        context.log("visit", kind="correction", frame=(cursor.call, cursor.values))
        # What came from the branches of a fork stays theirs.
        joined = {name: each for name, each in values.items() if "join" in each}
        now: Binding = {"clock": cursor.clock, "before": cursor.values}
        context.bind({n: each for n, each in values.items() if n not in joined}, target)
        if joined:
            context.keep({name: each | now for name, each in joined.items()})
        failures.unset_outputs(
            context, kept=values
        )  # if it is a failure's text that is corrected
        for name in values:  # the others are still the step's own
            note_files = note_approved if name in given else note_checked
            yield from note_files(context, [name])
        context.step.leave_by(context, target, note, is_new)


def _correct_branches(
    context: Context,
    origin: Origin,
    values: dict[str, Binding],
    given: list[str],
    note: str,
) -> Work[None]:
    """Open the fork again with these answers, so that each meets its branch's `verify`."""
    joined = _set_together(context, origin)
    answers: dict[str, dict[str, Binding]] = {joined[n]["step"]: {} for n in given}
    for name, binding in joined.items():
        if binding["step"] in answers:
            answers[binding["step"]][name] = carried(values[name])
    context.switch(origin.frame)
    context.keep({name: values[name] for name in given})
    yield from note_approved(context, given)
    go_back(context, origin._replace(peers=tuple(answers)), note)
    cursor = context.cursor
    cursor.waived, cursor.fork = ["visits"], (cursor.fork or {}) | {"answers": answers}


def routes(context: Context, choice: str, names: list[str]) -> list[str]:
    """Where a `correct` of these values, or a `done`, can go on to."""
    step: Step = context.step
    if choice == "correct":
        origin = one_origin(context, names)
        if "step" not in origin.binding:
            return [context.workflow_of(origin.frame).start]
        if is_gone(context, origin):
            message = f"The step `{origin.binding['step']}` that set it is no longer in the workflow, or its fork has changed."
            raise Refused("misfit", f"{message} Use `rewind` instead.")
        step = context.workflow_of(origin.frame).running[origin.binding["step"]]
        if has_joined(step, origin):
            step = context.workflow_of(origin.frame).steps[step.branch_of or ""]
        if not step.waits_for:
            # A migration may have led the step elsewhere, such as into a new gate.
            onward = [edge.target for edge in step.exits() if edge.kind != "branch"]
            went = origin.binding["to"]
            return [went] if went in onward else list(dict.fromkeys(onward))
    return [edge.target for edge in step.exits() if edge.kind in ("choice", "success")]


def chosen_route(
    context: Context, choice: str, values: Mapping[str, Any], goto: str | None
) -> str:
    possible = routes(context, choice, list(values))
    if goto is None and len(possible) > 1:
        message = (
            f"That step has several choices. Name one with --goto: {listing(possible)}."
        )
        raise Refused("bad-target", message)
    if goto is not None and goto not in possible:
        raise bad_target(goto, possible)
    return goto or possible[0]
