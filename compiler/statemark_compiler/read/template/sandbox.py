"""Run Jinja with bounded work, traced output and opaque run-time values."""

import re
import signal
import threading
from collections.abc import (
    Callable,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    MutableMapping,
    Sequence,
    Sized,
)
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple

from jinja2 import (
    BaseLoader,
    Environment,
    StrictUndefined,
    Template,
    TemplateError,
    TemplateNotFound,
    TemplateSyntaxError,
    Undefined,
    nodes,
    pass_context,
)
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer
from statemark.project.files import MAX_FILE_SIZE

from ...diagnostics import Place, suggestion
from . import tags
from .directives import (
    CALLED_NAMES,
    NAMES,
    RUN_TIME,
    Source,
    TemplateProblem,
    Traced,
    Verbatim,
    join,
    project_path,
)
from .scanner import Expansion, Span
from .tags import opens_or_closes

_TOTAL = 150_000_000  # in characters handled
_PER_OPERATION = 150
_PER_ITEM = 30
_LARGEST_NUMBER_BITS = 4096
_PADDING = {"center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes"}
_PER_PART = {
    "indent",
    "expandtabs",
    "wordwrap",
    "tojson",
    "join",
    "translate",
    "urlize",
}
_FORMATTING = {"format", "format_map", "%"}


def over_budget() -> TemplateProblem:
    message = "The template does more work than the limit allows (about a million operations, or 10 MB in one value)."
    return TemplateProblem(message, code="too-large")


def steered_by_value() -> TemplateProblem:
    message = "A run-time value can be inserted, but can't steer a template or pass through a filter."
    hint = "Templates run once, in the compiler. Decide with a `branch` step, or compute with a `set` step."
    return TemplateProblem(message, hint, "runtime-template")


