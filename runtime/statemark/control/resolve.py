"""A person's answer to a run that has stopped for one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..engine import blame, returning, undoing
from ..engine.advancing import advance
from ..engine.arrival import admit, admit_all
from ..engine.computing import carried
from ..engine.context import Context
from ..engine.core import abort, bad_target, ticketed
from ..engine.effects import Work
from ..engine.kind import present_step
from ..engine.state import MAX_DEPTH, Binding, Stop
from ..engine.tables import read_table
from ..engine.view import stop_choices
from ..engine.witness import changed_since, note_approved, note_checked, note_given
from ..errors import Refused, did_you_mean, listing
from ..kinds.verified_action import VerifiedAction


class Resolution(NamedTuple):
    choice: str
    values: Mapping[str, Any]
    by: str
    note: str = ""
    goto: str | None = None  # for `correct` and `done`, if there are several routes
    record_only: bool = False


def routes(context: Context, choice: str, names: list[str]) -> list[str]:
    """Where a `correct` of these values, or a `done`, can go on to."""
    step = context.step
    if choice == "correct":
        origin = _one_origin(context, names)
        if "step" not in origin.binding:
            return [context.workflow_of(origin.frame).start]
        if blame.is_gone(context, origin):
            message = f"The step `{origin.binding['step']}` that set it is no longer in the workflow, or its fork has changed."
            raise Refused("misfit", f"{message} Use `rewind` instead.")
        step = context.workflow_of(origin.frame).steps[origin.binding["step"]]
        if blame.has_joined(step, origin):
            step = context.workflow_of(origin.frame).steps[step.branch_of or ""]
        if not step.waits_for:
            # A migration may have led the step elsewhere, such as into a new gate.
            onward = [edge.target for edge in step.exits() if edge.kind != "branch"]
            went = origin.binding["to"]
            return [went] if went in onward else list(dict.fromkeys(onward))
    return [edge.target for edge in step.exits() if edge.kind in ("choice", "success")]


@ticketed
def resolve(context: Context, ticket: int, answer: Resolution) -> Work[Refused | None]:
    context.require_ticket(ticket)
    cursor, stop = context.cursor, context.cursor.stop
    if stop is None:
        whom = "the agent: answer it with `next`"
        whom = "the application's function" if context.step.is_function else whom
        raise Refused("not-stopped", f"This step waits for {whom}.")
    offered = stop_choices(context)
    if answer.choice not in offered:
        raise bad_target(answer.choice, list(offered))

    # First all that can be refused, then the changes.
    is_routed = stop["reason"] != "question" and answer.choice in ("correct", "done")
    if answer.goto is not None and not is_routed:
        raise Refused("bad-target", "--goto goes only with `correct` and `done`.")
    target = answer.choice
    values: dict[str, Binding] = {}
    if stop["reason"] == "question":
        values = yield from admit_all(
            context, offered[target], answer.values, f"`{target}`"
        )
        if refusal := (yield from _ask_again_if_changed(context, stop, target)):
            return refusal
    elif answer.choice == "done" and not cursor.undoing:
        target, step = _route(context, answer), context.step
        declared = step.choices[target] if step.waits_for else offered["done"]
        values = yield from admit_all(context, declared, answer.values, "`done`")
    elif answer.choice == "correct":
        target = _route(context, answer)
        values = yield from _corrected(context, answer, target)
    elif (stop["reason"], answer.choice) == ("error", "retry"):
        _require_known(context, list(answer.values), context.workflow.types)
        for name, value in answer.values.items():
            values[name] = yield from admit(
                context, name, context.workflow.types[name], value, {}, from_python=True
            )
    elif answer.values:
        raise Refused("bad-value", f"`{answer.choice}` takes no values.")

    context.log(
        "resolved",
        reason=stop["reason"],
        choice=answer.choice,
        by=answer.by,
        note=answer.note,
    )
    cursor.messages, cursor.streak, cursor.barrier = None, 0, cursor.clock
    context.state.had_person = True
    note = f"A note from {answer.by}: {answer.note}" if answer.note else ""
    if stop["reason"] == "question":
        cursor.tolerated = None
        context.bind(values, target)
        context.log(
            "passed", call=context.call["id"], checked=[*context.step.reads(), *values]
        )
        yield from note_approved(context, list(values))
        context.go(target, note, waived=["repeat", "row"])
    else:
        yield from _carry_out(context, stop, answer, target, values, note)
    if note and answer.choice not in ("fail", "abort"):
        _keep_note(context, note)
    if not answer.record_only:
        yield from advance(context)
    return None


def _ask_again_if_changed(
    context: Context, stop: Stop, target: str
) -> Work[Refused | None]:
    """Put the question anew if a file that it shows has changed. Giving up needs no second look.

    The refusal is returned and not raised, so that the new question is saved first.
    """
    if context.workflow.steps[target].ends_badly:
        return None
    changed = yield from changed_since(context, stop.get("files", {}))
    if not changed:
        return None
    news = f"{listing(changed)} changed while the question waited."
    context.cursor.feedback = f"{news} Look again before you answer."
    yield from present_step(context).run(context)
    return Refused("stale-ticket", f"The answer was not taken: {news}")


def _keep_note(context: Context, note: str) -> None:
    """Feedback is lost at a step that runs by itself, so there the note is a message."""
    is_shown = context.step.waits_for or context.step.ends
    if not (is_shown and note in context.cursor.feedback):
        context.say(note)


def _carry_out(
    context: Context,
    stop: Stop,
    answer: Resolution,
    target: str,
    values: dict[str, Binding],
    note: str,
) -> Work[None]:
    cursor = context.cursor
    match answer.choice:
        case "abort":
            yield from abort(context, answer.by, not cursor.undoing)
        case "fail":
            text = "\n".join(
                filter(None, [f"Failed by {answer.by}: {stop['message']}", note])
            )
            returning.fail(context, text, text)
        case "done":
            context.bind(values, target)
            yield from note_given(context, list(values))
            present_step(context).leave_by(context, target, note)
        case "correct":
            yield from _correct(context, list(answer.values), values, target, note)
        case "override":
            _go_on(context, [*(cursor.waived or []), stop["check"]])
        case _ if stop["reason"] == "changed" and context.is_in_force("new-approval"):
            # The word is for the files as they are now, and not for any later content.
            yield from note_approved(context, context.workflow.acted_on(context.step))
            once_more = _once_more(context) if cursor.entered else cursor.waived
            once_more = (
                [*(once_more or ()), stop["check"]] if "check" in stop else once_more
            )
            context.go(cursor.step, note, waived=once_more)
        case _:
            _retry(context, stop, values, note)
            yield from note_given(context, list(values))


def _once_more(context: Context) -> list[str]:
    """What is waived for another try at the step. Its row keeps the approval that it had."""
    return ["repeat", "visits", *["row"] * ("row" in (context.cursor.waived or ()))]


def _go_on(context: Context, waived: list[str] | None) -> None:
    """Take up the present visit where it stopped."""
    cursor = context.cursor
    cursor.status, cursor.stop, cursor.attempt, cursor.waived = (
        "running",
        None,
        0,
        waived,
    )


def _retry(context: Context, stop: Stop, values: dict[str, Binding], note: str) -> None:
    cursor, step = context.cursor, context.step
    match stop["reason"]:
        case "rejected" | "retries-used" if isinstance(step, VerifiedAction):
            feedback = f"Your answer was not taken. {stop['message']}"
            step.ask_again(context, f"{note}\n{feedback}".strip())
        case "rejected" | "retries-used":
            feedback = (
                f"Gate `{cursor.step}` rejected the last answer: {stop['message']}"
            )
            origin = blame.latest(context, stop["suspects"])
            if origin and not blame.is_gone(context, origin):
                blame.go_back(context, origin, f"{note}\n{feedback}".strip())
            else:
                context.go(cursor.step, note, waived=["visits"])
        case "outcome-unknown" | "undo-failed":
            context.go(cursor.step, note, waived=_once_more(context))
        case "repeat" | "changed":
            context.go(
                cursor.step, note, waived=[*(cursor.waived or []), stop["reason"]]
            )
        case _:
            if stop.get("check") == "visits":
                context.count(cursor.step, 0)
            elif stop.get("check") == "deadline":
                cursor.since = None
            elif stop.get("check") == "depth":
                context.state.max_depth += MAX_DEPTH
            context.bind(values, cursor.step)
            cursor.feedback = note or cursor.feedback
            _go_on(context, cursor.waived)


def _require_known(
    context: Context, names: list[str], known: Mapping[str, object]
) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" It has: {listing(known)}."
            raise Refused(
                "bad-value", f"`{context.workflow.name}` has no value `{name}`.{hint}"
            )


def _one_origin(context: Context, names: list[str]) -> blame.Origin:
    if not names:
        raise Refused("bad-value", "`correct` needs the right value, as NAME=VALUE.")
    _require_known(context, names, context.bindings)
    origins = [blame.trace(context, name) for name in names]
    for origin in (each for each in origins if blame.is_before_fork(context, each)):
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


def _route(context: Context, answer: Resolution) -> str:
    possible = routes(context, answer.choice, list(answer.values))
    if answer.goto is None and len(possible) > 1:
        message = (
            f"That step has several choices. Name one with --goto: {listing(possible)}."
        )
        raise Refused("bad-target", message)
    if answer.goto is not None and answer.goto not in possible:
        raise bad_target(answer.goto, possible)
    return answer.goto or possible[0]


def _corrected(
    context: Context, answer: Resolution, target: str
) -> Work[dict[str, Binding]]:
    """All that the erring step set, with the person's values in place of the wrong ones."""
    origin = _one_origin(context, list(answer.values))
    workflow = context.workflow_of(origin.frame)
    given = {
        blame.trace(context, name).name: value for name, value in answer.values.items()
    }
    if "step" in origin.binding:
        step = workflow.steps[origin.binding["step"]]
        values = _set_together(context, origin)
        is_choice = step.waits_for and not blame.has_joined(step, origin)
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
        inputs = blame.with_later_inputs(context, inputs, origin.frame["values"])
        values = read_table(context.heap, inputs)
    for name, value in given.items():
        wanted = declared.get(name) or workflow.types[name]
        values[name] = yield from admit(
            context, name, wanted, value, {}, workflow, from_python=True
        )
    return values


