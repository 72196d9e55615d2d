"""Warnings for a gate or a `verify` that checks less than it seems to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from statemark.kinds.gate import Gate, Rule
from statemark.kinds.scripted import Scripted

from ..diagnostics import has_errors
from ..model import Document, Expression, Origin, ScriptSource, Where
from .analysis import Analysis
from .constant_rules import constant_part
from .script.python_failures import dropped_results, parse_python
from .script.value_uses import Use, Uses, python_uses, shell_uses

if TYPE_CHECKING:
    from tree_sitter import Node

_EXIT = "End it with `|| exit`."
# By the name of a `Fate`: what hides the failure, and a hint.
_HIDDEN = {
    "LATER_COMMAND": (
        "a later command gives the script its exit code",
        "Start the script with `set -e`, or end this command with `|| exit`.",
    ),
    "NEXT_LAP": (
        "only a loop's last lap gives its exit code",
        "Start the script with `set -e`, or end this command with `|| exit`.",
    ),
    "PIPE": (
        "a pipe has the exit code of its last command",
        "Start the script with `set -eo pipefail`.",
    ),
    "OR": (
        "what follows `||` succeeds",
        "Remove that, or make it fail: `|| { echo why; exit 1; }`.",
    ),
    "BACKGROUND": (
        "it runs in the background",
        "Remove the `&`, or follow it with `wait $! || exit`.",
    ),
    "AND_UNDER_ERREXIT": (
        "`set -e` ignores a failure before `&&`",
        "Give each check a line of its own, or end the line with `|| exit`.",
    ),
    "NOT_UNDER_ERREXIT": ("`set -e` ignores a command that starts with `!`", _EXIT),
    "ERREXIT_IGNORED": (
        "`set -e` is off inside what `if`, `!`, `&&` or `||` tests",
        "Join the checks with `&&`.",
    ),
    "SUBSHELL": (
        "`exit` ends only the subshell of its `( )` or pipe",
        "Write `{ ...; }` for `( ... )`, or put `|| exit` after the whole.",
    ),
    "ONE_WORD": (
        "a comparison without spaces is one word, which is always true",
        "Put a space on each side of the operator.",
    ),
    "NO_WAY_TO_FAIL": (
        "the script exits 0 on every path",
        "Add `exit 1` where the gate should refuse.",
    ),
}
_IDLE = {
    Use.NONE: "gets it through `env` and never reads that variable",
    Use.COMMENT: "has it only in a comment",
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


def _shell_tree(script: ScriptSource | None) -> "Node | None":
    if script is None or script.language != "shell":
        return None
    from ..read.script.shell_tree import parse

    # The grammar takes `[ a=b ]` for a misplaced assignment, unless `a` is quoted.
    return parse(re.sub(r"(?<=\[ )(statemark_value_\d+_)=", r'"\1"=', script.text))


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


def hidden_script_failures(document: Document) -> None:
    for gate, origin in _gates(document):
        subject = "The `verify`" if gate.waits_for else "The gate"
        if (script := origin.script) and script.language == "python":
            _hidden_python_failures(document, origin, script, subject)
        if not script or not (root := _shell_tree(script)):
            continue
        from ..read.script.shell_tree import body_of
        from .script.hidden_failures import hidden_failures

        # Functions may call each other more deeply than Python can follow.
        with suppress(RecursionError):
            for command, fate in hidden_failures(body_of(root), script.text).items():
                cause, hint = _HIDDEN[fate.name]
                what = script.shown(command.text)
                message = f"{subject} can pass although `{what}` fails: {cause}."
                if fate.name in ("NO_WAY_TO_FAIL", "ONE_WORD"):
                    message = f"{subject} passes whatever `{what}` finds: {cause}."
                place = script.place_of_line(command.line)
                document.report("hidden-failure", origin, place, message, hint)


def _hidden_python_failures(
    document: Document, origin: Origin, script: ScriptSource, subject: str
) -> None:
    if tree := parse_python(script.text):
        with suppress(RecursionError):
            for line, code, cause, hint in dropped_results(tree):
                what = script.shown(code)
                message = f"{subject} passes whatever `{what}` finds: {cause}."
                place = script.place_of_line(line)
                document.report("hidden-failure", origin, place, message, hint)


def _uses(script: ScriptSource) -> Uses | None:
    if script.language == "python":
        return python_uses(script.text)
    root = _shell_tree(script)
    return shell_uses(root) if root else None


def _idle_values(gate: Scripted, origin: Origin) -> dict[str, tuple[Use, Where]]:
    """The values that the gate counts as checked, though it plainly doesn't check them."""
    script = origin.script
    if not script or not gate.script_reads() or not (uses := _uses(script)):
        return {}
    found: list[tuple[str, Use, Where]] = [
        (name, uses.of(word), place) for word, (name, place) in script.values.items()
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
