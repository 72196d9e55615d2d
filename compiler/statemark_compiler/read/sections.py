"""Cut expanded Markdown into sections at its headings, and derive ids and anchors from them."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..diagnostics import Diagnostic, Place, suggestion
from ..discovery import MARKED_FENCE, MARKERS
from .keys import is_word_character, normal
from .markdown import Lines, blocks
from .template.directives import Traced

CONFIG_LANGUAGES = ("toml", "json", "yaml", "yml")
# By its look, so that a mistake elsewhere in the block brings no others.
_SAYS_PARALLEL = re.compile(
    r"""^[^#\n]*\bkind["']?\s*[=:]\s*["']?(?i:par+al+el+|fork)\b""", re.MULTILINE
)
RULE_HINT = "Put a blank line above it. If a heading is meant, write it with `##`."


@dataclass
class Fence:
    language: str
    content: str
    first_line: int  # of its content, in the expanded text
    page: "Page"

    @property
    def place(self) -> Place:
        return self.page.place(self.first_line - 1)

    @property
    def is_donna(self) -> bool:
        return "statemark" not in self.page.lines.lines[self.first_line - 1].lower()

    def place_at(self, line: int, column: int = 0) -> Place:
        """The place of a line and column of the content, both counted from 0."""
        lines = self.content.split("\n")
        line = max(min(line, len(lines) - 2), 0)
        whole = min(self.first_line + line, len(self.page.lines.lines) - 1)
        indent = len(self.page.lines.lines[whole]) - len(lines[line])
        return self.page.place(whole, max(indent, 0) + min(column, len(lines[line])))


@dataclass
class Section:
    """A heading, with the text and the marked fences below it."""

    title: str
    place: Place
    is_head: bool
    config: Fence | None = None
    script: Fence | None = None
    verify: Fence | None = None
    undo: Fence | None = None
    is_step: bool = False  # by its heading, in a plain workflow
    is_note: bool = False
    step_id: str | None = None  # once it is read as a step
    level: int = 2  # of its heading
    fork: "Section | None" = None  # the `parallel` step that it is a branch of
    has_subheading: bool = False  # so far, and one that starts no section
    is_broken: bool = False
    rule: Place | None = None  # the underline, if its heading reads like a sentence
    text: str = ""
    # The line ranges that are not text: the heading and the marked fences.
    taken: list[tuple[int, int]] = field(default_factory=list)
    end: int = 0  # the line after its last
    fenced: list[tuple[int, int]] = field(default_factory=list)  # marked or not
    # The unmarked fences, each with its info string.
    plain_fences: list[tuple[Fence, str]] = field(default_factory=list)

    @property
    def marked_fences(self) -> list[Fence]:
        return [*filter(None, (self.config, self.script, self.verify, self.undo))]


def _is_sentence(title: str, underline: str, has_hashes: bool) -> bool:
    """Whether an underlined heading is one by accident. `has_hashes`: others have `##`."""
    if len(underline) == len(title):
        return False
    marks = ".!:;,。！：" if has_hashes else ".,。"
    if "\n" in title or title.rstrip("*_`)\"'").endswith((*marks,)):
        return True
    is_wordy = len(title.split()) > 2 or title.endswith("?")
    return has_hashes and is_wordy and not 0.5 <= len(underline) / len(title) <= 1.5


