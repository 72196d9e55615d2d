"""Decide which braces of a file are meant for Jinja. All the rest stays as typed."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from statemark.project.toml_errors import first_lookalike

from ...diagnostics import Diagnostic, Place
from ...discovery import MAX_LINES
from ..markdown import CodeRegions
from .directives import Directives, Source, TemplateProblem, Traced, Verbatim, join

MOST_PROBLEMS = 1000
_MOST_TAGS = 200_000
_FRONT_MATTER = re.compile(
    r"\n*(---|\+\+\+)[ \t]*\n(?:(?!```|~~~).*\n)*?(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
_OPENER = re.compile(r"\$\{\{|\{[{%#]|^[ \t]*<!--", re.MULTILINE)
_PLAIN_CALL = re.compile(
    r"\{\{ *(?:donna\.lib\.)?(goto|var|task_variable|fetch|view|list)"
    r"""\((?:"([^"\\\n]*)"|'([^'\\\n]*)')\) *\}\}"""
)
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_INSIDE_TAG = re.compile(rf"""{_STRING}|%\}}|\{{[{{%]|[{{}}"']""", re.DOTALL)
_RAW = re.compile(r"\{%[-+]?\s*raw\s*[-+]?%\}")
_END_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
_REST_OF_LINE = re.compile(r"[ \t]*\n")
_PLAIN_LOOKING = str.maketrans("“”„‘’\u00a0\u202f\u200b", '"""\'\'   ')


class Span(NamedTuple):
    """A stretch of a file. `call` is a directive with one literal argument, which needs no Jinja."""

    kind: Literal["text", "tag", "call", "broken"]
    start: int
    end: int
    call: tuple[str, str] = ("", "")


