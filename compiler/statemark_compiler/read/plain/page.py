"""Cutting a plain workflow into its steps, and the notes around them."""

import re

from markdown_it.token import Token

from ..config import BadConfig, Config
from ..markdown import blocks
from ..outline import WAYS, Heading, headings_in, steps_among, without_front_matter
from ..sections import Page, Section
from ..template.tracing import Traced

_STEPS_KEY = re.compile(r"""^["']?steps["']?\s*[=:]\s*["']?(#+|\w+)""", re.MULTILINE)


def declared_way(page: Page) -> str | None:
    """What the first config block says of `steps`. A wrong value is reported with the others."""
    if page.first_config is None:
        return None
    content = page.first_config.content
    try:
        data = Config(page.first_config, content).data
    except BadConfig:  # its one mistake should not bring others
        found = _STEPS_KEY.search(content)
        data = {"steps": found[1]} if found else {}
    if "steps" not in data:
        return None
    return str(data["steps"]) if data["steps"] in WAYS else "##"


class PlainPage(Page):
    """Its first section is always the head, whether or not there is a title."""

    def __init__(self, text: Traced, way: str) -> None:
        self.way = way
        super().__init__(text)

    def _tokens(self) -> list[Token]:
        source = without_front_matter(self.text)
        self.lines.lines = source.split("\n")
        self.source = source
        tokens = blocks(source, "heading_open", "fence")
        self.headings = headings_in(tokens)
        self.steps = {each.first: each for each in steps_among(self.headings, self.way)}
        self._level = next((each.level for each in self.steps.values()), 2)
        self.sections.append(Section("", self.place(0), is_head=True, taken=[(0, 0)]))
        return tokens

    def _heading(self, token: Token, title: str) -> None:
        assert token.map
        first, end = token.map
        head, level = self.sections[0], int(token.tag[1])
        is_step = first in self.steps
        if level == 1 and not (is_step or head.title or self.sections[1:]):
            head.title, head.place = " ".join(title.split()), self.place(first)
            head.taken.append((first, end))
        elif level <= self._level:
            section = self._section(token, title, is_head=False)
            section.is_step = is_step
            self.sections.append(section)

    def _owner_of_config(self) -> Section:
        """The title block may stand anywhere above the first step."""
        is_early = not (self.sections[-1].is_step or self.sections[-1].fork)
        is_first = is_early and self.sections[0].config is None
        return self.sections[0 if is_first else -1]

    def heading_of(self, section: Section) -> Heading | None:
        return self.steps.get(section.taken[0][0]) if section.is_step else None