class Page:
    """A file cut into its title and `##` sections, with the problems of that structure."""

    def __init__(self, text: Traced) -> None:
        self.text = text
        self.lines = Lines(text)
        self.sections: list[Section] = []
        self.problems: list[Diagnostic] = []
        self.first_config: Fence | None = None
        self.shown: dict[int, str] = {}  # lines that read otherwise than they stand
        self.is_cut_short = False  # an open fence has swallowed what follows it
        tokens = self._tokens()
        self._has_hashes = any(each.markup.startswith("##") for each in tokens)
        for index, token in enumerate(tokens):
            if token.type == "heading_open" and token.level == 0:
                title = tokens[index + 1].content
                if fork := self._fork_above(int(token.tag[1])):
                    self.sections.append(self._section(token, title, is_head=False))
                    self.sections[-1].fork = fork
                else:
                    before = len(self.sections)
                    self._heading(token, title)
                    if before and before == len(self.sections):
                        self.sections[-1].has_subheading |= token.tag != "h1"
            elif token.type == "fence":
                self._fence(token)
        ends = [section.taken[0][0] for section in self.sections[1:]] + [
            len(self.lines.lines)
        ]
        for section, end in zip(self.sections, ends, strict=False):
            section.end = end
            section.text = self.text_of(section)

    def _tokens(self) -> list[Token]:
        return blocks(self.text, "heading_open", "fence")

    def _fork_above(self, level: int) -> Section | None:
        """The `parallel` step that a heading of this level would be a branch of."""
        above = self.sections[-1].fork or self.sections[-1] if self.sections else None
        if above and above.config and not above.is_head and level == above.level + 1:
            return above if _SAYS_PARALLEL.search(above.config.content) else None
        return None

    def place(self, line: int, column: int | None = None) -> Place:
        if column is None:
            column = len(self.lines.lines[line]) - len(self.lines.lines[line].lstrip())
        return self.text.place(self.lines.starts[line] + column)

    def _report(
        self, place: Place, message: str, hint: str | None, code: str = "bad-structure"
    ) -> None:
        self.problems.append(Diagnostic(place, code, message, hint))

    def _section(self, token: Token, title: str, is_head: bool) -> Section:
        assert token.map
        last = token.map[1] - 1
        is_sentence = token.markup in ("-", "=") and _is_sentence(
            title, self.lines.lines[last].strip(), self._has_hashes
        )
        return Section(
            " ".join(title.split()),
            self.place(token.map[0]),
            is_head,
            level=int(token.tag[1]),
            rule=self.place(last) if is_sentence else None,
            taken=[(token.map[0], token.map[1])],
        )

    def _heading(self, token: Token, title: str) -> None:
        if token.tag not in ("h1", "h2"):
            return
        is_head = token.tag == "h1"
        new = self._section(token, title, is_head)
        place, rule = new.place, new.rule
        is_second = is_head and any(section.is_head for section in self.sections)
        if is_second and rule:
            message = "This rule makes a second title of the text above it."
            self._report(rule, message, RULE_HINT)
            is_head, rule = False, None
        elif is_second:
            self._report(
                place,
                "A workflow has one title, and this is a second.",
                "A step's heading starts with `##`.",
            )
            is_head = False
        elif is_head and (
            early := [section for section in self.sections if section.config]
        ):
            self._report(
                early[0].place,
                "This step stands above the workflow's title.",
                "Move the `#` title to the top.",
            )
        new.is_head, new.rule = is_head, rule
        self.sections.append(new)

    def _fence(self, token: Token) -> None:
        assert token.map
        first, end = token.map
        words = token.info.lower().split()
        fence = Fence(words[0] if words else "", token.content, first + 1, self)
        if self.sections:
            self.sections[-1].fenced.append((first, end))
        if not set(words) & set(MARKERS) or words in (["donna"], ["statemark"]):
            if self.sections:
                self.sections[-1].plain_fences.append((fence, token.info.strip()))
            self._check_plain(token, fence)
            return
        # A released script's fence may have any further word.
        is_verify = "verify" in words[1:] and "script" not in words[1:]
        is_undo = "undo" in words[1:] and not {"script", "verify"} & {*words[1:]}
        is_script = is_verify or is_undo or "script" in words[1:]
        slot = "verify" if is_verify else "undo" if is_undo else "script"
        noun = slot.replace("verify", "check") if is_script else "config block"
        if not is_script and words[0] in CONFIG_LANGUAGES:
            self.first_config = self.first_config or fence
        if not self.sections:
            self._report(
                fence.place,
                f"This {noun} stands above the workflow's title.",
                "Move it below a heading.",
            )
            return
        self.sections[-1].taken.append((first, end))
        section = self.sections[-1] if is_script else self._owner_of_config()
        if not self._is_closed(token):
            self._report(
                fence.place,
                f"This {noun} is never closed.",
                f"End it with a line of {token.markup}.",
            )
            section.is_broken = self.is_cut_short = True
        elif (
            getattr(section, slot)
            if is_script
            else section.config and words[0] in CONFIG_LANGUAGES
        ):
            self._report_second(section, fence, noun)
        elif is_script and words[0] not in MARKERS:
            setattr(section, slot, fence)
        elif words[0] in CONFIG_LANGUAGES and all(
            word in (*MARKERS, "config") for word in words[1:]
        ):
            section.config = fence
        else:
            hint = (
                suggestion(words[-1], ["script", "verify", "undo", "config"])
                if words[-1] != "script"
                else None
            )
            message = (
                f"`{token.info.strip()}` marks neither a config block nor a script."
            )
            self._report(
                fence.place,
                message,
                hint or "Write `toml statemark`, or `bash statemark script`.",
            )
            section.is_broken = True

    def _report_second(self, section: Section, fence: Fence, noun: str) -> None:
        hint = "Each step needs a `##` heading of its own."
        forks = bool(section.config and _SAYS_PARALLEL.search(section.config.content))
        if section.has_subheading and not section.is_head:
            if section.is_broken or (section.fork and forks):
                return  # it is the same mistake, or that of a nested `parallel`
            hint += ' For branches that run side by side, give the step above kind = "parallel".'
        if section.fork or forks:
            marks = "#" * ((section.fork or section).level + 1)
            hint = f"Each branch needs a `{marks}` heading of its own."
        self._report(fence.place, f"This is a second {noun} in one section.", hint)
        section.is_broken = self.is_cut_short = True

    def _owner_of_config(self) -> Section:
        return self.sections[-1]

    def _check_plain(self, token: Token, fence: Fence) -> None:
        """Report an unmarked fence that is left open, and so hides the steps after it."""
        if (
            not self._is_closed(token)
            and "\n## " in token.content
            and MARKED_FENCE.search(token.content)
        ):
            hint = f"End it with a line of {token.markup}. To show a workflow, use a longer fence."
            self._report(
                fence.place,
                "This fence is never closed, so it hides the next step.",
                hint,
            )
            self.is_cut_short = True

    def _is_closed(self, token: Token) -> bool:
        assert token.map
        content_lines = token.content.count("\n") + (
            token.content[-1:] not in ("", "\n")
        )
        # With no end of its own, it runs on to the end of the next marked fence.
        swallowed = any(
            match[1].startswith(token.markup)
            for match in MARKED_FENCE.finditer(token.content)
            if not match[0].startswith((" ", "\t", ">"))
        )
        return token.map[1] - token.map[0] == content_lines + 2 and not swallowed

    def text_of(self, section: Section) -> str:
        starts = [stop for _, stop in section.taken]
        stops = [start for start, _ in section.taken[1:]] + [section.end]
        paragraphs = []
        for start, stop in zip(starts, stops, strict=True):
            numbered = enumerate(self.lines.lines[start:stop], start)
            lines = [self.shown.get(number, line) for number, line in numbered]
            filled = [index for index, line in enumerate(lines) if line.strip(" \t")]
            if filled:
                paragraphs.append("\n".join(lines[filled[0] : filled[-1] + 1]))
        return "\n\n".join(paragraphs).rstrip(" \t")


