"""Warnings for text that a script printed, used as if it were something tidier."""

import ast
import re
from collections.abc import Callable, Iterator

from statemark.kinds.call import Call
from statemark.kinds.finish import Finish
from statemark.kinds.run_script import RunScript
from statemark.kinds.scripted import Scripted
from statemark.kinds.set import Set
from statemark.model.expressions import Computed, Expr
from statemark.model.workflow import Step, Workflow

from ..model import Document, Expression
from .script.comparisons import exact_comparisons
from .script.python_failures import parse_python
from .typecheck import Callees

# Signs that a script takes care to print no final line end.
_ENDS_NO_LINE = re.compile(
    r"""\becho -\w*n|\bprintf\b(?!.*\\n)|\bend=['"]{2}|\btr -d|\bjq -\w*j|\.write\((?!.*\\n)"""
)
_Sources = Callable[[RunScript], list[str]]


def printed_text(document: Document, callee_of: Callees) -> None:
    workflow = document.workflow
    texts = _values(workflow, callee_of, _texts)
    saved = _values(workflow, callee_of, lambda step: [*step.saved])
    # A value that is copied, passed to a callee or returned has lost its line ends.
    scripts = (step for step in workflow.steps.values() if isinstance(step, RunScript))
    lines = {name for step in scripts for name in _lines(step)}
    for step in workflow.steps.values() if texts else ():
        _text_as_condition(document, step, texts)
        _line_end_in_expression(document, step, saved)
        if isinstance(step, Scripted) and lines.intersection(step.script_reads()):
            _line_end_in_script(document, step, lines)
        if isinstance(step, Call) and (callee := callee_of(step)):
            _text_as_callees_condition(document, step, callee, texts)


def _texts(step: RunScript) -> list[str]:
    return [name for name, of in step.declared().items() if of.kind == "str"]


def _lines(step: RunScript) -> list[str]:
    code = "".join(piece for piece in step.script if isinstance(piece, str))
    return [] if _ENDS_NO_LINE.search(code) else [*step.saved]


def _values(
    workflow: Workflow, callee_of: Callees | None, sources: _Sources
) -> set[str]:
    """The values that come from the workflow's scripts, or from those of a callee."""
    names = set()
    for step in workflow.steps.values():
        if isinstance(step, RunScript):
            names.update(sources(step))
        elif isinstance(step, Call) and step.save and not step.for_each:
            callee = callee_of(step) if callee_of else None
            given = _values(callee, None, sources) if callee else set()
            names.update(name for name, of in step.save.items() if of in given)
    return _with_copies(workflow, names)


def _copied(computed: Computed) -> str | None:
    return computed.source if isinstance(computed, Expr) and computed.is_name else None


def _with_copies(workflow: Workflow, names: set[str]) -> set[str]:
    copies: dict[str | None, list[str]] = {}
    for step in workflow.steps.values():
        if isinstance(step, Set | Finish):
            for name, computed in step.values.items():
                copies.setdefault(_copied(computed), []).append(name)
    found = list(names)
    for name in found:
        found += copies.pop(name, [])
    return set(found)


def _tree(expression: Expr) -> ast.expr | None:
    match parse_python(f"({expression.source}\n)"):
        case ast.Module([ast.Expr(value)]) if expression.reads:
            return value
    return None


def _tested(node: ast.AST, is_condition: bool) -> Iterator[str]:
    """The names whose truth the expression takes."""
    tests: list[ast.expr] = []
    match node:
        case ast.Name(name) if is_condition:
            yield name
        case ast.UnaryOp(ast.Not(), operand):
            tests = [operand]
        case ast.BoolOp(operator, operands):
            # As a value, `out or 'none'` only gives a default.
            is_logic = any(isinstance(x, ast.Compare | ast.UnaryOp) for x in operands)
            if is_condition or is_logic or isinstance(operator, ast.And):
                tests = operands
        case ast.IfExp(test, body, other):
            tests = [test, body, other] if is_condition else [test]
        case ast.comprehension(ifs=ifs):
            tests = ifs
        case ast.Call(ast.Name("all" | "any"), [ast.List(items) | ast.Tuple(items)]):
            for item in items:
                yield from _tested(item, True)
            return
    for child in ast.iter_child_nodes(node):
        yield from _tested(child, child in tests)