def _set_together(context: Context, origin: blame.Origin) -> dict[str, Binding]:
    """The values set in the same visit, even those that were overwritten since."""
    clock, together = origin.binding["clock"], {}
    for name, binding in context.bindings_of(origin.frame).items():
        while binding.get("clock", 0) > clock:
            binding = read_table(context.heap, binding["before"]).get(name, {})
        if binding.get("clock") == clock:
            together[name] = binding
    return together


def _correct(
    context: Context,
    names: list[str],
    values: dict[str, Binding],
    target: str,
    note: str,
) -> Work[None]:
    cursor, origin = context.cursor, _one_origin(context, names)
    cause = blame.cause_of(context, names)
    # An answer that its check has held back has not counted as a success yet.
    is_new = cursor.answer is not None and origin.binding.get("clock") == cursor.clock
    given = [blame.trace(context, name).name for name in names]
    # A `verify` counts as the step after the answer that it checks.
    lag = None if cause.set_at is None else max(cursor.clock - cause.set_at, 1)
    context.log("corrected", lag=lag, **cause._asdict())
    set_by = context.bindings_of(origin.frame)
    for name in () if is_new else given:
        if step := set_by[name].get("step"):
            undoing.amend(context, origin.frame, step, {name: values[name]})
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
        blame.go_back(context, origin, "")
        context.switch(
            cursor.frame()
            | {
                "values": blame.with_later_inputs(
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
        context.unset_outputs(
            kept=values
        )  # if it is a failure's text that is corrected
        for name in values:  # the others are still the step's own
            note_files = note_approved if name in given else note_checked
            yield from note_files(context, [name])
        present_step(context).leave_by(context, target, note, is_new)


def _correct_branches(
    context: Context,
    origin: blame.Origin,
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
    blame.go_back(context, origin._replace(peers=tuple(answers)), note)
    cursor = context.cursor
    cursor.waived, cursor.fork = ["visits"], (cursor.fork or {}) | {"answers": answers}