class Budget:
    """A bound on a template's work. Jinja's sandbox limits what it touches, but not how much."""

    def __init__(self) -> None:
        self.left = _TOTAL

    def spend(self, amount: int = _PER_OPERATION) -> None:
        self.left -= amount
        if self.left < 0:
            raise over_budget()

    def each(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.spend()
            yield item

    def charge(self, value: object, *, inspects: bool = False) -> int:
        """Pay for a value's size. `inspects` says that its content will matter."""
        size, pending = 0, [value]
        while pending:
            match item := pending.pop():
                case str() if inspects and RUN_TIME in item:
                    raise steered_by_value()
                case str() | bytes():
                    size += len(item)
                case int() if item.bit_length() > _LARGEST_NUMBER_BITS:
                    raise over_budget()
                case Mapping():
                    pending += item.items()
                case Sequence() | MappingView() | set():
                    size += _PER_ITEM * len(item)
                    pending += item if size <= MAX_FILE_SIZE else ()  # type: ignore[arg-type]
            if size > MAX_FILE_SIZE:
                raise over_budget()
        self.spend(size)
        return size

    def check_growth(self, operation: str, operands: Sequence[Any]) -> None:
        """Refuse beforehand an operation whose result would be far larger than its operands."""
        numbers = [abs(each) for each in operands if isinstance(each, int)]
        sizes = [len(each) for each in operands if isinstance(each, Sized)]
        expected = 0
        if operation == "**" and len(numbers) == 2 and numbers[0] > 1:
            expected = (
                numbers[0].bit_length()
                * numbers[1]
                * MAX_FILE_SIZE
                // _LARGEST_NUMBER_BITS
            )
        elif operation == "round":
            expected = max(numbers[-1:], default=0) * 10_000 * (len(operands) > 1)
        elif operation == "*" and sizes and numbers:
            expected = sizes[0] * numbers[0]
        elif operation in _PADDING:
            expected = max(numbers, default=0) * _PER_ITEM
        elif operation == "replace" and len(sizes) >= 3:
            expected = str(operands[0]).count(str(operands[1])) * sizes[2]
        elif operation in _PER_PART and len(operands) > 1:
            first = operands[0]
            parts = (
                first.count("\n") + 1
                if operation == "indent" and isinstance(first, str)
                else self.charge(first)
            )
            others = [self.charge(each) for each in operands[1:]]
            if operation == "join":
                parts, others = sizes[0] if sizes else 1, sizes[1:]
            expected = parts * max(
                [*others, *(numbers if operation != "wordwrap" else ()), 1]
            )
        elif operation in _FORMATTING and isinstance(operands[0], str):
            fields = re.findall(r"%[^a-zA-Z%]*|\{[^}]*", operands[0])
            widths = [
                int(each[:12])
                for field in fields
                for each in re.findall("[0-9]+", field)
            ]
            # A width from an argument.
            if any("*" in field or "{" in field[1:] for field in fields):
                widths += map(int, re.findall("[0-9]{1,12}", repr(operands[1:])))
            expected = sum(widths) + len(fields) * max(
                [self.charge(operands[1:]), *widths]
            )
        if expected > MAX_FILE_SIZE:
            raise over_budget()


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


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%", "-", "/", "//"})

    def __init__(self, rendering: "Rendering") -> None:
        # The optimiser would evaluate constant expressions outside the budget.
        super().__init__(
            extensions=tags.EXTENSIONS, undefined=StrictUndefined, optimized=False
        )
        self.rendering, self.names = rendering, rendering.expansion.names
        self.budget = Budget()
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
            "_stretch": pass_context(lambda _, index: rendering.stretch(index)),
            "_inspect": pass_context(lambda _, value: self._inspect(value)),
            "_carry": pass_context(lambda _, value: self._carry(value)),
            "_each": pass_context(
                lambda _, value: self.budget.each(_refuse_run_time(value))
            ),
        }

    def _concat(self, parts: Iterator[str]) -> Traced:
        joined = join(parts)
        self.budget.spend(len(joined) + 30 * len(joined.marks))
        return joined

    def _inspect(self, value: Any) -> Any:
        self.budget.charge(value, inspects=True)
        return value

    def _carry(self, value: Any) -> Any:
        self.budget.charge(value)
        return value

    def _print(self, value: Any, at: int) -> Traced:
        self.budget.spend()
        if isinstance(value, Directive):
            problem = TemplateProblem(
                f"`{value.name}` is a directive, and must be called.",
                f'Write {value.name}("…").',
            )
            value = self.rendering.recover(problem, at)
        elif isinstance(value, Undefined):
            value = self._undefined(value, at)
        elif not isinstance(value, _PRINTABLE):
            hint = "Call it, or turn it into text with `join`."
            value = self.rendering.recover(
                TemplateProblem(f"A {type(value).__name__} can't be printed.", hint), at
            )
        self.budget.charge(value)
        if isinstance(value, Traced):
            return value
        return self.rendering.printed(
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
        return self.rendering.recover(
            TemplateProblem(message, None if value._undefined_hint else hint), at
        )

    def _guarded(self, name: str, function: Any) -> Callable[..., Any]:
        skipped = 1 if hasattr(function, "jinja_pass_arg") else 0

        @wraps(function)
        def guarded(*arguments: Any, **options: Any) -> Any:
            self.budget.spend()
            if name in _LOOK_AT_NO_CONTENT:
                _refuse_run_time(arguments[skipped])
                return function(*arguments, **options)
            arguments = tuple(map(self._materialized, arguments))
            operands = [*arguments[skipped:], *options.values()]
            self.budget.check_growth(name, self._inspect(operands))
            return self._carry(self._materialized(function(*arguments, **options)))

        return guarded

    def _materialized(self, value: Any) -> Any:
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
                self.rendering.directive(function.name, at, *arguments, **given)
            )
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str | bytes | int):
            self.budget.check_growth(
                function.__name__, self._inspect([owner, *operands])
            )
        elif isinstance(owner, list | dict):
            self._carry(operands)
        return self._carry(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        self.budget.charge([left, right], inspects=operator != "+")
        self.budget.check_growth(operator, [left, right])
        return self._carry(super().call_binop(context, operator, left, right))

    def getattr(self, value: Any, attribute: str) -> Any:
        return super().getattr(_refuse_run_time(value), attribute)

    def getitem(self, value: Any, argument: Any) -> Any:
        return super().getitem(_refuse_run_time(value), self._inspect(argument))


def _refuse_run_time(value: Any) -> Any:
    if isinstance(value, str) and RUN_TIME in value:
        raise steered_by_value()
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


_SECONDS = 12  # a backstop for work that the budget can't see


class Rendering(BaseLoader):
    """Renders one file and its includes.

    Jinja sees only the tags, each on lines of its own, and a number for each stretch between.
    The sandbox calls back with `at`, an index into `positions`.
    """

    def __init__(self, expansion: Expansion) -> None:
        self.expansion = expansion
        self.positions: list[tuple[Source, int]] = []
        self.position_of_line: dict[str, dict[int, int]] = {}
        self.stretches: list[tuple[Source, list[Span]]] = []
        self.sandbox = Sandbox(self)
        self.sandbox.loader = self
        self.sandbox.join_path = self._join_path  # type: ignore[method-assign]

    def render(self, source: Source, spans: list[Span]) -> Traced | None:
        try:
            with _cpu_limit(_SECONDS):
                text = self._compile(
                    source, spans, self.sandbox.make_globals(None)
                ).render()
        except Exception as error:  # noqa: BLE001 - a template can raise anything
            self.expansion.report(
                _as_problem(error), self._place_of(error) or Place(source.file)
            )
            return None
        assert isinstance(text, Traced)
        return text

    def _place(self, position: int) -> Place:
        source, offset = self.positions[position]
        return source.place(offset)

    def directive(self, name: str, at: int, /, *arguments: Any, **options: Any) -> str:
        return self.expansion.call(name, self._place(at), *arguments, **options)

    def printed(self, text: str, at: int) -> Traced:
        return self.expansion.printed(text, *self.positions[at])

    def recover(self, problem: TemplateProblem, at: int) -> str:
        return self.expansion.recover(problem, self._place(at))

    def stretch(self, index: int) -> Traced:
        source, spans = self.stretches[index]
        text = self.expansion.stretch(source, spans)
        self.sandbox.budget.spend(len(text) + 150 * len(spans))
        return text

    def _join_path(self, template: str, parent: str) -> str:
        return "@/" + project_path(template, parent.removeprefix("@/"))

    def load(
        self,
        environment: Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,
    ) -> Template:
        try:
            source = Source(*self.expansion.directives.read(name, Place("")))
        except TemplateProblem as problem:
            # For `ignore missing`.
            if isinstance(problem.__context__, FileNotFoundError):
                raise TemplateNotFound(name, problem.message) from None
            raise
        # Like Jinja, drop an included file's last line end.
        return self._compile(
            source,
            self.expansion.scan(Source(source.file, source.text.removesuffix("\n"))),
            globals or {},
        )

    def _compile(
        self, source: Source, spans: list[Span], globals: MutableMapping[str, Any]
    ) -> Template:
        name = "@/" + source.file
        lines: list[str] = []
        position_of_line = self.position_of_line[name] = {}

        def add(line: str, offset: int) -> None:
            lines.append(line)
            position_of_line[len(lines)] = len(self.positions)
            self.positions.append((source, offset))

        stretch: list[Span] = []
        for span in [*spans, None]:
            if span is not None and span.kind != "tag":
                stretch.append(span)
                continue
            if stretch:
                add(
                    f"{'#}' if lines else ''}{{{{ {len(self.stretches)}|_stretch }}}}{{#",
                    stretch[0].start,
                )
                self.stretches.append((source, stretch))
                stretch = []
            if span is not None:
                offset = span.start
                for line in f"#}}{source.text[span.start : span.end]}{{#".split("\n"):
                    add(line, offset)
                    offset = source.text.find("\n", offset) + 1
        tree = self.sandbox.parse("\n".join(lines) + "#}", name, name)
        tree = Instrument(position_of_line).visit(tree)
        assert isinstance(tree, nodes.Template)
        tree.set_lineno(1).set_environment(self.sandbox)
        return Template.from_code(
            self.sandbox, self.sandbox.compile(tree, name, name), globals
        )

    def _place_of(self, error: Exception) -> Place | None:
        """Where an error arose, by its traceback, in which Jinja names template files and lines."""
        file, line, entry = None, 0, error.__traceback__
        while entry is not None:
            if entry.tb_frame.f_code.co_filename in self.position_of_line:
                file, line = entry.tb_frame.f_code.co_filename, entry.tb_lineno
            entry = entry.tb_next
        if isinstance(error, TemplateSyntaxError) and error.name:
            file, line = error.name, error.lineno
            if "end of template" in str(error.message):
                line = self._unclosed_line(file) or line
        position = self.position_of_line.get(file or "", {}).get(line)
        return None if position is None else self._place(position)

    def _unclosed_line(self, file: str) -> int | None:
        opened: list[int] = []
        for line, position in self.position_of_line[file].items():
            source, offset = self.positions[position]
            depth = opens_or_closes(
                source.text[offset : offset + 200].partition("%}")[0]
            )
            opened = [*opened, line] if depth > 0 else opened[: len(opened) + depth]
        return opened[-1] if opened else None


def _as_problem(error: Exception) -> TemplateProblem:
    match error:
        case TemplateProblem():
            return error
        case RecursionError():
            message = "Templates nest past the limit: a file includes itself, or a macro calls itself without end."
            return TemplateProblem(message)
        case MemoryError() | OverflowError() | TimeoutError():
            return over_budget()
        case TemplateError(message=str(message)):
            return TemplateProblem(message[:1].upper() + message[1:].rstrip(".") + ".")
    return TemplateProblem(
        f"The template raised {type(error).__name__}: {str(error)[:200]}."
    )


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError after this much processor time, where signals can be had."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")):
        yield
        return

    def expire(*_: object) -> None:
        raise TimeoutError

    # The virtual timer, because applications and test runners use the alarm.
    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