class Scanner:
    def __init__(
        self, source: Source, outer_names: set[str], problems: list[Diagnostic]
    ) -> None:
        self.source, self.text = source, source.text
        self.problems = problems
        self.names = outer_names | self._bound_names()
        self._no_comment_end = False

    @cached_property
    def regions(self) -> CodeRegions:
        return CodeRegions(self.text)

    def _bound_names(self) -> set[str]:
        names: set[str] = set()
        for match in re.finditer(
            r"\{%[-+]?\s*(?:set|for|macro|import|from|with|call)\b", self.text
        ):
            from . import tags  # Jinja loads only for a file that has real tags

            if end := self._end_of_tag(match.start(), len(self.text)):
                names |= tags.names_bound_by(self.text[match.start() : end])
        return names

    def spans(self) -> list[Span]:
        spans = list(self._scan())
        for index, span in enumerate(spans):  # Jinja's `{%-` and `-%}` eat white space
            if span.kind == "text":
                text, start, end = self.text, span.start, span.end
                if text[max(start - 3, 0) : start] in ("-%}", "-}}", "-#}"):
                    start = end - len(text[start:end].lstrip())
                if text[end : end + 3] in ("{%-", "{{-", "{#-"):
                    end = start + len(text[start:end].rstrip())
                spans[index] = Span("text", start, end)
        return spans

    def _scan(self) -> Iterator[Span]:
        text = self.text
        front_matter = _FRONT_MATTER.match(text)
        has_title = front_matter and not re.search(
            r"^# |^=+ *$", text[front_matter.end() :], re.MULTILINE
        )
        done = at = front_matter.end() if front_matter and not has_title else 0
        found_so_far = 0
        while opener := _OPENER.search(text, at):
            found = self._read(opener.start(), opener[0])
            if isinstance(found, int):
                at = found
                continue
            found_so_far += 1
            if len(self.problems) >= MOST_PROBLEMS or found_so_far > _MOST_TAGS:
                message = f"A file has at most {_MOST_TAGS:,} tags and directives, and {MOST_PROBLEMS:,} mistakes in them."
                raise TemplateProblem(message, code="too-large")
            yield Span("text", done, opener.start())
            yield from found[0]
            done = at = found[1]
        yield Span("text", done, len(text))

    def _read(self, start: int, opener: str) -> tuple[list[Span], int] | int:
        """What an opener stands for and where that ends; or, if it is text, where to go on."""
        text = self.text
        if opener == "${{":
            return start + 3
        if opener.endswith("<!--"):
            return self._html_comment(start, start + len(opener))
        if opener == "{#":
            return self._jinja_comment(start)
        if (call := _PLAIN_CALL.match(text, start)) and not self.names & {
            call[1],
            "donna",
        }:
            return [
                Span("call", start, call.end(), (call[1], call[2] or call[3] or ""))
            ], call.end()
        if (raw := _RAW.match(text, start)) and (
            end_raw := _END_RAW.search(text, raw.end())
        ):
            return [Span("text", raw.end(), end_raw.start())], end_raw.end()
        return self._tag(start)

    def _html_comment(self, start: int, inside: int) -> tuple[list[Span], int] | int:
        if self.regions.end_of_code(inside - 1, blocks_only=True):
            return inside
        end = self.text.find("-->", inside - 2)
        if end < 0:
            self._report(
                "bad-structure",
                start,
                "This comment is never closed.",
                "End it with `-->`.",
            )
            return [Span("broken", start, start)], len(self.text)
        rest = _REST_OF_LINE.match(self.text, end + 3)
        return [], rest.end() if rest else end + 3

    def _jinja_comment(self, start: int) -> tuple[list[Span], int] | int:
        if self._no_comment_end or self.regions.end_of_code(start):
            return start + 2
        end = start
        while (end := self.text.find("#}", end + 2)) >= 0:
            if not self.regions.end_of_code(end):
                return [], end + 2
        self._no_comment_end = True
        return start + 2

    def _tag(self, start: int) -> tuple[list[Span], int] | int:
        from . import tags  # as above

        code_end = self.regions.end_of_code(start)
        end = self._end_of_tag(start, code_end or len(self.text))
        if end is None:
            if code_end:
                return start + 1
            self._report(
                "bad-template",
                start,
                f"This `{self.text[start : start + 2]}` is never closed.",
                tags.RAW_HINT,
            )
            return [Span("broken", start, start)], start + 2

        tag = self.text[start:end]
        lookalike = first_lookalike(
            re.sub(_STRING, lambda match: " " * len(match[0]), tag)
        )
        if code_end and not tags.is_jinja(
            tag.translate(_PLAIN_LOOKING) if lookalike else tag, self.names
        ):
            return start + 1
        if lookalike:
            self._report(
                "bad-template",
                start + lookalike[0],
                f"This tag holds {lookalike[1]}.",
                "Type a plain one.",
            )
        elif problem := tags.syntax_problem(tag):
            self._report("bad-template", start, problem, tags.RAW_HINT)
        else:
            return [Span("tag", start, end)], end
        return [Span("broken", start, end if tag.startswith("{%") else start)], end

    def _end_of_tag(self, start: int, limit: int) -> int | None:
        is_statement, depth = self.text[start + 1] == "%", 0
        for token in _INSIDE_TAG.finditer(self.text, start + 2, limit):
            match token[0]:
                case "{{" | "{%" | '"' | "'":
                    return None
                case "%}" if is_statement:
                    return token.end()
                case "}" if (
                    not is_statement
                    and not depth
                    and self.text.startswith("}}", token.start())
                ):
                    return token.start() + 2
                case "{":
                    depth += 1
                case "}":
                    depth = max(depth - 1, 0)
        return None

    def _report(self, code: str, offset: int, message: str, hint: str) -> None:
        self.problems.append(Diagnostic(self.source.place(offset), code, message, hint))


class Expansion:
    """The state that a file and its includes share. `read` gives the text of a project file."""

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
                else self.directives.placeholder(None, place)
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
            text = self.directives.placeholder(str.__str__(text), source.place(offset))
        return Traced.of(text.replace("\r\n", "\n").replace("\r", "\n"), source, offset)

    def recover(self, problem: TemplateProblem, place: Place) -> str:
        """Report a problem, and leave a mark so that reading goes on without blaming others."""
        if len(self.problems) >= MOST_PROBLEMS:
            raise problem
        self.report(problem, place)
        return self.directives.placeholder(None, place)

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
