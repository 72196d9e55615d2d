"""What a file and its includes share while they expand, and all that needs no Jinja."""

from collections.abc import Callable

from ...diagnostics import Diagnostic, Place
from ...discovery import MAX_LINES
from .directives import Directives, Verbatim
from .scanner import MOST_PROBLEMS, Scanner, Span
from .tracing import Source, TemplateProblem, Traced, join


class Expansion:
    """`read` gives the text of a project file."""

    def __init__(self, read: Callable[[str], str]) -> None:
        self.directives = Directives(read)
        self.problems: list[Diagnostic] = []
        self.names: set[str] = set()  # all that the templates bind

    def scan(self, source: Source) -> list[Span]:
        check_length(source.text)
        scanner = Scanner(source, self.names, self.problems)
        self.names |= scanner.names
        return scanner.spans()

    def stretch(self, source: Source, spans: list[Span]) -> Traced:
        """The text of spans that hold no Jinja."""
        parts = []
        for kind, start, end, (name, argument) in spans:
            if kind == "text":
                parts.append(
                    Traced.of(source.text[start:end], source, start, is_copy=True)
                )
                continue
            place = source.place(start)
            text = (
                self.call(name, place, argument)
                if kind == "call"
                else self.directives.plant(None, place)
            )
            parts.append(Traced.of(text, source, start))
        return join(parts)

    def call(
        self, name: str, place: Place, /, *arguments: object, **options: object
    ) -> str:
        try:
            return self.directives.call(name, place, *arguments, **options)
        except TemplateProblem as problem:
            return self.recover(problem, place)

    def printed(self, text: str, source: Source, offset: int) -> Traced:
        if isinstance(text, Verbatim):
            text = self.directives.plant(str.__str__(text), source.place(offset))
        return Traced.of(text.replace("\r\n", "\n").replace("\r", "\n"), source, offset)

    def recover(self, problem: TemplateProblem, place: Place) -> str:
        """Report a problem, and leave a mark so that reading goes on without blaming others."""
        if len(self.problems) >= MOST_PROBLEMS:
            raise problem
        self.report(problem, place)
        return self.directives.plant(None, place)

    def report(self, problem: TemplateProblem, place: Place) -> None:
        self.problems.append(
            Diagnostic(place, problem.code, problem.message, problem.hint)
        )


def check_length(text: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise TemplateProblem(
            f"The text is longer than the limit of {MAX_LINES:,} lines.",
            code="too-large",
        )
