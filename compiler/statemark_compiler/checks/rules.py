"""The checks about paths. Each is a small rule that reads the analysis."""

from statemark.errors import listing
from statemark.model.expressions import Expr
from statemark.steps.call import Call
from statemark.steps.run_script import RunScript

from .analysis import Analysis, entering, gated_by, is_gate
from .gates import idle_values
from .proof import irreversible_steps
from .unset_values import unset_values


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
    stale_outputs,
    irreversible_steps,
    idle_values,
    late_detection,
    summaries_as_data,
)
