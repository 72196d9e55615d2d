"""A warning for a rule that makes a heading of the sentence above it."""

from ..model import Document, Origin
from .body import Draft
from .sections import RULE_HINT, Section


def report_accidental_headings(document: Document, drafts: list[Draft]) -> None:
    cut: tuple[Section, Origin] | None = None  # the section that the sentence is in
    for section, origin, _, _ in drafts:
        if section.rule is None or cut is None:
            cut = section, origin
            continue
        above, its_origin = cut
        message = "This rule makes a heading of the text above it"
        if section.is_step and not section.config:
            message += ", and so a step."
            document.report(
                "accidental-heading", origin, section.rule, message, RULE_HINT
            )
        elif section.config:
            if not above.config and not above.is_head:
                message += (
                    ", which becomes the step's title in place of the heading before."
                )
                document.report(
                    "accidental-heading", origin, section.rule, message, RULE_HINT
                )
            cut = section, origin
        elif (above.config or above.is_step or above.fork) and not above.is_head:
            message += (
                ". That ends the step, so no run shows that text or what follows."
            )
            document.report(
                "accidental-heading", its_origin, section.rule, message, RULE_HINT
            )
