"""Find how each hole in a shell script is quoted, so that its value stays text.

Holes become variable references, so a misread quote can't paste a value in as code.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from statemark.model.text import Absolute, Piece, Var

from .shell_cursor import HOLE, Cursor, Findings
from .shell_words import advance, handler_code, spell

BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
CONTINUATION = re.compile(r"\\( *)(?:\n|\Z)")
OPERATOR = re.compile(r"(?![<>]\()(?:\d*(<<[<-]?|[<>][>&|]?|&>>?)|;;&?|;&|[;&|()\n])")
DELIMITER = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()'"\\])*""")
QUOTED_PART = re.compile(r"""\$?'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\+?=|(?=\[))")
PARAMETER = re.compile(r"[#!]?(?:\w+|[-@*#?$!])")
COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
DECLARATIONS = {"declare", "local", "typeset"}
ASSIGNERS = {"export", "readonly", *DECLARATIONS}

Context = Literal[
    "words", "one-word", "pattern", "replacement", "double", "document", "arithmetic"
]
UNQUOTED = ("words", "one-word", "pattern", "replacement")
# A reader yields the readers it would call, so nesting uses no Python stack.
Reader = Iterator["Reader"]


def place(pieces: Sequence[Piece]) -> tuple[list[Piece], dict[int, str]]:
    """Give each value its form. Problems are keyed by the hole's index in `pieces`."""
    text, indexes, length = "".join(map(_spelling, pieces)), {}, 0
    for index, piece in enumerate(pieces):
        if not isinstance(piece, str):
            indexes[length] = index
        length += len(_spelling(piece))
    values = {at for at, i in indexes.items() if isinstance(pieces[i], Var | Absolute)}
    found = _scan(text, Findings(list(text), values))
    if found.lone_parentheses or found.associative_names:
        again = Findings(list(text), values, found.lone_parentheses)
        again.associative_names = found.associative_names
        again.indexed_names = found.indexed_names
        found = _scan(text, again)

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
    scanner = Scanner(text, range(len(text) + 1), lambda _, new: new, found)
    readers = [scanner.commands(nested=False)]
    while readers:
        if inner := next(readers[-1], None):
            readers.append(inner)
        else:
            readers.pop()
    return found


class Scanner(Cursor):
    """Reads a script, or the unescaped text inside backticks or a trap's quotes.

    A reader adds the values it meets to `holes`, less those of nested commands.
    """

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
                    yield self.assignment(assigned[1], command, holes)
                else:
                    yield self.word("one-word" if alone else "words", holes, is_regex)
                # Only short words have a meaning; copying long ones would be quadratic.
                word = self.text[start : min(self.at, start + 80)]
                if redirected:
                    redirected = False
                    continue
                if command in (["trap"], ["trap", "--"]):
                    yield self.handler(start)
                elif command and command[0] in DECLARATIONS and not assigned:
                    self.note_array(word, command)
                if state == "[[" and word in COMPARISONS:
                    self.report(last_holes)
                last_holes = holes
                if state != "pattern" and self.evaluates(command, word, assigned):
                    self.report(holes)
                if command or not assigned:
                    state = advance(state, command, word)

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

    def handler(self, start: int) -> Reader:
        """Read the word that ends here as a trap's code, which looks its values up itself."""
        span = range(start, self.at)
        code = handler_code(self.text[start : self.at])
        if not code or not any(map(self.is_value, span)):
            return
        origins = [self.origins[start + each.start] for each in code]
        found = replace(self.found, words=set(), problems={})
        for at in span:
            self.found.words.discard(self.origins[at])
            if self.is_value(at) or self.is_value(at + 1):
                self.rewrite(at, at + 1, self.text[at])

        def escape(at: int, new: str) -> str:
            return self.escape(start, spell(new, code[at].quote))

        text = "".join(each.text for each in code)
        inner = Scanner(text, [*origins, self.origins[self.at]], escape, found)
        inner.ends = [self.origins[start + each.end] for each in code]
        for at, each in enumerate(text):
            if inner.is_value(at) or each in "\\$" and inner.is_value(at + 1):
                inner.rewrite(at, at + 1, each)
        # Its problems are left to the `value-as-code` warning.
        yield inner.commands(nested=False)
        self.found.words |= found.words

    def note_array(self, name: str, command: list[str]) -> None:
        options = "".join(word for word in command[1:5] if word.startswith("-"))
        if "A" in options:
            self.found.associative_names.add(name)
        elif "a" in options:
            self.found.indexed_names.add(name)

    def subscript(self, name: str) -> Reader:
        if (
            name in self.found.associative_names
            and name not in self.found.indexed_names
        ):
            yield self.until("]", "one-word", [])
            self.take("]")
        else:
            yield self.arithmetic("[", "]")

    def assignment(self, name: str, command: list[str], holes: list[int]) -> Reader:
        self.note_array(name, command)
        if self.take("["):
            yield self.subscript(name)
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
                yield self.subscript(name)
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
                elif context == "replacement":
                    # Bash 5.2 needs quotes for an `&`; before 4.3 it keeps outermost ones.
                    self.rewrite(at, at + 1, f'${{statemark_unset-"{HOLE}"}}')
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
            if (parameter := self.match(PARAMETER)) and self.take("["):
                yield self.subscript(parameter[0].lstrip("#!"))
            if self.match(re.compile(r":(?![-=+?])")):
                yield self.arithmetic("{", "}")
                return
            if context not in UNQUOTED and self.match(re.compile("//?")):
                yield self.until("/}", "pattern", holes)
                context = "replacement"
            elif self.peek() in tuple("#%/^,"):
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
        start = self.at - 1

        def escape(_: int, new: str) -> str:
            return self.escape(start, re.sub(r"[\\`]", r"\\\g<0>", new))

        inner = Scanner("".join(chars), origins, escape, self.found)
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
