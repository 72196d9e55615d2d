"""Jinja, made to trace its output, stay within a budget and keep run-time values opaque."""

from collections.abc import Callable, Iterator, Mapping, MappingView
from functools import wraps
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, TemplateError, Undefined, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from ...diagnostics import suggestion
from . import tags
from .budget import Budget, steering
from .directives import CALLED_NAMES, NAMES, RUN_TIME, Verbatim
from .tracing import TemplateProblem, Traced, join

_LOOK_AT_NO_CONTENT = {
    "length",
    "count",
    "first",
    "last",
    "default",
    "d",
    "defined",
    "undefined",
}
_PRINTABLE = (str, int, float, type(None), list, tuple, dict, range, MappingView)
_AT = "statemark_at"


class Directive(NamedTuple):
    name: str


class Hooks(NamedTuple):
    """What the sandbox needs from the expansion. The numbers are positions in its table."""

    directive: Callable[..., str]
    printed: Callable[[str, int], Traced]
    recover: Callable[[TemplateProblem, int], str]
    stretch: Callable[[int], Traced]


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%", "-", "/", "//"})

    def __init__(self, hooks: Hooks, names: set[str]) -> None:
        # The optimiser would evaluate constant expressions outside the budget.
        super().__init__(
            extensions=tags.EXTENSIONS, undefined=StrictUndefined, optimized=False
        )
        self.hooks, self.names, self.budget = hooks, names, Budget()
        self.concat = self._concat  # type: ignore[assignment,method-assign]
        del self.filters["random"], self.globals["lipsum"]
        for table in (self.filters, self.tests):
            table.update(
                {
                    name: self._guarded(name, function)
                    for name, function in table.items()
                }
            )
        directives = {name: Directive(name) for name in NAMES}
        self.globals |= {**directives, "donna": {"lib": directives}}
        # `pass_context` keeps Jinja from folding these into constants.
        self.filters |= {
            "_print": pass_context(lambda _, value, at: self._print(value, at)),
            "_stretch": pass_context(lambda _, index: hooks.stretch(index)),
            "_inspect": pass_context(lambda _, value: self._inspect(value)),
            "_carry": pass_context(lambda _, value: self._carry(value)),
            "_each": pass_context(lambda _, value: self.budget.each(_opaque(value))),
        }

    def _concat(self, parts: Iterator[str]) -> Traced:
        joined = join(parts)
        self.budget.spend(len(joined) + 30 * len(joined.marks))
        return joined

    def _inspect(self, value: Any) -> Any:
        self.budget.weigh(value, inspects=True)
        return value

    def _carry(self, value: Any) -> Any:
        self.budget.weigh(value)
        return value

    def _print(self, value: Any, at: int) -> Traced:
        self.budget.spend()
        if isinstance(value, Directive):
            problem = TemplateProblem(
                f"`{value.name}` is a directive, and must be called.",
                f'Write {value.name}("…").',
            )
            value = self.hooks.recover(problem, at)
        elif isinstance(value, Undefined):
            value = self._undefined(value, at)
        elif not isinstance(value, _PRINTABLE):
            hint = "Call it, or turn it into text with `join`."
            value = self.hooks.recover(
                TemplateProblem(f"A {type(value).__name__} can't be printed.", hint), at
            )
        self.budget.weigh(value)
        if isinstance(value, Traced):
            return value
        return self.hooks.printed(
            value if isinstance(value, Verbatim) else str(value), at
        )

    def _undefined(self, value: Undefined, at: int, directive: str = "") -> str:
        if type(value) is not StrictUndefined:
            return ""  # from `a if c` with no `else`
        name = str(value._undefined_name)
        hint = suggestion(name, [*NAMES, *CALLED_NAMES, *self.names]) or (
            f'For a value of the run write var("{name}"). {tags.RAW_HINT}'
        )
        if directive:
            hint = (
                suggestion(name, self.names)
                or f'A name goes in quotes: {directive}("{name}").'
            )
        message = value._undefined_hint or f"The template does not define `{name}`."
        return self.hooks.recover(
            TemplateProblem(message, None if value._undefined_hint else hint), at
        )

    def _guarded(self, name: str, function: Any) -> Callable[..., Any]:
        skipped = 1 if hasattr(function, "jinja_pass_arg") else 0

        @wraps(function)
        def guarded(*arguments: Any, **options: Any) -> Any:
            self.budget.spend()
            if name in _LOOK_AT_NO_CONTENT:
                _opaque(arguments[skipped])
                return function(*arguments, **options)
            arguments = tuple(map(self._settled, arguments))
            operands = [*arguments[skipped:], *options.values()]
            self.budget.foresee(name, self._inspect(operands))
            return self._carry(self._settled(function(*arguments, **options)))

        return guarded

    def _settled(self, value: Any) -> Any:
        """A generator as a list, so that its size can be known."""
        if isinstance(value, Iterator) and type(value).__name__ != "LoopContext":
            return [self._carry(each) for each in self.budget.each(value)]
        return value

    def call(
        self, context: Context, function: Any, /, *arguments: Any, **options: Any
    ) -> Any:
        at = options.pop(_AT, 0)
        self.budget.spend()
        if isinstance(function, Undefined) and function._undefined_name in CALLED_NAMES:
            function = Directive(function._undefined_name)
        if isinstance(function, Undefined):
            return self._undefined(function, at)
        given = {
            key: value
            for key, value in options.items()
            if key not in ("_loop_vars", "_block_vars")
        }
        operands = [*arguments, *given.values()]
        if isinstance(function, Directive):
            if undefined := [each for each in operands if isinstance(each, Undefined)]:
                return self._undefined(undefined[0], at, function.name)
            self._inspect(
                [each for each in operands if each is not given.get("caller")]
            )
            return self._carry(
                self.hooks.directive(function.name, at, *arguments, **given)
            )
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str | bytes | int):
            self.budget.foresee(function.__name__, self._inspect([owner, *operands]))
        elif isinstance(owner, list | dict):
            self._carry(operands)
        return self._carry(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        self.budget.weigh([left, right], inspects=operator != "+")
        self.budget.foresee(operator, [left, right])
        return self._carry(super().call_binop(context, operator, left, right))

    def getattr(self, value: Any, attribute: str) -> Any:
        return super().getattr(_opaque(value), attribute)

    def getitem(self, value: Any, argument: Any) -> Any:
        return super().getitem(_opaque(value), self._inspect(argument))


def _opaque(value: Any) -> Any:
    if isinstance(value, str) and RUN_TIME in value:
        raise steering()
    return value


class Instrument(NodeTransformer):
    """Routes all that a template prints, tests or loops over through the sandbox."""

    def __init__(self, position_of_line: Mapping[int, int]) -> None:
        self.position_of_line = position_of_line

    def _through(self, name: str, node: nodes.Expr, *arguments: int) -> nodes.Filter:
        constants = [nodes.Const(each) for each in arguments]
        return nodes.Filter(node, name, constants, [], None, None, lineno=node.lineno)

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        through = self._through
        match node:
            case nodes.Output():
                node.nodes = [
                    (
                        each
                        if isinstance(each, nodes.Filter) and each.name == "_stretch"
                        else through("_print", each, self.position_of_line[each.lineno])
                    )
                    for each in node.nodes
                ]
            case nodes.Call():
                node.kwargs.append(
                    nodes.Keyword(_AT, nodes.Const(self.position_of_line[node.lineno]))
                )
            case nodes.If() | nodes.CondExpr():
                node.test = through("_inspect", node.test)  # type: ignore[arg-type]
            case nodes.For():
                node.iter = through("_each", node.iter)  # type: ignore[arg-type]
                node.test = node.test and through("_inspect", node.test)  # type: ignore[arg-type]
            case nodes.Compare() | nodes.Operand():
                node.expr = through("_inspect", node.expr)
            case nodes.And() | nodes.Or():
                node.left = through("_inspect", node.left)
            case nodes.Not() | nodes.Neg() | nodes.Getitem(arg=nodes.Slice()):
                node.node = through("_inspect", node.node)
            case nodes.Concat():
                node.nodes = [through("_carry", each) for each in node.nodes]
            case nodes.Tuple(ctx="load"):
                return through("_carry", node)
            case nodes.Extends():
                raise TemplateError("`extends` is not offered. Use `include` or macros")
        return node
