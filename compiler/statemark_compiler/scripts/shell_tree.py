"""The syntax tree of a shell script, and its text with edits. Positions are offsets in the script as typed."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Literal, NamedTuple

from statemark.model.text import Absolute, Hole, Piece, Var

HOLE = "\0"  # stands in the script's text for a value, or any other hole
EXPANDED = "_"  # stands in a word's text for what a variable or a command gives

DECLARERS = {"declare", "local", "typeset"}
ASSIGNERS = {"export", "readonly", *DECLARERS}
PRINTERS = {"echo", "printf", "true", ":"}
TESTS = {"test", "[", "[[", "(("}
JUMPS = {"exit", "return", "break", "continue"}


class Character(NamedTuple):
    """One character of a word's text, and how it is spelt."""

    text: str
    start: int
    end: int
    quote: str  # the one that is open there, if any


class Variable(NamedTuple):
    """A read of a variable. A function's arguments are named as in `deploy 1`."""

    name: str
    start: int
    spelling: str


@dataclass(eq=False)
class Substitution:
    opening: str  # `$(`, a backtick, `<(` or `>(`
    start: int
    end: int
    body: "Body"
    is_quoted: bool
    # Shell code that skips it where the shell would, as in `${a:-$(b)}`. None if there is none.
    skip: str | None


@dataclass(eq=False)
class Word:
    """A word. Its lists leave out what belongs to the commands of its substitutions."""

    start: int
    end: int = 0
    spelling: str = ""
    assigns: str = ""  # the name before its `=`
    characters: list[Character] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    substitutions: list[Substitution] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The word without its quotes."""
        return "".join(each.text for each in self.characters)


class Redirect(NamedTuple):
    operator: str
    word: Word  # of a here-document, its body

    @property
    def is_to_screen(self) -> bool:
        return self.operator == ">&" or self.word.text in ("/dev/null", "/dev/stderr")


Runnable = Literal[
    "simple", "[[", "((", "{", "(", "if", "case", "for", "while", "function"
]


@dataclass(eq=False)
class Command:
    kind: Runnable
    start: int
    end: int = 0
    end_before_redirects: int = 0  # of a compound command
    name: str = ""  # of a function, or of a loop's variable
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    conditions: list["Body"] = field(default_factory=list)
    bodies: list["Body"] = field(default_factory=list)
    handler: "Body" = field(default_factory=list)  # the code of a `trap`
    piped_from: "Command | None" = None

    @property
    def argv(self) -> list[Word]:
        """A simple command's words, less any `command` or `builtin` before them."""
        words = self.words if self.kind == "simple" else []
        while words[1:] and words[0].text in ("command", "builtin"):
            if words[1].text in ("-v", "-V"):
                break
            words = words[2 if words[1].text == "-p" else 1 :]
        return words

    @property
    def program(self) -> str:
        """What a simple command runs, which is empty for assignments. Otherwise its kind."""
        if self.kind != "simple":
            return self.kind
        name = "".join(word.text for word in self.argv[:1])
        return posixpath.basename(name) if "/bin/" in name else name

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.argv[1:]]

    @property
    def all_words(self) -> list[Word]:
        return [*self.assignments, *self.words, *(r.word for r in self.redirects)]

    @property
    def substitutions(self) -> list[Substitution]:
        return [each for word in self.all_words for each in word.substitutions]

    def declares(self, option: str) -> list[str]:
        """The names that it declares with an option, such as the `A` of `declare -A`."""
        if self.program not in DECLARERS:
            return []
        if not any(re.match(rf"-\w*{option}", each) for each in self.arguments):
            return []
        return [word.assigns or word.text for word in self.argv[1:]]


@dataclass(eq=False)
class Pipeline:
    joiner: str  # the `&&` or `||` before it, if any
    start: int
    is_negated: bool = False
    commands: list[Command] = field(default_factory=list)

    @property
    def alone(self) -> Command | None:
        is_alone = len(self.commands) == 1 and not self.is_negated
        return self.commands[0] if is_alone else None


@dataclass(eq=False)
class Statement:
    pipelines: list[Pipeline]
    in_background: bool = False

    @property
    def start(self) -> int:
        return self.pipelines[0].start

    @property
    def end(self) -> int:
        return self.pipelines[-1].commands[-1].end

    @property
    def alone(self) -> Command | None:
        return None if self.pipelines[1:] else self.pipelines[0].alone


Body = list[Statement]


@dataclass
class ShellScript:
    text: str
    values: set[int]  # the holes that are values
    body: Body = field(default_factory=list)
    # The first mistake in its syntax. The parser goes on after it, as well as it can.
    mistake: tuple[int, str] | None = None
    # Every command and every read of a variable, however deep it is.
    commands: list[Command] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    # What the shell evaluates as arithmetic, or as a name, whose subscript is arithmetic.
    evaluated: list[Word] = field(default_factory=list)
    keys: list[Word] = field(default_factory=list)  # of associative arrays
    # The new spelling of each character that must change for the values to stay text.
    edits: dict[int, str] = field(default_factory=dict)
    bare_values: set[int] = field(default_factory=set)  # those outside quotes
    # By the position of a value that not every type can stand in for.
    problems: dict[int, Literal["arithmetic", "delimiter"]] = field(
        default_factory=dict
    )

    @property
    def functions(self) -> dict[str, Command]:
        return {each.name: each for each in self.commands if each.kind == "function"}


def commands_in(body: Body) -> Iterator[Command]:
    """A body's own commands, and not those inside them."""
    for statement in body:
        for pipeline in statement.pipelines:
            yield from pipeline.commands


class ShellText:
    """A script's text, to which code can be added.

    Positions stay those of the script as typed. Inner changes are made before outer ones.
    """

    def __init__(self, script: ShellScript, holes: Mapping[int, Hole]) -> None:
        self.cells: list[tuple[Piece, ...]] = [
            (script.edits.get(at, char),) for at, char in enumerate(script.text)
        ]
        for at, hole in holes.items():
            if isinstance(hole, Var | Absolute):
                is_bare = at in script.bare_values
                hole = replace(hole, form="word" if is_bare else "quoted")
            before, _, after = script.edits.get(at, HOLE).partition(HOLE)
            self.cells[at] = (before, hole, after)

    def prepend(self, start: int, *pieces: Piece) -> None:
        self.cells[start] = (*pieces, *self.cells[start])

    def append(self, end: int, text: str) -> None:
        self.cells[end - 1] += (text,)

    def replace(self, start: int, end: int, text: str) -> list[Piece]:
        """Replace a part, and return what was there."""
        taken = [*chain.from_iterable(self.cells[start:end])]
        self.cells[start:end] = [(text,)] + [()] * (end - start - 1)
        return taken

    def pieces(self) -> list[Piece]:
        joined: list[Piece] = []
        for is_text, run in groupby(chain(*self.cells), lambda x: isinstance(x, str)):
            pieces = list(run)
            joined += ["".join(map(str, pieces))] if is_text else pieces
        return [each for each in joined if each != ""]
