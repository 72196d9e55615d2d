"""Running a file that has real Jinja in it."""

import signal
import threading
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

from jinja2 import (
    BaseLoader,
    Environment,
    Template,
    TemplateError,
    TemplateNotFound,
    TemplateSyntaxError,
    nodes,
)

from ...diagnostics import Place
from .budget import too_much
from .directives import project_path
from .expansion import Expansion
from .sandbox import Hooks, Instrument, Sandbox
from .scanner import Span
from .tags import opens_or_closes
from .tracing import Source, TemplateProblem, Traced

_SECONDS = 12  # a backstop for work that the budget can't see


class Rendering(BaseLoader):
    """Jinja sees only the tags, each on lines of its own, and a number for each stretch between."""

    def __init__(self, expansion: Expansion) -> None:
        self.expansion = expansion
        self.positions: list[tuple[Source, int]] = []
        self.position_of_line: dict[str, dict[int, int]] = {}
        self.stretches: list[tuple[Source, list[Span]]] = []
        hooks = Hooks(self._directive, self._printed, self._recover, self._stretch)
        self.sandbox = Sandbox(hooks, expansion.names)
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

    def _directive(self, name: str, at: int, /, *arguments: Any, **options: Any) -> str:
        return self.expansion.call(name, self._place(at), *arguments, **options)

    def _printed(self, text: str, at: int) -> Traced:
        return self.expansion.printed(text, *self.positions[at])

    def _recover(self, problem: TemplateProblem, at: int) -> str:
        return self.expansion.recover(problem, self._place(at))

    def _stretch(self, index: int) -> Traced:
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
        """Jinja rewrites a traceback so that it names template files and lines."""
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
            return too_much()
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
