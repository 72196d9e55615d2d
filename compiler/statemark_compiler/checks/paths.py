"""The rules about paths through a workflow. Each reads the `Analysis`; all are listed at the end."""

from collections import Counter
from collections.abc import Iterable, Iterator

from statemark.errors import listing
from statemark.model.expressions import Expr
from statemark.model.workflow import Step
from statemark.steps.call import Call
from statemark.steps.finish import Finish
from statemark.steps.parallel import Parallel
from statemark.steps.run_script import RunScript

from ..model import Mention, Origin
from .analysis import (
    Analysis,
    entry_path,
    gated_by,
    is_gate,
    ordered_conditions,
    required_by,
)
from .gates import idle_values
from .irreversible import irreversible_steps

_IN_TEXT = ("text", "fetch")


def unset_values(analysis: Analysis) -> None:
    """Report each read of a value that some path leaves unset."""
    for step in analysis.reachable():
        origin = analysis.document.origins[step.id]
        reads = [*origin.mentions, *analysis.checked_from_before(step)]
        if isinstance(step, Finish) and step.outcome == "success":
            reads += [
                Mention(name, "expression", ())
                for name, of in analysis.workflow.outputs.items()
                if of.required and name not in step.values
            ]
        for mention in _unguarded(analysis, origin, reads, step):
            if _may_be_unset(analysis, step, mention):
                name, is_read = mention.name, mention.where != ()
                paths = "Every" if _is_never_set(analysis, step, name) else "Some"
                noun = f"`{name}`" if is_read else f"the output `{name}`"
                message = f"{paths} path to `{step.id}` leaves {noun} unset."
                _report(analysis, step, origin, mention, message)
                _allow_unset(analysis, step, mention)
        if step.undo:
            _check_undo(analysis, step, analysis.steps[step.undo])
    _check_brief(analysis)


def _check_undo(analysis: Analysis, step: Step, undo: Step) -> None:
    origin = analysis.document.origins[undo.id]
    for mention in _unguarded(analysis, origin, origin.mentions):
        name = mention.name
        if not analysis.holds_at_undo(analysis.unset, step, name):
            continue
        _allow_unset(analysis, undo, mention)
        # What the step itself can't do without is reported there.
        own = analysis.document.origins[step.id]
        needed = _unguarded(analysis, own, own.mentions, step)
        if not any(x.name == name and _may_be_unset(analysis, step, x) for x in needed):
            message = f"The undo of `{step.id}` has the values as they were just after it, and `{name}` may be unset then."
            _report(analysis, step, origin, mention, message)


def _check_brief(analysis: Analysis) -> None:
    head = analysis.document.head
    briefed = [x for x in analysis.reachable() if x.waits_for or isinstance(x, Call)]
    for mention in _unguarded(analysis, head, head.mentions):
        lacking = (each for each in briefed if _may_be_unset(analysis, each, mention))
        if step := next(lacking, None):
            message = (
                f"The brief can be shown at `{step.id}` with `{mention.name}` unset."
            )
            _report(analysis, step, head, mention, message)


def _unguarded(
    analysis: Analysis,
    origin: Origin,
    reads: Iterable[Mention],
    step: Step | None = None,
) -> Iterator[Mention]:
    """The reads with no default and no `is_set` before them.

    A default does not excuse a name that nothing sets, which is likely misspelt.
    """
    # Counted, since a macro makes several mentions in one place.
    guarded = Counter(origin.guarded)
    guarded.update(each for _, each in origin.defaults if each.name in analysis.types)
    for condition, known in ordered_conditions(step) if step else ():
        guarded.update(Mention(name, "expression", condition.key) for name in known)
    required = required_by(step) if step else frozenset()
    for each in Counter(reads) - guarded:
        if each.use == "expression" or each.name not in required:
            yield each


def _may_be_unset(analysis: Analysis, step: Step, mention: Mention) -> bool:
    name, use, where = mention
    if use == "is-set" or not analysis.holds(analysis.unset, step, name):
        return False
    if use == "expression":  # the type check reports a name that nothing sets
        return not where or name in analysis.types
    # In its first round, a loop has nothing yet to show of the last.
    may_be_blank = use in _IN_TEXT and not step.irreversible
    return not (may_be_blank and analysis.is_set_later_in_loop(step, name))


def _is_never_set(analysis: Analysis, step: Step, name: str) -> bool:
    return not analysis.holds(analysis.ever_set, step, name)


def _allow_unset(analysis: Analysis, step: Step, mention: Mention) -> None:
    """Let the script run with this value unset, for an author who has allowed `unset-value`."""
    is_in_script = mention.use not in (*_IN_TEXT, "expression")
    if is_in_script and analysis.workflow.strict_values:
        step.may_lack = tuple(sorted({*step.may_lack, mention.name}))


