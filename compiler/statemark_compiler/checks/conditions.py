"""Find text, or JSON that may be text, used as a condition, where `false` and `0` would be true."""

from statemark.model.expressions import Expr
from statemark.model.workflow import Step, Workflow
from statemark.steps.call import Call
from statemark.steps.finish import Finish
from statemark.steps.for_each import ForEach
from statemark.steps.run_script import RunScript
from statemark.steps.set import Set

from ..expressions.types import family
from ..graphs import reachable
from ..model import Document, Expression, Operand
from .typecheck import Callees


def text_conditions(document: Document, callee_of: Callees, hidden: set[str]) -> None:
    """Report text and `json` as conditions. `hidden` values stand as `json` after a mistake."""
    printed = _script_outputs(document.workflow, callee_of)
    for step in document.workflow.steps.values():
        origin = document.origins[step.id]
        for expression in (each for each in origin.expressions if each.type):
            is_condition = _is_condition(step, expression)
            decides = is_condition and not step.shows_text
            is_known = (
                hidden.isdisjoint(expression.reads) and not document.has_lost_values
            )
            for code, of, value, is_list in _operands(step, expression):
                if family(of) == "text" and (decides or value in printed):
                    what, hint = "is text, so as a condition it is true", _hint(code)
                elif (
                    of.kind == "json"
                    and is_known
                    and (is_condition or value in printed)
                ):
                    what = "is json and may hold text, which as a condition is true"
                    hint = f"Write `{code} == True` or another comparison, or declare its type."
                else:
                    continue
                subject = f"Each item of `{code}`" if is_list else f"`{code}`"
                if is_list:
                    hint = (
                        f"Compare the items, as in `all(x == 'true' for x in {code})`."
                    )
                place = origin.at(expression.key)
                if not document.has_error_at(place):
                    message = (
                        f"{subject} {what} unless it is empty, even for `false` or `0`."
                    )
                    document.report("text-as-condition", origin, place, message, hint)
                break
        if isinstance(step, Call) and (callee := callee_of(step)):
            _check_call(document, step, callee, printed)


def _check_call(
    document: Document, call: Call, callee: Workflow, printed: set[str]
) -> None:
    """Report a script's text that is passed to a callee which uses it as a `when` condition."""
    for name, given in call.values.items():
        declared = callee.inputs.get(name)
        if not (isinstance(given, Expression) and printed.intersection(given.reads)):
            continue
        names = _with_derived(callee, {name})
        testers = (
            step.id
            for step in callee.steps.values()
            for condition in (step.conditions() if step.shows_text else ())
            if any(each.code in names for each in _operands(step, condition))
        )
        if declared and declared.kind == "str" and (tester := next(testers, None)):
            message = f"`{given.source}` is text from a script, and `{tester}` in `{callee.name}` takes it for true unless it is empty."
            origin = document.origins[call.id]
            hint = f"Compare it there. {_hint(name)}"
            document.report("text-as-condition", origin, given.key, message, hint)


def _hint(code: str) -> str:
    return f"Write `{code} == 'true'`, or `{code} != ''` to ask whether there is any."


def _is_condition(step: Step, expression: Expr) -> bool:
    return any(expression is each for each in step.conditions())


def _operands(step: Step, expression: Expr) -> list[Operand]:
    assert isinstance(expression, Expression)
    outer = expression.outer_operands if _is_condition(step, expression) else []
    return outer + expression.inner_operands


def _script_outputs(workflow: Workflow, callee_of: Callees | None) -> set[str]:
    """The values that come from the workflow's scripts, or from those of a callee."""
    names: set[str] = set()
    for step in workflow.steps.values():
        if isinstance(step, RunScript):
            names.update(step.declared())
        elif isinstance(step, Call) and step.save and callee_of:
            callee = callee_of(step)
            given = _script_outputs(callee, None) if callee else set()
            names.update(name for name, of in step.save.items() if of in given)
    return _with_derived(workflow, names)


def _with_derived(workflow: Workflow, names: set[str]) -> set[str]:
    """These values, and those that are computed from them."""
    readers: dict[str, list[str]] = {}
    for step in workflow.steps.values():
        values = step.values if isinstance(step, Set | Finish) else {}
        values = step.for_each if isinstance(step, ForEach) else values
        for name, computed in values.items():
            for source in computed.reads if isinstance(computed, Expr) else ():
                readers.setdefault(source, []).append(name)
    return reachable(names, lambda name: readers.get(name, ()))