STEP_STYLES = ("##", "###", "numbered")

_BETWEEN_RULES = re.compile(
    r"\n*(---|\+\+\+)[ \t]*\n(?P<inside>(?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
# Front matter is often not valid YAML, so its look decides. Text between two rules must
# not pass: it opens with a key in lower case, or else is nothing but keys and their values.
_OPENS_WITH_KEY = re.compile(
    r"""\n*(?:#.*\n)*[ \t]*(?:["']?[a-z_$][\w.-]*["']?[ \t]*(?::\s|=)|\{\s*"|\[[\w.]+\]\n)"""
)
_ONLY_KEYS = re.compile(r"(?:[\w-]+[ \t]*[:=].*\n(?:[ \t-].*\n)*)*")
_NUMBER = r"\d{1,3}(?:\.\d+)*[a-z]?"
_MARK = r"[*_]*(?:[.:)\]]+(?!\d)|\s*[-–—]\s|\s*[–—：]|$)"
# "Top 10 tips" and "Python 3 support" have no mark after the number, and are not numbered.
_NUMBERED = re.compile(
    rf"[\W_]*(?:(?:step|phase|stage|part|task)\s*#?{_NUMBER}(?:{_MARK}|\s)"
    rf"|[^\W\d_]+\s+#?{_NUMBER}{_MARK}|{_NUMBER}(?:{_MARK}|\s))",
    re.IGNORECASE,
)
_ALSO_IN_ANCHORS = re.compile("[- Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉]")


class Heading(NamedTuple):
    first: int  # its first line, and the one after its last
    end: int
    level: int
    title: str

    @property
    def is_numbered(self) -> bool:
        return bool(_NUMBERED.match(self.title))


def headings_in(tokens: list[Token]) -> list[Heading]:
    """The file's own headings, without those in a list or a quote."""
    return [
        Heading(
            token.map[0],
            token.map[1],
            int(token.tag[1]),
            " ".join(line.strip() for line in title.content.split("\n")),
        )
        for token, title in pairwise(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]


def steps_among(headings: list[Heading], style: str) -> list[Heading]:
    if style != "numbered":
        return [each for each in headings if each.level == len(style)]
    numbered = [each for each in headings if each.is_numbered]
    if len(numbered) > 1 and numbered[0].level == 1:
        is_alone = all(each.level > 1 for each in numbered[1:])
        if is_alone and numbered[0] == headings[0]:
            del numbered[0]  # a title, such as "5 whys" or "Release 2.0"
    level = min((each.level for each in numbered), default=0)
    return [each for each in numbered if each.level == level]


def without_front_matter(text: str) -> str:
    """Blank out the front matter, so that all other lines keep their numbers."""
    found = _BETWEEN_RULES.match(text)
    if found is None or not (
        _OPENS_WITH_KEY.match(found["inside"]) or _ONLY_KEYS.fullmatch(found["inside"])
    ):
        return text
    return re.sub(r"[^\n]", " ", found[0]) + text[found.end() :]


def default_id(title: str) -> str:
    words = (
        "".join(chars)
        for is_word, chars in groupby(title.lower(), is_word_character)
        if is_word
    )
    return normal("_".join(words))


def unnumbered_id(title: str) -> str:
    """A heading's id without its number, so that renumbering renames nothing."""
    number = _NUMBERED.match(title)
    if number is None:
        return default_id(title)
    whole = default_id(title)
    return default_id(title[number.end() :]) or (
        f"step_{whole}" if whole[:1].isdigit() else whole
    )


def anchors(headings: list[Heading]) -> dict[str, Heading]:
    """Each heading by the anchor that GitHub gives it."""
    parser, seen, found = MarkdownIt("commonmark"), Counter[str](), {}
    for heading in headings:
        inline = parser.parseInline(heading.title)[0].children or []
        text = "".join(
            each.content for each in inline if each.type in ("text", "code_inline")
        )
        kept = "".join(filter(_is_kept_in_anchor, text.lower()))
        anchor = slug = normal(kept.replace(" ", "-"))
        while anchor in found:
            seen[slug] += 1
            anchor = f"{slug}-{seen[slug]}"
        found[anchor] = heading
    return found


def _is_kept_in_anchor(char: str) -> bool:
    """Whether github-slugger keeps it: letters, even circled ones, marks, digits and connectors."""
    category = unicodedata.category(char)
    return (
        category[0] in "LM"
        or category in ("Nd", "Nl", "Pc")
        or bool(_ALSO_IN_ANCHORS.match(char))
    )
