"""Prove that a guard comes before each irreversible step, and has seen what the step reads.

A row is a chain of irreversible steps that share one guard.
"""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from statemark.errors import listing
from statemark.model.expressions import Expr
from statemark.model.rows import continues_row
from statemark.model.types import as_text
from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.call import Call
from statemark.steps.for_each import ForEach
from statemark.steps.parallel import Parallel

from ..model import Document, Mention
from .analysis import Analysis, entry_path

_GUARD = "a `gate`, an `ask_human` or a step with a `verify`"


def irreversible_steps(analysis: Analysis) -> None:
    """Report each irreversible step that can run without a guard, or on unchecked values."""
    workflow, cycles = analysis.workflow, dict(_cycles(analysis))
    for step in (each for each in analysis.reachable() if each.irreversible):
        open_ways = [
            (source, edge)
            for source, edge in analysis.ways_into(step)
            if not (edge.is_checked or continues_row(workflow, source, edge))
        ]
        if open_ways or entry_path(step)[0] == workflow.start:
            _report_open_way(analysis, step, open_ways[0] if open_ways else None)
        elif step.id in cycles:
            _report_cycle(analysis, step, cycles[step.id])
        else:
            _check_values(analysis, step)
            _check_defaults(analysis, step)
            _check_undo(analysis, step)


def _cycles(analysis: Analysis) -> Iterator[tuple[str, list[str]]]:
    """Rows that come back to a step with no guard between, each from its earliest step."""
    earlier = {
        step.id: [
            source.id
            for source, edge in analysis.incoming[step.id]
            if not edge.is_checked and continues_row(analysis.workflow, source, edge)
        ]
        for step in analysis.reachable()
        if step.irreversible
    }
    while True:
        try:
            TopologicalSorter(earlier).prepare()
            return
        except CycleError as error:
            cycle: list[str] = error.args[1][1:]
        first = cycle.index(next(name for name in analysis.parent if name in cycle))
        yield cycle[first], cycle[first:] + cycle[:first]
        earlier = {name: each for name, each in earlier.items() if name not in cycle}


def _report_cycle(analysis: Analysis, step: Step, cycle: list[str]) -> None:
    members = listing(cycle[:8]) + (", …" if cycle[8:] else "")
    message = f"The irreversible step `{step.id}` can run again and again on one check: the row {members} leads back to it."
    hint = (
        f"One guard covers a row only if it has no cycle. Put {_GUARD} on the way back."
    )
    origin = analysis.document.origins[step.id]
    path = (*analysis.path_to(step.id), *cycle[1:], step.id)
    analysis.document.report("ungated-irreversible", origin, (), message, hint, path)


def _report_open_way(
    analysis: Analysis, step: Step, way: tuple[Step, Edge] | None
) -> None:
    """Report an unguarded edge into the step, or with no edge, that the run starts there."""
    document, path = analysis.document, entry_path(step)
    origin, entered, how = document.origins[step.id], path[0], "at the start"
    place = f"its `parallel` step, `{entered}`," if step.branch_of else "it"
    hint = f"Put {_GUARD} right before {place} on every path."
    if way:
        source, edge = way
        path = (*analysis.path_to(source.id), *path)
        how = f"straight from `{source.id}`"
        if edge.kind == "deadline":
            message = f"The deadline of `{source.id}` leads straight to the irreversible step `{step.id}`, with no check."
            hint = f"Time that runs out vouches for nothing. Lead it to a failed end, or to {_GUARD}."
            origin, key = document.origins[source.id], ("goto_on_deadline",)
            document.report("ungated-irreversible", origin, key, message, hint, path)
            return
        if isinstance(source, Parallel):
            hint = f"A join is no guard, whatever its branches verify. {hint}"
        elif source.irreversible:
            hint = f"Only the success of `{source.id}` continues its row. {hint}"
        elif edge.kind == "choice" and source.has_script:
            hint = f"Add `{entered}` to the `verify_on` of `{source.id}`."
    message = f"The irreversible step `{step.id}` can be entered {how}, with no check."
    document.report("ungated-irreversible", origin, (), message, hint, path)