def _report(
    analysis: Analysis, step: Step, origin: Origin, mention: Mention, message: str
) -> None:
    name, use, where = mention
    code = "unset-in-expression" if use == "expression" else "unset-value"
    if name in analysis.types:
        hint = f"{_cause(analysis, step, name)} {_unset_hint(mention)}".strip()
    else:
        hint = _near_name(analysis, name)
    path = analysis.path_to(step.id, analysis.unset, name)
    analysis.document.report(code, origin, where, message, hint, path)


def _cause(analysis: Analysis, step: Step, name: str) -> str:
    def setter_in(fork: Step) -> str | None:
        arms = fork.branches if isinstance(fork, Parallel) else ()
        return next((arm.step for arm in arms if name in arm.sets), None)

    if setter := setter_in(analysis.steps[step.branch_of or step.id]):
        return f"The branch `{setter}` sets it, and that arrives only at the join."
    _, *trail = analysis.unset.trail(step.id, analysis.bits.of([name]))
    cause = analysis.steps[trail[-1]] if trail else None
    if cause and (setter := setter_in(cause)):
        return f"It is unset if the branch `{setter}` fails or is skipped, whatever it held before."
    if cause and any(name in edge.unsets for edge in cause.edges()):
        return f"It is unset if `{cause.id}` fails, whatever it held before."
    return ""


def _unset_hint(mention: Mention) -> str:
    name, use, where = mention
    key = where[0] if where else None
    if key is None:
        return "Set it on that path too, or give the output a `default`."
    if key in ("env", "reads", "workflow_from") or use == "script-fetch":
        return f'Set it on that path too, or come here only by a `branch` with if = "is_set({name})".'
    if use == "expression":
        return f"Set it on that path too, or guard the read: `is_set({name}) and …`, or `{name} if is_set({name}) else …`."
    if use == "fetch":
        return f'Put it in {{% call when("is_set({name})") %}}…{{% endcall %}}.'
    return f'Set it on that path too, or say what stands for it: var("{name}", default="…").'


def _near_name(analysis: Analysis, name: str) -> str:
    types = analysis.types
    whole, *fields = name.split(".")
    if fields and whole in types and types[whole].kind in ("record", "json"):
        field = whole + "".join(f"[{each!r}]" for each in fields)
        return f'`var` takes a whole value. In a step\'s text, write value("{field}"); for a script, `set` a value to that first.'
    otherwise = "No step sets it, and it is no input."
    return analysis.document.suggest(name, types, otherwise) or otherwise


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
        origin, path = analysis.document.origins[first], analysis.path_to(first)
        analysis.document.report("no-exit", origin, (), message, hint, path)


def stale_outputs(analysis: Analysis) -> None:
    """Warn of a repair step that shows another script's output, and not that of the one that failed."""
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
            if isinstance(script, RunScript) and edge.kind in ("failure", "code")
            # A step that also follows success is no repair step.
            and script.goto_on_success != entered.id and not read & set(script.saved)
        ]
        if shown and failing:
            script, name = failing[0], list(shown)[-1]
            message = f"When `{script.id}` fails, this step shows the output of `{saved_by[name]}` and none of its own."
            hint = (
                f'Show var("{script.saved[0]}").'
                if script.saved
                else f"Give `{script.id}` a `save_stdout_to`, and show that."
            )
            path = (*analysis.path_to(script.id), *entry_path(step))
            analysis.document.report(
                "stale-output", origin, shown[name], message, hint, path
            )


def late_detection(analysis: Analysis) -> None:
    """Warn of a step that builds on an agent's answer before any gate has read it."""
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
                path = analysis.path_to(step.id, flow, name)
                document.report("late-detection", origin, where, message, hint, path)


def summaries_as_data(analysis: Analysis) -> None:
    """Warn of a summary that goes into a script, or into a call without its source."""
    document = analysis.document
    sources = {name: of.of for name, of in analysis.types.items() if of.of}
    for step in analysis.steps.values() if sources else ():
        origin = document.origins[step.id]
        if isinstance(step, Call):
            arguments = (*step.values.values(), *step.for_each.values())
            passed = {n for x in arguments if isinstance(x, Expr) for n in x.reads}
            alone = {name for name in passed if sources.get(name) not in passed}
            suspect = [each for each in origin.mentions if each.name in alone]
            goes = "a call without its source"
        else:
            mentions = (*origin.mentions, *origin.verified)
            suspect = [each for each in mentions if each.use == "script"]
            goes = "a script"
        for name, _, where in suspect:
            if source := sources.get(name):
                message = (
                    f"`{name}` is only a summary of `{source}`, and goes into {goes}."
                )
                hint = f"Pass `{source}` itself."
                document.report("summary-as-data", origin, where, message, hint)


GRAPH_RULES = (unreachable_steps, loops_with_no_exit)
VALUE_RULES = (
    unset_values,
    stale_outputs,
    irreversible_steps,
    idle_values,
    late_detection,
    summaries_as_data,
)
