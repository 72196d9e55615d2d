"""The checks about paths. Each is a small rule that reads the analysis."""

from statemark.errors import listing
from statemark.kinds.call import Call
from statemark.kinds.finish import Finish
from statemark.kinds.parallel import Parallel
from statemark.kinds.run_script import RunScript
from statemark.model.expressions import Expr
from statemark.model.workflow import Step

from .analysis import Analysis, entering, gated_by, is_gate
from .gates import idle_values
from .proof import irreversible_steps


def unreachable_steps(analysis: Analysis) -> None:
    document = analysis.document
    for name, origin in document.origins.items():
        step = analysis.steps[name]
        if name not in analysis.parent and not (step.branch_of or step.undoes):
            message = f"No path from the start, `{analysis.workflow.start}`, leads to `{name}`."
            document.report(
                "unreachable-step",
                origin,
                (),
                message,
                "Add a transition to it, or remove it.",
            )


def loops_with_no_exit(analysis: Analysis) -> None:
    for first, *rest in analysis.traps:
        members = listing([first, *rest[:7]]) + (", …" if rest[7:] else "")
        message = f"A run that comes here can never end: no path leads from the loop {members} to a finish."
        hint = "Add a way out, such as `max_visits` with `goto_on_exhausted`."
        analysis.document.report(
            "no-exit",
            analysis.document.origins[first],
            (),
            message,
            hint,
            analysis.path_to(first),
        )


def unset_values(analysis: Analysis) -> None:
    document = analysis.document
    for step in analysis.reachable():
        origin = document.origins[step.id]
        reads = [
            (name, use == "expression", where)
            for name, use, where in (
                *origin.mentions,
                *analysis.checked_from_before(step),
            )
        ]
        if isinstance(step, Finish) and step.outcome == "success":
            outputs = analysis.workflow.outputs.items()
            reads += [
                (name, True, ())
                for name, of in outputs
                if of.required and name not in step.values
            ]
        for name, is_error, where in reads:
            if not analysis.holds(analysis.unset, step, name) or (
                is_error and where and name not in analysis.types
            ):
                continue
            paths = "Some" if analysis.holds(analysis.ever_set, step, name) else "Every"
            noun = f"`{name}`" if where else f"the output `{name}`"
            message = f"{paths} path to `{step.id}` leaves {noun} unset." + (
                "" if is_error else " It will be empty."
            )
            hint = _hint_about_a_branch(analysis, step, name, is_error)
            hint = hint or _hint_for_unset(analysis, name)
            code = "unset-in-expression" if is_error else "unset-value"
            document.report(
                code,
                origin,
                where,
                message,
                hint,
                analysis.path_to(step.id, analysis.unset, name),
            )


def unset_in_undos(analysis: Analysis) -> None:
    document, flow = analysis.document, analysis.unset
    for step in analysis.reachable():
        if step.undo is None:
            continue
        origin = document.origins[step.undo]
        for name, _, where in origin.mentions:
            # What the step itself reads is reported there.
            if name not in step.reads() and analysis.holds_at_undo(flow, step, name):
                message = f"The undo of `{step.id}` can run with `{name}` unset. It will be empty."
                hint = _hint_for_unset(analysis, name)
                if name in analysis.types:
                    hint = f"An undo has the values as they were just after its step. Set `{name}` by then."
                path = analysis.path_to(step.id, flow, name)
                document.report("unset-value", origin, where, message, hint, path)


def unset_in_brief(analysis: Analysis) -> None:
    document, flow = analysis.document, analysis.unset
    briefed = [
        step
        for step in analysis.reachable()
        if step.waits_for or isinstance(step, Call)
    ]
    for name, _, where in document.head.mentions:
        for step in [each for each in briefed if analysis.holds(flow, each, name)][:1]:
            message = f"The brief can be shown at `{step.id}` with `{name}` unset. It will be empty."
            hint = _hint_for_unset(analysis, name)
            if name in analysis.types:
                hint = "Show it in the steps that need it, or make it an input."
            path = analysis.path_to(step.id, flow, name)
            document.report("unset-value", document.head, where, message, hint, path)


def _hint_about_a_branch(
    analysis: Analysis, step: Step, name: str, is_error: bool
) -> str | None:
    def setter_in(fork: Step) -> str | None:
        arms = fork.branches if isinstance(fork, Parallel) else ()
        return next((arm.step for arm in arms if name in arm.sets), None)

    if setter := setter_in(analysis.steps[step.branch_of or step.id]):
        return f"The branch `{setter}` sets it, and that arrives only at the join. Read it in a step after the join."
    *_, cause = analysis.unset.trail(step.id, analysis.bits.of([name]))
    if cause == step.id or not (setter := setter_in(analysis.steps[cause])):
        return None
    way_out = 'If empty is right, add allow = ["unset-value"].'
    if is_error:
        way_out = "Read it only where that branch must have succeeded, or only in a text or a script."
    return f"It is unset if the branch `{setter}` fails or is skipped, whatever it held before. {way_out}"