def _tested_values(expression: Expr, is_condition: bool, names: set[str]) -> list[str]:
    names = names.intersection(expression.reads)
    tree = _tree(expression) if names else None
    return [x for x in _tested(tree, is_condition) if x in names] if tree else []


def _text_as_condition(document: Document, step: Step, texts: set[str]) -> None:
    origin = document.origins[step.id]
    for expression in origin.expressions:
        is_condition = any(expression is each for each in step.conditions())
        for name in _tested_values(expression, is_condition, texts)[:1]:
            message = f"`{name}` is text from a script, so as a condition it is true unless it is empty, even for `false` or `0`."
            hint = f"Write `{name} == 'true'`, or `{name} != ''` to ask whether there is any."
            document.report("text-as-condition", origin, expression.key, message, hint)


def _text_as_callees_condition(
    document: Document, call: Call, callee: Workflow, texts: set[str]
) -> None:
    for name, computed in call.values.items():
        declared = callee.inputs.get(name)
        if not (isinstance(computed, Expression) and _copied(computed) in texts):
            continue
        names = _with_copies(callee, {name})
        testers = (
            step.id
            for step in callee.steps.values()
            for condition in step.conditions()
            if _tested_values(condition, True, names)
        )
        if declared and declared.kind == "str" and (tester := next(testers, None)):
            message = f"`{computed.source}` is text from a script, and `{tester}` in `{callee.name}` takes it for true unless it is empty."
            hint = f"Compare it there: `{name} == 'true'`, or `{name} != ''`."
            origin = document.origins[call.id]
            document.report("text-as-condition", origin, computed.key, message, hint)


def _compared_with_a_line(tree: ast.expr) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Compare(
                ast.Name(name), [ast.Eq() | ast.NotEq()], [other]
            ) | ast.Compare(
                other, [ast.Eq() | ast.NotEq()], [ast.Name(name)]
            ) if _is_line(
                other
            ):
                yield name
            case ast.Compare(
                ast.Name(name),
                [ast.In() | ast.NotIn()],
                [ast.List(items) | ast.Tuple(items)],
            ) if items and all(map(_is_line, items)):
                yield name


def _is_line(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and str(node.value).endswith("\n")


def _line_end_in_expression(document: Document, step: Step, saved: set[str]) -> None:
    origin = document.origins[step.id]
    for expression in origin.expressions:
        names = saved.intersection(expression.reads)
        tree = _tree(expression) if names else None
        for name in sorted(names & {*_compared_with_a_line(tree)}) if tree else ():
            message = f"An expression sees `{name}` without its final line ends, so it never equals a text that ends in one."
            hint = "Take the `\\n` off the end of the text."
            document.report("line-end", origin, expression.key, message, hint)


def _line_end_in_script(document: Document, step: Scripted, lines: set[str]) -> None:
    origin = document.origins[step.id]
    if not (script := origin.script):
        return
    words = {word: name for word, (name, _) in script.values.items() if name in lines}
    variables = {variable: name for variable, name in step.env.items() if name in lines}
    for line, name, is_variable in exact_comparisons(script, words, variables):
        message = f"`{name}` is saved output and still has its line end here, so it won't equal a text without one."
        hint = f'Leave out the quotes: a bare {{{{ var("{name}") }}}} is one word, with no line end.'
        if script.language == "python":
            hint = "Add `.strip()` to it."
        elif is_variable:
            hint = f'Use a bare {{{{ var("{name}") }}}} in its place: that is one word, with no line end.'
        document.report("line-end", origin, script.place_of_line(line), message, hint)
