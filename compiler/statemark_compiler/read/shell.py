"""Find how each hole in a shell script is quoted, so that its value stays text.

Holes become variable references, so a misread quote can't paste a value in as code.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from statemark.text import Absolute, Piece, Var

HOLE = "\0"
BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
CONTINUATION = re.compile(r"\\( *)(?:\n|\Z)")
OPERATOR = re.compile(r"(?![<>]\()(?:\d*(<<[<-]?|[<>][>&|]?|&>>?)|;;&?|;&|[;&|()\n])")
DELIMITER = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()'"\\])*""")
QUOTED_PART = re.compile(r"""\$?'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\+?=|(?=\[))")
PARAMETER = re.compile(r"[#!]?(?:\w+|[-@*#?$!])")
# After any of these, the name of a command is still to come.
LEADERS = re.compile(
    r"[{}]|if|then|elif|else|fi|while|until|do|done|esac|time|coproc|command|builtin|-p"
)
COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
DECLARATIONS = {"declare", "local", "typeset"}
ASSIGNERS = {"export", "readonly", *DECLARATIONS}

Context = Literal["words", "one-word", "pattern", "double", "document", "arithmetic"]
UNQUOTED = ("words", "one-word", "pattern")
# A reader yields the readers it would call, so nesting uses no Python stack.
Reader = Iterator["Reader"]


@dataclass
class Findings:
    """What to change in the script, by position in the script as typed."""

    output: list[str]
    values: set[int]
    # A "(" whose ")" no other follows: "((" there opens subshells, not arithmetic.
    lone_parentheses: set[int] = field(default_factory=set)
    words: set[int] = field(default_factory=set)
    problems: dict[int, str] = field(default_factory=dict)
    integer_names: set[str] = field(default_factory=set)


def place(pieces: Sequence[Piece]) -> tuple[list[Piece], dict[int, str]]:
    """Give each value its form. Problems are keyed by the hole's index in `pieces`."""
    text, indexes, length = "".join(map(_spelling, pieces)), {}, 0
    for index, piece in enumerate(pieces):
        if not isinstance(piece, str):
            indexes[length] = index
        length += len(_spelling(piece))
    values = {at for at, i in indexes.items() if isinstance(pieces[i], Var | Absolute)}
    found = _scan(text, Findings(list(text), values))
    if found.lone_parentheses:
        found = _scan(text, Findings(list(text), values, found.lone_parentheses))

    placed: list[Piece] = []
    start, after = 0, ""
    for at, index in indexes.items():
        hole = pieces[index]
        if isinstance(hole, Var | Absolute):
            hole = replace(hole, form="word" if at in found.words else "quoted")
        before, _, next_after = found.output[at].partition(HOLE)
        placed += [after + "".join(found.output[start:at]) + before, hole]
        start, after = at + 1, next_after
    placed.append(after + "".join(found.output[start:]))
    problems = {indexes[at]: problem for at, problem in found.problems.items()}
    return [piece for piece in placed if piece != ""], problems


def _spelling(piece: Piece) -> str:
    return piece if isinstance(piece, str) else HOLE


def _scan(text: str, found: Findings) -> Findings:
    readers = [Scanner(text, range(len(text) + 1), 0, found).commands(nested=False)]
    while readers:
        if inner := next(readers[-1], None):
            readers.append(inner)
        else:
            readers.pop()
    return found


class Scanner:
    """Reads a script, or the unescaped text inside `depth` pairs of backticks.

    A reader adds the values it meets to `holes`, less those of nested commands.
    """

    def __init__(self, text: str, origins: Sequence[int], depth: int, found: Findings):
        self.text, self.origins, self.depth, self.found = text, origins, depth, found
        self.at, self.end = 0, len(text)
        self.spare_delimiter = max(re.findall("END_*", text), default="END") + "_"
        # Indexed once, or nested here-documents would each search the same lines.
        self.line_starts: dict[tuple[bool, str], list[int]] = defaultdict(list)
        for line in re.finditer(r"(?m)^.*", text):
            for dash, content in (False, line[0]), (True, line[0].lstrip("\t")):
                self.line_starts[dash, content].append(line.start())
                if content.endswith(" "):
                    self.line_starts[dash, content.rstrip(" ") + "\n"] += [line.start()]

    def peek(self) -> str:
        return self.text[self.at] if self.at < self.end else ""

    def take(self, expected: str) -> bool:
        present = self.text.startswith(expected, self.at, self.end)
        self.at += len(expected) if present else 0
        return present

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if matched := pattern.match(self.text, self.at, self.end):
            self.at = matched.end()
        return matched

    def line_end(self, start: int) -> int:
        end = self.text.find("\n", start, self.end)
        return self.end if end < 0 else end

    def is_value(self, at: int) -> bool:
        return at < self.end and self.origins[at] in self.found.values

    def rewrite(self, start: int, end: int, text: str) -> None:
        for _ in range(self.depth):
            text = re.sub(r"[\\`]", r"\\\g<0>", text)
        for at in range(self.origins[start], self.origins[end]):
            self.found.output[at], text = text, ""

    def report(self, holes: Sequence[int], problem: str = "arithmetic") -> None:
        self.found.problems.update((self.origins[at], problem) for at in holes)

    def commands(self, nested: bool = True) -> Reader:
        """Read commands to the end or, if nested, through the closing parenthesis."""
        state, subshells, redirected = "command", 0, False
        command: list[str] = []
        last_holes: list[int] = []
        documents: list[Reader] = []  # Their bodies start on the next line.
        while self.match(BLANKS) and self.peek():
            start, is_regex = self.at, state == "[[" and command[-1] == "=~"
            if self.peek() == "#":
                self.at = self.line_end(start)
            elif continuation := self.match(CONTINUATION):
                self.rewrite(*continuation.span(1), "")
            elif state == "command" and not command and self.peek() == "!":
                self.at += 1  # Here "!(" opens a subshell, not a glob.
            elif state == "command" and self.opens_arithmetic():
                yield self.arithmetic("(", ")")
                subshells += not self.take(")")
                command = []
            elif not is_regex and (operator := self.match(OPERATOR)):
                if operator[0] == "\n":
                    yield from documents
                    documents = []
                if state in ("[[", "case"):
                    continue
                redirected = operator[1] not in (None, "<<", "<<-")
                if operator[1] in ("<<", "<<-"):
                    if self.match(BLANKS) and (delimiter := self.match(DELIMITER)):
                        documents.append(self.document(delimiter, operator[1] == "<<-"))
                        holes = list(filter(self.is_value, range(start, self.at)))
                        self.report(holes, "delimiter")
                elif state == "pattern":
                    if operator[0] == ")":
                        state, command = "command", []
                elif not redirected:
                    command = []
                    subshells += {"(": 1, ")": -1}.get(operator[0], 0)
                    if nested and subshells < 0:
                        return
                    if operator[0] in (";;", ";&", ";;&"):
                        state = "pattern"
            else:
                holes, alone = [], redirected or state != "command"
                assigns = not alone and (not command or command[0] in ASSIGNERS)
                if assigned := self.match(ASSIGNMENT) if assigns else None:
                    yield self.assignment(holes)
                else:
                    yield self.word("one-word" if alone else "words", holes, is_regex)
                # Only short words have a meaning; copying long ones would be quadratic.
                word = self.text[start : min(self.at, start + 80)]
                if redirected:
                    redirected = False
                    continue
                if state == "[[" and word in COMPARISONS:
                    self.report(last_holes)
                last_holes = holes
                if state != "pattern" and self.evaluates(command, word, assigned):
                    self.report(holes)
                if command or not assigned:
                    state = _advance(state, command, word)

    def evaluates(
        self, command: list[str], word: str, assigned: re.Match[str] | None
    ) -> bool:
        """Whether `word` is arithmetic, or a variable's name, whose subscript is."""
        name, last = (command[0], command[-1]) if command else ("", "")
        if name in DECLARATIONS:
            if any(re.match(r"-\w*i", option) for option in command[1:5]):
                self.found.integer_names.add(assigned[1] if assigned else word)
                return True
            if not assigned:
                return HOLE in word.partition("=")[0]
        if assigned:
            return assigned[1] in self.found.integer_names
        if name == "[[" and last in COMPARISONS:
            return True
        takes_name = last == "-v" and name in ("[[", "[", "test", "printf")
        return takes_name or name in ("let", "unset")

    def assignment(self, holes: list[int]) -> Reader:
        if self.take("["):
            yield self.arithmetic("[", "]")
            self.match(re.compile(r"\+?="))
        if not self.take("("):
            yield self.word("one-word", holes)
            return
        while self.match(re.compile(r"(?:\s|\\\n|#.*)*")) and self.peek():
            if self.take(")"):
                return
            if continuation := self.match(CONTINUATION):
                self.rewrite(*continuation.span(1), "")
            elif self.take("["):
                yield self.arithmetic("[", "]")
                yield self.word("one-word", holes)
            elif not self.match(OPERATOR):
                yield self.word("words", holes)

    def word(
        self, context: Context, holes: list[int], is_regex: bool = False
    ) -> Reader:
        start, groups = self.at, 0
        while True:
            yield self.until("()" if groups else " \t\n;&|<>()", context, holes)
            is_glob = self.at > start and self.text[self.at - 1] in "?*+@!"
            if self.take("<(") or self.take(">("):
                yield self.commands()
            elif (groups or is_regex or is_glob) and self.take("("):
                groups += 1
            elif groups and self.take(")"):
                groups -= 1
            elif not (is_regex and self.take("|")):
                return

    def until(self, stops: str, context: Context, holes: list[int]) -> Reader:
        while (char := self.peek()) and char not in stops:
            at = self.at
            self.at += 1
            if self.is_value(at):
                holes.append(at)
                if context == "pattern":
                    self.rewrite(at, at + 1, f'"{HOLE}"')
                elif context in UNQUOTED:
                    self.found.words.add(self.origins[at])
                if context == "one-word":
                    # Joins a list, or `x=a b` would run its second item as a command.
                    self.rewrite(at, at + 1, f"${{statemark_unset-{HOLE}}}")
            elif char in "\\$" and self.is_value(self.at):
                is_escape = char == "\\" and context in UNQUOTED
                self.rewrite(at, at + 1, "" if is_escape else "\\" + char)
            elif char == "\\":
                continuation = CONTINUATION.match(self.text, at, self.end)
                if continuation and context in UNQUOTED:
                    self.rewrite(*continuation.span(1), "")
                    self.at = continuation.end()
                else:
                    self.take(self.peek())
            elif char == "$":
                yield self.expansion(context, holes)
            elif char == "`":
                yield self.backticks(context)
            elif context == "arithmetic" and char in "'\"" and self.take(HOLE + char):
                # dash allows no quotes in arithmetic, and bash no single ones.
                holes.extend(filter(self.is_value, [at + 1]))
                self.rewrite(at, at + 1, "")
                self.rewrite(at + 2, at + 3, "")
            elif char == "'" and context in UNQUOTED:
                self.single_quotes("'", holes)
            elif char == '"' and context != "document":
                yield self.until('"', "double", holes)
                self.take('"')

    def single_quotes(self, opening: str, holes: list[int]) -> None:
        while self.peek() and not self.take("'"):
            at = self.at
            self.at += 1
            if self.is_value(at):
                holes.append(at)
                self.rewrite(at, at + 1, f'\'"{HOLE}"{opening}')
            elif opening == "$'" and self.text[at] == "\\":
                if self.is_value(self.at):
                    self.rewrite(at, at + 1, "\\\\")
                else:
                    self.take(self.peek())

    def expansion(self, context: Context, holes: list[int]) -> Reader:
        """Read what follows a dollar sign."""
        if self.opens_arithmetic():
            yield self.arithmetic("(", ")")
            if not self.take(")"):
                yield self.commands()
        elif self.take("("):
            yield self.commands()
        elif self.take("["):
            yield self.arithmetic("[", "]")
        elif context in UNQUOTED and self.take("'"):
            self.single_quotes("$'", holes)
        elif not self.take("$") and self.take("{"):
            if self.match(PARAMETER) and self.take("["):
                yield self.arithmetic("[", "]")
            if self.match(re.compile(r":(?![-=+?])")):
                yield self.arithmetic("{", "}")
                return
            if self.peek() in tuple("#%/^,"):
                context = "pattern"  # Quotes around the whole don't quote a pattern.
            yield self.until("}", context if context in UNQUOTED else "double", holes)
            self.take("}")

    def opens_arithmetic(self) -> bool:
        inner = self.origins[min(self.at + 1, self.end)]
        return inner not in self.found.lone_parentheses and self.take("((")

    def arithmetic(self, opening: str, closing: str) -> Reader:
        holes: list[int] = []
        unclosed = [self.at - 1]
        while unclosed and self.peek():
            yield self.until(opening + closing, "arithmetic", holes)
            if self.take(opening):
                unclosed.append(self.at - 1)
            elif self.take(closing):
                start = unclosed.pop()
                if self.text[start - 1 : start + 1] == "((" and self.peek() != ")":
                    self.found.lone_parentheses.add(self.origins[start])
        self.report(holes)

    def backticks(self, context: Context) -> Reader:
        escapable = tuple('\\$`"' if context == "double" else "\\$`")
        chars, origins = [], [self.origins[self.at]]
        while self.peek() and not self.take("`"):
            char = self.peek()
            self.at += 1
            if char == "\\" and self.peek() in escapable:
                char = self.peek()
                self.at += 1
            chars.append(char)
            origins.append(self.origins[self.at])
        inner = Scanner("".join(chars), origins, self.depth + 1, self.found)
        yield inner.commands(nested=False)

    def document(self, delimiter: re.Match[str], dash: bool) -> Reader:
        """Read a here-document's body and its terminator line."""
        name = QUOTED_PART.sub(lambda part: part[part.lastindex or 0], delimiter[0])
        body_end = outer_end = self.end
        for key in name, name + "\n":  # The second key finds it with trailing spaces.
            starts = self.line_starts[dash, key]
            index = bisect_left(starts, self.at)
            if index < len(starts) and starts[index] < self.end:
                body_end = starts[index]
                break
        line_end = self.line_end(body_end)
        if key != name and body_end < line_end:
            kept = self.text[body_end:line_end].rstrip(" ")
            self.rewrite(body_end + len(kept), line_end, "")
        body = range(self.at, body_end)
        if name == delimiter[0]:
            self.end = body_end
            yield self.until("", "document", [])
            self.end = outer_end
        elif HOLE not in name and any(map(self.is_value, body)):
            if not re.fullmatch(r"\w+", name):
                name = self.spare_delimiter
                self.rewrite(body_end, line_end, name)
            self.rewrite(*delimiter.span(), name)
            for at in body:
                if self.text[at] in "\\$`":
                    self.rewrite(at, at + 1, "\\" + self.text[at])
        self.at = min(line_end + 1, self.end)


def _advance(state: str, command: list[str], word: str) -> str:
    """Add `word` to the command so far, and return the state that follows it."""
    if state == "case" and len(command) == 2:
        command.clear()
        return "pattern"
    closes = word == {"[[": "]]", "pattern": "esac"}.get(state)
    if closes or command == ["function"]:
        command.clear()
        return "command"
    if state == "command" and not command:
        if LEADERS.fullmatch(word):
            return state
        state = word if word in ("[[", "case") else state
        word = re.sub(r"""['"\\]""", "", word) or '""'
    command.append(word)
    return state