def _how_to_check(name: str) -> str:
    return f"Read `{name}` in a gate or a `verify`, or show all of it in an `ask_human`, outside any `when`."


def _check_values(analysis: Analysis, step: Step) -> None:
    document, flow = analysis.document, analysis.unchecked
    origin, acted_on = document.origins[step.id], analysis.workflow.acted_on(step)
    brief: list[Mention] = [
        each
        for each in document.head.mentions
        if each.name in acted_on and each.name not in step.reads()
    ]
    # No guard would help with these, as `shared_files` says.
    shared = files_acted_on(analysis.workflow, step) if step.branch_of else ()
    for mention in (*origin.mentions, *brief):
        name, _, where = mention
        if name in shared or not analysis.holds(flow, step, name):
            continue
        how = " in the brief" * (mention in brief)
        message = f"The irreversible step `{step.id}` reads `{name}`{how}, which no gate or person has seen since it was last set."
        hint = _how_to_check(name)
        *_, cause = flow.trail(step.id, analysis.bits.of([name]))
        setter = analysis.steps[cause]
        if any(name in each.declared() for each in analysis.branches_of(setter)):
            hint = f"What arrives at the join of `{cause}` counts as unchecked. {hint}"
        elif setter.irreversible and name in setter.declared():
            hint = f"What `{cause}` sets comes after the guard of its row. {hint}"
        path = analysis.path_to(step.id, flow, name)
        document.report("unchecked-value", origin, where, message, hint, path)


def _check_defaults(analysis: Analysis, step: Step) -> None:
    """Report a default that differs from the one that the guard saw. An empty one means none."""
    origins = analysis.document.origins
    for hole, (name, _, where) in origins[step.id].defaults:
        is_used = hole.default not in ("", []) and analysis.holds(
            analysis.unset, step, name
        )
        if not is_used or analysis.holds(analysis.unchecked, step, name):
            continue
        misled = {}
        for guard in (each for each in analysis.reachable() if each.is_guard):
            holes = (
                each for each, _ in origins[guard.id].defaults if each.name == name
            )
            seen = {as_text(each.default) for each in holes} - {"", "[]"}
            if seen and as_text(hole.default) not in seen:
                misled[guard.id] = [name]
        if misled and analysis.holds(analysis.unchecked_without(misled), step, name):
            message = f"If `{name}` is unset, the irreversible step `{step.id}` uses another default than {listing(misled)} saw."
            hint = "Give both the same `default`."
            analysis.document.report(
                "unchecked-value", origins[step.id], where, message, hint
            )


def _check_undo(analysis: Analysis, step: Step) -> None:
    if step.undo is None:
        return
    document, flow = analysis.document, analysis.unchecked
    origin, acted_on = document.origins[step.undo], analysis.workflow.acted_on(step)
    for name, _, where in origin.mentions:
        # What the step itself reads is reported there.
        if name not in acted_on and analysis.holds_at_undo(flow, step, name):
            message = f"The undo of the irreversible step `{step.id}` reads `{name}`, which no gate or person has seen since it was last set."
            hint = f"It may read only checked values and the outputs of `{step.id}`. {_how_to_check(name)}"
            path = analysis.path_to(step.id, flow, name)
            document.report("unchecked-value", origin, where, message, hint, path)


# The callee that a step names, with its types inferred. None if it is unknown.
CalleeOf = Callable[[Step], Workflow | None]


def files_acted_on(workflow: Workflow, step: Step) -> list[str]:
    """The `path` values that an irreversible step reads."""
    reads = workflow.acted_on(step) if step.irreversible else ()
    return [name for name in reads if name in workflow.guarded_paths]


