"""Parse a shell script in the grammar of bash, and respell its values so that they stay text.

A value becomes a reference to a variable, so a misread quote can't paste it in as code.

The parser is our own because it must refuse no script that bash takes, give the same answer on a
machine with no shell, and know the quotes around each character inside backticks and traps.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

from .shell_tree import (
    ASSIGNERS,
    DECLARERS,
    EXPANDED,
    HOLE,
    Body,
    Character,
    Command,
    Pipeline,
    Redirect,
    ShellScript,
    Statement,
    Substitution,
    Variable,
    Word,
)

DEEPEST = 40

_BLANKS = re.compile(r"[ \t]*(?:#.*)?")
_CONTINUATION = re.compile(r"\\( *)(?:\n|\Z)")
_OPERATOR = re.compile(r"&&|\|[|&]?|;;&?|;&|&(?!>)|[;()\n]")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|select|in|while|until|do|done|case|esac|function"
    r"|[{}!]|\[\[|\]\])(?![^\s;&|()<>])"
)
_PREFIX = re.compile(r"(?:time(?: +-p)?|coproc(?: +\w+(?= +[{(]))?)[ \t]+")
_REDIRECT = re.compile(r"(?![<>]\()(?:\d*|\{\w+\})(<<[<-]?|[<>][>&|]?|&>>?)")
_IN_DOUBLE_BRACKETS = re.compile(r"&&|\|\||[()]|[<>](?!\()")
_NO_ARGUMENTS = re.compile(r"[ \t]*\([ \t]*\)")
_DELIMITER = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()'"\\])*""")
_QUOTED_PART = re.compile(r"""\$?'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\+?=|(?=\[))")
_EQUALS = re.compile(r"\+?=")
_NAME = re.compile(r"[A-Za-z_]\w*|[-\d@*#?$!]", re.ASCII)
_PARAMETER = re.compile(r"[#!]?(\w+|[-@*#?$!])")
_SLICE = re.compile(r":(?![-=+?])")
_DEFAULT = re.compile(r"(:?)([-=+?])")
_REPLACE = re.compile("//?")
_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_ARM_ENDS = (";;", ";&", ";;&")
_OPENERS = {"word", "(", "{", "!", "[[", "function", "case"}
_OPENERS |= {"if", "for", "select", "while", "until"}

Context = Literal[
    "words", "one-word", "pattern", "replacement", "double", "document", "arithmetic"
]
_UNQUOTED = ("words", "one-word", "pattern", "replacement")


class TooDeep(Exception):
    """The script nests more than `DEEPEST` levels."""


@dataclass
class _Known:
    """What only a later part of the script shows, so that it takes a second pass."""

    # A "(" whose ")" no other follows: "((" there opens subshells, not arithmetic.
    lone_parentheses: set[int] = field(default_factory=set)
    associative_arrays: set[str] = field(default_factory=set)
    integers: set[str] = field(default_factory=set)


def parse(text: str, values: set[int]) -> ShellScript:
    """Parse a script. `values` has the position of each `HOLE` in the text that is a value."""
    known = _Known()
    script = _parse(text, values, known)
    arrays, indexed, known.integers = (
        {name for each in script.commands for name in each.declares(option)}
        for option in "Aai"
    )
    known.associative_arrays = arrays - indexed
    return script if known == _Known() else _parse(text, values, known)


def _parse(text: str, values: set[int], known: _Known) -> ShellScript:
    script = ShellScript(text, values)
    parser = _Parser(text, range(len(text) + 1), script, known)
    script.body = parser.body()
    parser.read_documents()
    return script


class _Parser:
    """Reads a script, or the unescaped text inside backticks or a trap's quotes.

    `origins` has the position in the script of each character of that text, and of its end.
    """

    def __init__(
        self, text: str, origins: Sequence[int], script: ShellScript, known: _Known
    ) -> None:
        self.text, self.origins, self.script, self.known = text, origins, script, known
        # Where each character's spelling ends: in a trap, quotes may lie before the next.
        self.ends = origins[1:]
        # Spells new text so that it reaches a position through the quotes around that.
        self.escape: Callable[[int, str], str] = lambda _, new: new
        self.at, self.end, self.depth = 0, len(text), 0
        self.function = ""  # the one that is being read
        self.skip: str | None = ""  # of a substitution that starts here
        self.documents: list[Callable[[], None]] = []  # They start on the next line.

    # The cursor

    def peek(self) -> str:
        return self.text[self.at] if self.at < self.end else ""

    def take(self, expected: str) -> bool:
        present = self.text.startswith(expected, self.at, self.end)
        self.at += len(expected) if present else 0
        return present

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.at, self.end)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if matched := self.sees(pattern):
            self.at = matched.end()
        return matched

    @property
    def here(self) -> int:
        return self.origins[self.at]

    def is_value(self, at: int) -> bool:
        return at < self.end and self.origins[at] in self.script.values

    def rewrite(self, start: int, end: int, text: str) -> None:
        if start < end:
            text = self.escape(start, text)
        for index in range(start, end):
            for at in range(self.origins[index], self.ends[index]):
                self.script.edits[at], text = text, ""

    def fail(self, message: str, at: int) -> None:
        self.script.mistake = self.script.mistake or (at, message)

    def unexpected(self) -> None:
        rest = self.text[self.at : self.end].partition("\n")[0].split(maxsplit=1)
        what = f"`{rest[0]}` is out of place" if rest else "the line ends too early"
        self.fail(what, self.here)

    def close(self, closing: str, opening: str, start: int) -> None:
        if not self.take(closing):
            self.fail(f"`{opening}` has no `{closing}`", start)

    @contextmanager
    def nested(self) -> Iterator[None]:
        skip, function = self.skip, self.function
        self.depth += 1
        if self.depth > DEEPEST:
            raise TooDeep
        yield
        self.depth, self.skip, self.function = self.depth - 1, skip, function

    def token(self) -> str:
        """Pass over blanks, and name what follows: an operator, a keyword, `word` or nothing."""
        while self.match(_BLANKS) and (continuation := self.match(_CONTINUATION)):
            self.rewrite(*continuation.span(1), "")
        found = self.sees(_OPERATOR) or self.sees(_KEYWORD)
        return found[0] if found else "word" if self.peek() else ""

    def token_after_lines(self) -> str:
        while (token := self.token()) == "\n":
            self.at += 1
            self.read_documents()
        return token

    def read_documents(self) -> None:
        documents, self.documents = self.documents, []
        for read in documents:
            read()

    def has_word(self) -> bool:
        return bool(self.token()) and not self.sees(_OPERATOR)

    # Commands

    def body(self, *closers: str) -> Body:
        statements = []
        while (token := self.token_after_lines()) and token not in closers:
            if token not in _OPENERS:
                self.unexpected()
                self.at += len(token)
                continue
            statement = Statement([self.pipeline("")])
            while (token := self.token()) in ("&&", "||"):
                self.at += 2
                self.token_after_lines()
                statement.pipelines.append(self.pipeline(token))
            if token in (";", "&"):
                self.at += 1
            elif token not in ("\n", "", *closers):
                self.unexpected()
            statement.in_background = token == "&"
            statements.append(statement)
        return statements

    def block(self, command: Command, opening: str, *closers: str) -> tuple[Body, str]:
        """Read at least one command and then a closer, which is given too."""
        body, closer = self.body(*closers), self.token()
        if closer and not body:
            self.fail(f"there is no command before `{closer}`", self.here)
        self.close(closer or closers[-1], opening, command.start)
        return body, closer

    def pipeline(self, joiner: str) -> Pipeline:
        pipeline = Pipeline(joiner, self.here)
        while self.token() == "!":
            self.at += 1
            pipeline.is_negated = not pipeline.is_negated
        pipeline.commands.append(self.command())
        while (token := self.token()) in ("|", "|&"):
            self.at += len(token)
            self.token_after_lines()
            pipeline.commands.append(self.command())
            pipeline.commands[-1].piped_from = pipeline.commands[-2]
        return pipeline

    def command(self) -> Command:
        command = Command("simple", self.here, self.here)
        self.script.commands.append(command)
        self.match(_PREFIX)
        token = self.token()
        with self.nested():
            self.skip = ""
            if token == "word":
                self.simple(command)
            elif token in _OPENERS and token != "!":
                self.compound(command, token)
                command.end = command.end_before_redirects = self.here
                self.skip = ""
                while self.token() and self.redirect(command):
                    pass
            else:
                self.unexpected()
        return command

    def compound(self, command: Command, token: str) -> None:
        if self.opens_arithmetic():
            command.kind = "(("
            self.double_parentheses(command)
            return
        self.at += len(token)
        if token in ("(", "{"):
            command.kind = "(" if token == "(" else "{"
            closer = ")" if token == "(" else "}"
            command.bodies.append(self.block(command, token, closer)[0])
        elif token == "[[":
            self.double_brackets(command)
        elif token == "if":
            self.if_(command)
        elif token == "case":
            self.case(command)
        elif token == "function":
            self.token()
            name = self.word("words").text
            self.match(_NO_ARGUMENTS)
            self.definition(command, name)
        elif token in ("while", "until"):
            command.kind = "while"
            command.conditions.append(self.block(command, token, "do")[0])
            command.bodies.append(self.block(command, token, "done")[0])
        else:
            self.for_(command)

    def simple(self, command: Command) -> None:
        takes_assignments = True
        while self.has_word():
            if self.redirect(command):
                continue
            start = self.at
            if takes_assignments and (assigned := self.match(_ASSIGNMENT)):
                word = self.assignment(assigned)
            else:
                word = self.word("words")
            is_prefix = word.assigns and not command.words
            (command.assignments if is_prefix else command.words).append(word)
            command.end = self.here
            if is_prefix or command.words[3:]:
                continue
            takes_assignments = command.program in ASSIGNERS
            if len(command.all_words) == 1 and self.match(_NO_ARGUMENTS):
                self.definition(command, command.words.pop().text)
                return
            if command.program == "trap" and command.arguments[:-1] in ([], ["--"]):
                command.handler = self.handler(word, start) if command.arguments else []
        for word in self.evaluated_by(command):
            self.evaluate(word)

    def evaluated_by(self, command: Command) -> Iterator[Word]:
        program, arguments = command.program, command.argv[1:]
        for word in command.assignments + arguments:
            if word.assigns in self.known.integers:
                yield word
        for before, word in zip(command.argv, arguments, strict=False):
            if program in DECLARERS and word.values and not word.assigns:
                name, _, value = word.text.partition("=")
                is_text = value.count(HOLE) == len(word.values) and HOLE not in name
                if not is_text or command.declares("i"):
                    yield word
            elif program == "let" or (program == "unset" and word.values):
                yield word
            if before.text == "-v" and program in ("[", "test", "printf"):
                yield word

    def evaluate(self, word: Word) -> None:
        self.script.evaluated.append(word)
        self.script.problems.update(dict.fromkeys(word.values, "arithmetic"))

    def definition(self, command: Command, name: str) -> None:
        command.kind, command.name, self.function = "function", name, name
        if self.token_after_lines() == "word":
            self.fail(f"the function `{name}` has no `{{ … }}`", command.start)
        body = self.command()
        command.bodies = [[Statement([Pipeline("", body.start, commands=[body])])]]
        command.end = body.end

    def if_(self, command: Command) -> None:
        command.kind, closer = "if", "elif"
        while closer == "elif":
            command.conditions.append(self.block(command, "if", "then")[0])
            body, closer = self.block(command, "if", "elif", "else", "fi")
            command.bodies.append(body)
        if closer == "else":
            command.bodies.append(self.block(command, "if", "fi")[0])

    def for_(self, command: Command) -> None:
        command.kind = "for"
        if self.token() == "(" and self.opens_arithmetic():
            self.skip = None
            self.double_parentheses(command)
        else:
            command.name = self.word("words").text
            if self.token_after_lines() == "in":
                self.at += 2
                while self.has_word():
                    command.words.append(self.word("words"))
        self.at += self.token() == ";"
        token = self.token_after_lines()
        self.close("{" if token == "{" else "do", "for", command.start)
        closer = "}" if token == "{" else "done"
        command.bodies.append(self.block(command, "for", closer)[0])

    def case(self, command: Command) -> None:
        command.kind = "case"
        self.token()
        command.words.append(self.word("one-word"))
        self.token_after_lines()
        self.close("in", "case", command.start)
        self.skip = None
        while self.token_after_lines() not in ("esac", ""):
            start = self.here
            self.take("(")
            while self.has_word():
                command.words.append(self.word("one-word"))
                if self.token() != "|":
                    break
                self.at += 1
            if not self.take(")"):
                self.fail("a pattern of `case` has no `)`", start)
            command.bodies.append(self.body("esac", *_ARM_ENDS))
            self.at += len(token) if (token := self.token()) in _ARM_ENDS else 0
        self.close("esac", "case", command.start)

    def double_brackets(self, command: Command) -> None:
        command.kind, last = "[[", Word(self.here)
        while self.token_after_lines() not in ("]]", "", ";", "&"):
            is_regex = last.spelling == "=~"
            if not is_regex and (operator := self.match(_IN_DOUBLE_BRACKETS)):
                self.skip = None if operator[0] in ("&&", "||") else self.skip
                continue
            word = self.word("one-word", is_regex)
            if word.spelling in _COMPARISONS:
                self.evaluate(last)
            elif last.spelling in (*_COMPARISONS, "-v"):
                self.evaluate(word)
            command.words.append(last := word)
        self.close("]]", "[[", command.start)

    def double_parentheses(self, command: Command) -> None:
        command.words.append(self.arithmetic("(", ")", Word(self.here)))
        self.close(")", "((", command.start)

    def redirect(self, command: Command) -> bool:
        if not (operator := self.match(_REDIRECT)):
            return False
        if not self.has_word():
            self.unexpected()
        if operator[1] in ("<<", "<<-") and (delimiter := self.match(_DELIMITER)):
            word = Word(self.here)
            strips_tabs = operator[1] == "<<-"
            self.documents.append(partial(self.document, word, delimiter, strips_tabs))
            for at in filter(self.is_value, range(*delimiter.span())):
                self.script.problems[self.origins[at]] = "delimiter"
        else:
            word = self.word("one-word") if self.has_word() else Word(self.here)
        command.redirects.append(Redirect(operator[1], word))
        command.end = self.here
        return True

    # Words

    def word(self, context: Context, is_regex: bool = False) -> Word:
        word, start = Word(self.here), self.at
        self.rest_of_word(word, context, is_regex)
        if self.at == start and self.peek():
            self.unexpected()
            self.at += 1
        return self.finished(word, start)

    def finished(self, word: Word, start: int) -> Word:
        word.end, word.spelling = self.here, self.text[start : self.at]
        return word

    def rest_of_word(self, word: Word, context: Context, is_regex: bool) -> None:
        start, groups = self.at, 0
        while True:
            self.until("()" if groups else " \t\n;&|<>()", context, word)
            at, is_glob = self.at, self.at > start and self.text[self.at - 1] in "?*+@!"
            if self.take("<(") or self.take(">("):
                self.substitution(self.text[at : self.at], word)
                word.characters.append(Character(EXPANDED, at, self.at, ""))
            elif (groups or is_regex or is_glob) and self.take("("):
                groups += 1
            elif groups and self.take(")"):
                groups -= 1
            elif not (is_regex and self.take("|")):
                return

    def assignment(self, assigned: re.Match[str]) -> Word:
        word = Word(self.origins[assigned.start()], assigns=assigned[1])
        if self.take("["):
            self.subscript(word.assigns, word)
            self.match(_EQUALS)
        if not self.take("("):
            self.rest_of_word(word, "one-word", False)
            return self.finished(word, assigned.start())
        while self.token_after_lines() and not self.sees(_OPERATOR):
            start = self.at
            if has_key := self.take("["):
                self.subscript(word.assigns, word)
            self.rest_of_word(word, "one-word" if has_key else "words", False)
            if self.at == start:
                break
        self.close(")", f"{assigned[0]}(", word.start)
        return self.finished(word, assigned.start())

    def subscript(self, name: str, word: Word) -> None:
        if name in self.known.associative_arrays:
            key = Word(self.here, substitutions=word.substitutions)
            self.until("]", "one-word", key)
            self.close("]", "[", key.start)
            self.script.keys.append(key)
        else:
            self.arithmetic("[", "]", word)

    def until(self, stops: str, context: Context, word: Word) -> None:
        quote = "" if context in _UNQUOTED else '"'
        while (char := self.peek()) and char not in stops:
            at = self.at
            self.at += 1
            if self.is_value(at):
                self.value(at, context, word)
            elif char in "\\$" and self.is_value(self.at):
                self.rewrite(at, at + 1, "\\" + char if quote or char == "$" else "")
            elif char == "\\":
                continuation = _CONTINUATION.match(self.text, at, self.end)
                if continuation and not quote:
                    self.rewrite(*continuation.span(1), "")
                    self.at = continuation.end()
                    continue
                if not quote or self.peek() in '$`"\\\n':
                    char = self.peek().strip("\n")
                elif self.peek() in stops:
                    char = self.peek()
                else:
                    word.characters.append(Character(char, at, self.at, quote))
                    continue
                self.take(self.peek())
            elif char == "$":
                char = EXPANDED if self.expansion(context, word) else char
            elif char == "`":
                self.backticks(context, word)
                char = EXPANDED
            elif context == "arithmetic" and char in "'\"" and self.take(HOLE + char):
                # dash allows no quotes in arithmetic, and bash no single ones.
                word.values += [self.origins[at + 1]] * self.is_value(at + 1)
                self.rewrite(at, at + 1, "")
                self.rewrite(at + 2, at + 3, "")
            elif char == "'" and not quote:
                self.single_quotes("'", word)
                continue
            elif char == '"' and context != "document":
                self.until('"', "double", word)
                self.close('"', '"', self.origins[at])
                continue
            if char:
                word.characters.append(Character(char, at, self.at, quote))

    def value(self, at: int, context: Context, word: Word) -> None:
        word.values.append(self.origins[at])
        if context == "pattern":
            self.rewrite(at, at + 1, f'"{HOLE}"')
        elif context == "replacement":
            # Bash 5.2 needs quotes for an `&`; before 4.3 it keeps outermost ones.
            self.rewrite(at, at + 1, f'${{statemark_unset-"{HOLE}"}}')
        elif context in _UNQUOTED:
            self.script.bare_values.add(self.origins[at])
        if context == "one-word":
            # Joins a list, or `x=a b` would run its second item as a command.
            self.rewrite(at, at + 1, f"${{statemark_unset-{HOLE}}}")

    def single_quotes(self, opening: str, word: Word) -> None:
        start = self.origins[self.at - 1]
        while (char := self.peek()) and char != "'":
            at = self.at
            self.at += 1
            if self.is_value(at):
                word.values.append(self.origins[at])
                self.rewrite(at, at + 1, f'\'"{HOLE}"{opening}')
            elif opening == "$'" and char == "\\":
                if self.is_value(self.at):
                    self.rewrite(at, at + 1, "\\\\")
                else:
                    self.take(self.peek())
            word.characters.append(Character(char, at, self.at, "'"))
        self.close("'", "'", start)

    def expansion(self, context: Context, outer: Word) -> bool:
        """Read what follows a dollar sign. False if that sign is only text."""
        start, word = self.at - 1, replace(outer, characters=[])
        with self.nested():
            if self.opens_arithmetic():
                self.arithmetic("(", ")", word)
                self.close(")", "$((", self.origins[start])
            elif self.take("("):
                self.substitution("$(", word)
            elif self.take("["):
                self.arithmetic("[", "]", word)
            elif context in _UNQUOTED and self.take("'"):
                self.single_quotes("$'", word)
            elif name := self.match(_NAME):
                self.variable(name[0], start, word)
            elif self.take("{"):
                self.parameter(context, start, word)
        return self.at > start + 1

    def variable(self, name: str, start: int, word: Word) -> None:
        if self.function and (name.isdigit() or name in "@*"):
            name = f"{self.function} {name}"
        read = Variable(name, self.origins[start], self.text[start : self.at])
        word.variables.append(read)
        self.script.variables.append(read)

    def parameter(self, context: Context, start: int, word: Word) -> None:
        """Read the rest of a `${…}`."""
        parameter = self.match(_PARAMETER)
        if parameter and self.take("["):
            self.subscript(parameter[1], word)
        subject = self.text[start : self.at]
        if self.match(_SLICE):
            self.arithmetic("{", "}", word)
        else:
            if default := self.match(_DEFAULT):
                is_plain = re.fullmatch(r"\$\{!?\w+(\[[\w@*]+\])?", subject)
                test = "-z" if default[2] == "+" else "-n"
                if self.skip is not None:
                    skip = f'{self.skip}[ {test} "{subject}{default[1]}+x}}" ] || '
                    self.skip = skip if is_plain else None
            elif context not in _UNQUOTED and self.match(_REPLACE):
                self.until("/}", "pattern", word)
                context = "replacement"
            elif self.peek() in tuple("#%/^,"):
                context = "pattern"  # Quotes around the whole don't quote a pattern.
            self.until("}", context if context in _UNQUOTED else "double", word)
            self.close("}", "${", self.origins[start])
        if parameter:
            self.variable(parameter[1], start, word)

    def opens_arithmetic(self) -> bool:
        inner = self.origins[min(self.at + 1, self.end)]
        return inner not in self.known.lone_parentheses and self.take("((")

    def arithmetic(self, opening: str, closing: str, outer: Word) -> Word:
        word, start, unclosed = Word(self.here), self.at, [self.at - 1]
        while unclosed and self.peek():
            self.until(opening + closing, "arithmetic", word)
            if self.take(opening):
                unclosed.append(self.at - 1)
            elif self.take(closing):
                at = unclosed.pop()
                if self.text[at - 1 : at + 1] == "((" and self.peek() != ")":
                    self.known.lone_parentheses.add(self.origins[at])
            word.characters.append(Character(" ", self.at - 1, self.at, ""))
        if unclosed:
            self.fail(f"`{opening}` has no `{closing}`", word.start)
        outer.substitutions += word.substitutions
        outer.variables += [each for each in word.variables if each.name == "?"]
        self.evaluate(self.finished(word, start))
        return word

    def substitution(self, opening: str, word: Word) -> None:
        start, waiting, self.documents = self.origins[self.at - 2], self.documents, []
        body = self.body(")")
        self.close(")", opening, start)
        self.documents = waiting + self.documents
        word.substitutions.append(
            Substitution(opening, start, self.here, body, False, self.skip)
        )

    def backticks(self, context: Context, word: Word) -> None:
        escapable = tuple('\\$`"' if context == "double" else "\\$`")
        start, chars, origins = self.at - 1, [], [self.here]
        while (char := self.peek()) and char != "`":
            self.at += 1
            if char == "\\" and self.peek() in escapable:
                char = self.peek()
                self.at += 1
            chars.append(char)
            origins.append(self.here)
        self.close("`", "`", self.origins[start])
        inner = self.inner("".join(chars), origins, self.script)
        inner.escape = lambda _, new: self.escape(
            start, re.sub(r"[\\`]", r"\\\g<0>", new)
        )
        span, is_quoted = (self.origins[start], self.here), context == "double"
        word.substitutions.append(
            Substitution("`", *span, inner.body(), is_quoted, self.skip)
        )

    def inner(self, text: str, origins: list[int], script: ShellScript) -> "_Parser":
        parser = _Parser(text, origins, script, self.known)
        parser.depth, parser.function = self.depth, self.function
        return parser

    def handler(self, word: Word, start: int) -> Body:
        """Read the word that ends here as a trap's code, which looks its values up itself."""
        code, text, span = word.characters, word.text, range(start, self.at)
        values = sum(map(self.is_value, span))
        if not text.strip(HOLE + " \t\n") or text.count(HOLE) < values:
            return []  # It is only a value, or has one inside an expansion.
        # Its mistakes and problems are not the script's, as expansions hide part of it.
        script = replace(self.script, bare_values=set(), problems={})
        script.edits = self.script.edits if values else {}
        origins = [self.origins[each.start] for each in code]
        inner = self.inner(text, [*origins, self.here], script)
        inner.ends = [self.origins[each.end] for each in code]
        inner.escape = lambda at, new: self.escape(start, _spell(new, code[at].quote))
        for at in span:
            self.script.bare_values.discard(self.origins[at])
            if self.is_value(at) or self.is_value(at + 1):
                self.rewrite(at, at + 1, self.text[at])
        for at, each in enumerate(text):
            if inner.is_value(at) or each in "\\$" and inner.is_value(at + 1):
                inner.rewrite(at, at + 1, each)
        body = inner.body()
        self.script.bare_values |= script.bare_values
        return body

    # Here-documents

    @cached_property
    def line_starts(self) -> dict[tuple[bool, str], list[int]]:
        """By whether tabs are stripped, and the line. Indexed once, for all here-documents."""
        starts = defaultdict(list)
        for line in re.finditer(r"(?m)^.*", self.text):
            for strips_tabs, text in (False, line[0]), (True, line[0].lstrip("\t")):
                starts[strips_tabs, text].append(line.start())
                if text.endswith(" "):
                    starts[strips_tabs, text.rstrip(" ") + "\n"].append(line.start())
        return starts

    def document(self, word: Word, delimiter: re.Match[str], strips_tabs: bool) -> None:
        """Read a here-document's body into `word`, and its terminator line."""
        name = _QUOTED_PART.sub(lambda part: part[part.lastindex or 0], delimiter[0])
        body_end = outer_end = self.end
        for key in name, name + "\n":  # The second key finds it with trailing spaces.
            starts = self.line_starts[strips_tabs, key]
            index = bisect_left(starts, self.at)
            if index < len(starts) and starts[index] < self.end:
                body_end = starts[index]
                break
        else:
            self.fail(
                f"no line is only `{name}`, to end this here-document", word.start
            )
        line_end = self.text.find("\n", body_end, self.end)
        line_end = self.end if line_end < 0 else line_end
        if key != name and body_end < line_end:
            kept = self.text[body_end:line_end].rstrip(" ")
            self.rewrite(body_end + len(kept), line_end, "")
        body = range(self.at, body_end)
        if name == delimiter[0]:
            with self.nested():
                self.end, self.skip = body_end, ""
                self.until("", "document", word)
            self.end = outer_end
        elif HOLE not in name and any(map(self.is_value, body)):
            word.values += [self.origins[at] for at in body if self.is_value(at)]
            if not re.fullmatch(r"\w+", name):
                name = max(re.findall("END_*", self.text), default="END") + "_"
                self.rewrite(body_end, line_end, name)
            self.rewrite(*delimiter.span(), name)
            for at in body:
                if self.text[at] in "\\$`":
                    self.rewrite(at, at + 1, "\\" + self.text[at])
        self.at = min(line_end + 1, self.end)


def _spell(text: str, quote: str) -> str:
    """What gives exactly `text` where `quote` is open. A hole's reference has no `'`."""
    inner = text.replace("'", "'\\''")
    return inner if quote == "'" or not text else f"{quote}'{inner}'{quote}"