def _hint_for_unset(analysis: Analysis, name: str) -> str | None:
    types = analysis.types
    if name in types:
        return "Set it on that path too, or make it an input with a default."
    whole, *fields = name.split(".")
    if fields and whole in types and types[whole].kind in ("record", "json"):
        field = whole + "".join(f"[{each!r}]" for each in fields)
        return f'`var` takes a whole value. In a step\'s text, write value("{field}"); for a script, `set` a value to that first.'
    return analysis.document.suggest(
        name, types, "No step sets it, and it is no input."
    )


def stale_outputs(analysis: Analysis) -> None:
    scripts = [step for step in analysis.steps.values() if isinstance(step, RunScript)]
    saved_by = {name: step.id for step in scripts for name in step.saved}
    for step in analysis.reachable():
        origin = analysis.document.origins[step.id]
        shown = {
            name: where
            for name, use, where in reversed(origin.mentions)
            if use == "text" and name in saved_by
        }
        entered = analysis.steps[step.branch_of or step.id]
        readers = analysis.branches_of(entered) if shown and step.branch_of else [step]
        read = {*shown, *(name for each in readers for name in each.text.reads())}
        failing = [
            script
            for script, edge in analysis.ways_into(step)
            if isinstance(script, RunScript)
            and edge.kind in ("failure", "code")
            and script.goto_on_success
            != entered.id  # then it is what comes next, and no repair step
            and not read & set(script.saved)
        ]
        if shown and failing:
            script, name = failing[0], list(shown)[-1]
            message = f"When `{script.id}` fails, this step shows the output of `{saved_by[name]}` and none of its own."
            hint = (
                f'Show var("{script.saved[0]}").'
                if script.saved
                else f"Give `{script.id}` a `save_stdout_to`, and show that."
            )
            path = (*analysis.path_to(script.id), *entering(step))
            analysis.document.report(
                "stale-output", origin, shown[name], message, hint, path
            )


def older_values(analysis: Analysis) -> None:
    document = analysis.document
    for step in analysis.reachable():
        origin = document.origins[step.id]
        mentions = (*origin.mentions, *analysis.checked_from_before(step))
        reads = [(name, where) for name, _, where in mentions]
        if isinstance(step, Finish) and step.outcome == "success":
            returned = analysis.workflow.outputs
            reads += [(name, ()) for name in returned if name not in step.values]
        for name, where in reads:
            is_retry = step.acts and name in step.outputs
            flow = analysis.not_renewed
            if is_retry or not analysis.holds(flow, step, name):
                continue
            if analysis.holds(analysis.unset, step, name):
                continue  # which has a diagnostic of its own
            *_, script = flow.trail(step.id, analysis.bits.of([name]))
            message = f"When `{script}` fails it sets no `{name}`, so `{step.id}` gets the value from before."
            hint = f"Send that failure to a step that does not read `{name}`, or that sets it anew."
            path = analysis.path_to(step.id, flow, name)
            document.report("older-value", origin, where, message, hint, path)


def late_detection(analysis: Analysis) -> None:
    # A `verify` that reads no value, such as a test run, is no sign that values are gated.
    gates = filter(is_gate, analysis.steps.values())
    if not any(gated_by(step) or not step.waits_for for step in gates):
        return
    document, flow = analysis.document, analysis.ungated_answers
    reported = {
        each.place for each in document.diagnostics if each.code == "unchecked-value"
    }
    for step in analysis.reachable():
        origin = document.origins[step.id]
        works = step.waits_for == "agent" or step.acts
        for name, _, where in origin.mentions if works else ():
            is_own = step.waits_for == "agent" and name in step.outputs
            if (
                not is_own
                and analysis.holds(flow, step, name)
                and origin.at(where) not in reported
            ):
                message = f"`{step.id}` builds on the agent's `{name}` before any gate has read it, so a mistake there is noticed late."
                hint = f"Check `{name}` in a `verify` of the step that sets it, or in a gate right after that step."
                document.report(
                    "late-detection",
                    origin,
                    where,
                    message,
                    hint,
                    analysis.path_to(step.id, flow, name),
                )


def summaries_as_data(analysis: Analysis) -> None:
    document = analysis.document
    sources = {name: of.of for name, of in analysis.types.items() if of.of}
    for step in analysis.steps.values() if sources else ():
        origin = document.origins[step.id]
        if isinstance(step, Call):
            arguments = [
                each
                for each in (*step.values.values(), *step.for_each.values())
                if isinstance(each, Expr)
            ]
            passed = {name for each in arguments for name in each.reads}
            suspect = [
                each
                for each in origin.mentions
                if each.name in passed and sources.get(each.name) not in passed
            ]
        else:
            suspect = [
                each
                for each in (*origin.mentions, *origin.verified)
                if each.use == "script"
            ]
        for name, _, where in suspect:
            if name in sources:
                goes = (
                    "a call without its source"
                    if isinstance(step, Call)
                    else "a script"
                )
                message = f"`{name}` is only a summary of `{sources[name]}`, and goes into {goes}."
                document.report(
                    "summary-as-data",
                    origin,
                    where,
                    message,
                    f"Pass `{sources[name]}` itself.",
                )


GRAPH_RULES = (unreachable_steps, loops_with_no_exit)
VALUE_RULES = (
    unset_values,
    unset_in_undos,
    unset_in_brief,
    stale_outputs,
    older_values,
    irreversible_steps,
    idle_values,
    late_detection,
    summaries_as_data,
)