def shared_files(document: Document, callee_of: CalleeOf) -> None:
    """Report a branch or parallel item that can reach an irreversible step which reads a `path`."""
    workflow = document.workflow
    for step in workflow.steps.values():
        has_items = isinstance(step, Call | ForEach) and step.for_each and step.parallel
        if not (step.branch_of or has_items):
            continue
        origin = document.origins[step.id]
        for name in files_acted_on(workflow, step):
            mentions = (each.where for each in origin.mentions if each.name == name)
            message = f"The irreversible branch `{step.id}` reads the path `{name}`, and another branch could change that file after its check."
            hint = "Move this step out of the `parallel` step, with its guard."
            if not step.branch_of:
                message = f"The irreversible step `{step.id}` reads the path `{name}`, and one item could change a file after its check, while another acts on it."
                hint = "Remove `parallel`."
            document.report(
                "unchecked-value", origin, next(mentions, ()), message, hint
            )
        found = next(_actions(callee_of(step), callee_of), None)
        if found is None:
            continue
        calls, action, name = found
        if step.branch_of:
            who, sibling, key = f"The branch `{step.id}`", "branch", "workflow"
            hint = "Make this call before or after the `parallel` step."
        else:
            who, sibling, key = f"Each item of `{step.id}`", "item", "parallel"
            hint = (
                "Remove `parallel`, or do that step in a second `for_each` without it."
            )
        message = (
            f"{who} can reach the irreversible step `{action}` of {calls}, which reads"
            f" the path `{name}`. Another {sibling} could change that file after its check."
        )
        document.report("unchecked-value", origin, (key,), message, hint)


def _actions(
    first: Workflow | None, callee_of: CalleeOf
) -> Iterator[tuple[str, str, str]]:
    """The irreversible steps with a `path` in a callee and its callees, nearest first.

    Each is the workflow in words, the step's id and the value's name.
    """
    pending = [first] if first else []
    seen = {each.name for each in pending}
    for workflow in pending:
        way = f" (by way of `{pending[0].name}`)" * (workflow is not first)
        for step in workflow.steps.values():
            for name in files_acted_on(workflow, step):
                yield f"`{workflow.name}`{way}", step.id, name
            callee = callee_of(step)
            if callee and callee.name not in seen:
                seen.add(callee.name)
                pending.append(callee)


def briefs_of_callers(document: Document, callee_of: CalleeOf) -> None:
    """Report an unchecked value that the brief shows above a callee's irreversible agent step."""
    workflow, shown = document.workflow, document.workflow.brief.reads()
    is_whole = document.has_graph and not document.has_lost_values
    if not (shown and workflow.callees and is_whole):
        return
    analysis = Analysis(document, dict(workflow.types))
    for call in analysis.reachable():
        for name, _, where in document.head.mentions:
            is_open = name in shown and analysis.holds(analysis.unchecked, call, name)
            if is_open and (step := _acts_unchecked(call, {name}, callee_of, set())):
                message = f"`{call.id}` leads to the irreversible step `{step}`, which reads `{name}` in this brief. No gate or person has seen it since it was last set."
                path = analysis.path_to(call.id, analysis.unchecked, name)
                origin, hint = document.origins[call.id], _how_to_check(name)
                document.report("unchecked-value", origin, where, message, hint, path)


def _acts_unchecked(
    call: Step, names: set[str], callee_of: CalleeOf, entered: set[str]
) -> str | None:
    """An irreversible agent step below a call, unless a guard on the way is given the value."""
    if not isinstance(call, Call) or not (callee := callee_of(call)):
        return None
    if callee.name in entered:
        return None
    entered.add(callee.name)
    inputs = {
        name
        for name, each in call.values.items()
        if isinstance(each, Expr) and each.is_name and each.names[0] in names
    }
    steps = callee.steps.values()
    if any(inputs & {*edge.checks} for step in steps for edge in step.edges()):
        return None
    for step in steps:
        if step.irreversible and step.waits_for == "agent":
            return step.id
        if found := _acts_unchecked(step, inputs, callee_of, entered):
            return found
    return None
