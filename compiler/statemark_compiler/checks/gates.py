"""Checks of a gate or a `verify` that checks less than it seems to."""

from collections.abc import Iterator

from statemark.model.expressions import Rule
from statemark.steps.gate import Gate
from statemark.steps.script import Scripted

from ..diagnostics import has_errors
from ..model import Document, Expression, Origin, Where
from ..scripts.value_uses import Use, uses_in
from .analysis import Analysis
from .constant_rules import constant_part

_IDLE = {
    Use.NONE: "has it only in a comment, or in a variable of `env` that it never reads",
    Use.ASSIGNED: "only assigns it to a variable that it never reads",
    Use.UNCALLED: "uses it only in a function that it never calls",
    Use.PRINTED: "only prints it",
    Use.REMARKED: "goes on whatever its test of the value finds",
}


def _gates(document: Document) -> Iterator[tuple[Scripted, Origin]]:
    for step in document.workflow.steps.values():
        if isinstance(step, Scripted) and step.is_guard:
            yield step, document.origins[step.id]


def _rules(gate: Scripted) -> tuple[Rule, ...]:
    return gate.rules if isinstance(gate, Gate) else ()


def constant_rules(document: Document) -> None:
    for gate, origin in _gates(document):
        for rule in _rules(gate):
            require = rule.require
            if not isinstance(require, Expression) or require.tree is None:
                continue
            if found := constant_part(require.source, bool(require.names)):
                place = origin.at(require.key)
                if not has_errors(d for d in document.diagnostics if d.place == place):
                    document.report("constant-rule", origin, place, *found)


def _idle_values(gate: Scripted, origin: Origin) -> dict[str, tuple[Use, Where]]:
    """The values that the gate counts as checked, though it plainly doesn't check them."""
    script = origin.script
    if not script or not script.tree or not gate.script_reads():
        return {}
    uses = uses_in(script.tree)
    found: list[tuple[str, Use, Where]] = [
        (name, uses.of(at), script.place_at(at)) for at, name in script.values.items()
    ]
    found += [
        (name, uses.of_variable(variable), ("env", variable))
        for variable, name in gate.env.items()
    ]
    checked = {name for rule in _rules(gate) for name in rule.require.reads}
    checked |= {name for name, use, _ in found if use is Use.USED}
    found.sort(key=lambda each: each[1])
    return {name: (use, where) for name, use, where in found if name not in checked}


def idle_values(analysis: Analysis) -> None:
    document = analysis.document
    idle = {gate.id: _idle_values(gate, origin) for gate, origin in _gates(document)}
    if not any(idle.values()):
        return
    unchecked = analysis.unchecked_without(idle)
    at_risk = {
        name
        for step in analysis.reachable()
        for name in analysis.workflow.acted_on(step)
        if step.irreversible and analysis.holds(unchecked, step, name)
    }
    at_risk |= {
        name
        for step in analysis.reachable()
        if step.irreversible and step.undo
        for name in analysis.steps[step.undo].reads()
        if analysis.holds_at_undo(unchecked, step, name)
    }
    for step in analysis.reachable():
        for name, (use, where) in idle.get(step.id, {}).items():
            # Printing a value to explain a refusal is ordinary, unless it stands in for a check.
            matters = use < Use.PRINTED or (name in at_risk and not step.branch_of)
            is_unseen = name in step.outputs or analysis.holds(unchecked, step, name)
            if matters and is_unseen:
                message = f"`{name}` counts as checked by `{step.id}`, but its script {_IDLE[use]}."
                hint = f"Test `{name}` in a rule or in a command of the script."
                if step.waits_for:
                    hint = f"Test `{name}` in a command of the `verify`."
                if use is Use.REMARKED:
                    hint = "Exit with 1 where the gate should refuse."
                origin = document.origins[step.id]
                document.report("idle-value", origin, where, message, hint)
