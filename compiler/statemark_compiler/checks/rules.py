"""The checks about paths. Each is a small rule that reads the analysis."""

from statemark.errors import listing
from statemark.kinds.call import Call
from statemark.kinds.finish import Finish
from statemark.kinds.run_script import RunScript
from statemark.model.expressions import Expr

from .analysis import Analysis, is_gate
from .gates import idle_values


def unreachable_steps(analysis: Analysis) -> None:
    document = analysis.document
    for name, origin in document.origins.items():
        if name not in analysis.parent:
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
            (name, use == "expression", where) for name, use, where in origin.mentions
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
            hint: str | None = (
                "Set it on that path too, or make it an input with a default."
            )
            if name not in analysis.types:
                hint = document.suggest(
                    name, analysis.types, "No step sets it, and it is no input."
                )
            code = "unset-in-expression" if is_error else "unset-value"
            document.report(
                code,
                origin,
                where,
                message,
                hint,
                analysis.path_to(step.id, analysis.unset, name),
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
        failing = [
            script
            for script, edge in analysis.incoming[step.id]
            if isinstance(script, RunScript)
            and edge.kind in ("failure", "code")
            and script.goto_on_success
            != step.id  # then it is what comes next, and no repair step
            and not shown.keys() & set(script.saved)
        ]
        if shown and failing:
            script, name = failing[0], list(shown)[-1]
            message = f"When `{script.id}` fails, this step shows the output of `{saved_by[name]}` and none of its own."
            hint = (
                f'Show var("{script.saved[0]}").'
                if script.saved
                else f"Give `{script.id}` a `save_stdout_to`, and show that."
            )
            path = (*analysis.path_to(script.id), step.id)
            analysis.document.report(
                "stale-output", origin, shown[name], message, hint, path
            )


def older_values(analysis: Analysis) -> None:
    document = analysis.document
    for step in analysis.reachable():
        origin = document.origins[step.id]
        reads = [(name, where) for name, _, where in origin.mentions]
        if isinstance(step, Finish) and step.outcome == "success":
            returned = analysis.workflow.outputs
            reads += [(name, ()) for name in returned if name not in step.values]
        for name, where in reads:
            is_retry = step.has_script and name in step.outputs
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


def irreversible_steps(analysis: Analysis) -> None:
    document = analysis.document
    for step in analysis.reachable():
        if not step.irreversible:
            continue
        origin = document.origins[step.id]
        open_ways = [
            each for each, edge in analysis.incoming[step.id] if not edge.vouches
        ]
        if open_ways or step.id == analysis.workflow.start:
            path = (
                (*analysis.path_to(open_ways[0].id), step.id)
                if open_ways
                else (step.id,)
            )
            how = f"straight from `{open_ways[0].id}`" if open_ways else "at the start"
            message = f"The irreversible step `{step.id}` can be entered {how}, with no check."
            hint = "Put a `gate`, an `ask_human` or a step with a `verify` right before it on every path."
            document.report("ungated-irreversible", origin, (), message, hint, path)
            continue
        for name, _, where in origin.mentions:
            if analysis.holds(analysis.unchecked, step, name):
                message = f"The irreversible step `{step.id}` reads `{name}`, which no gate or person has seen since it was last set."
                hint = f"Read `{name}` in a gate's rule or script, or show it in an `ask_human`."
                document.report(
                    "unchecked-value",
                    origin,
                    where,
                    message,
                    hint,
                    analysis.path_to(step.id, analysis.unchecked, name),
                )


def late_detection(analysis: Analysis) -> None:
    if not any(map(is_gate, analysis.steps.values())):
        return
    document, flow = analysis.document, analysis.ungated_answers
    reported = {
        each.place for each in document.diagnostics if each.code == "unchecked-value"
    }
    for step in analysis.reachable():
        origin = document.origins[step.id]
        works = step.waits_for == "agent" or (step.has_script and not step.is_guard)
        for name, _, where in origin.mentions if works else ():
            is_own = step.waits_for == "agent" and name in step.outputs
            if (
                not is_own
                and analysis.holds(flow, step, name)
                and origin.at(where) not in reported
            ):
                message = f"`{step.id}` builds on the agent's `{name}` before any gate has read it, so a mistake there is noticed late."
                hint = f"Check `{name}` in a gate right after the step that sets it."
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
            suspect = [each for each in origin.mentions if each.use == "script"]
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
    stale_outputs,
    older_values,
    irreversible_steps,
    idle_values,
    late_detection,
    summaries_as_data,
)
