"""A warning for a rule that makes a heading of the sentence above it."""

from ..model import Document, Origin
from .sections import RULE_HINT, Section


def report_accidental_headings(
    document: Document, sections: list[Section], origins: list[Origin]
) -> None:
    cut: tuple[Section, Origin] | None = None  # the section that the sentence is in
    for section, origin in zip(sections, origins, strict=True):
        if section.rule is None or cut is None:
            cut = section, origin
            continue
        above, its_origin = cut
        message = "This rule makes a heading of the text above it"
        if section.config:
            if not above.config and not above.is_head:
                message += (
                    ", which becomes the step's title in place of the heading before."
                )
                document.report(
                    "accidental-heading", origin, section.rule, message, RULE_HINT
                )
            cut = section, origin
        elif above.config and not above.is_head:
            message += (
                ". That ends the step, so no run shows that text or what follows."
            )
            document.report(
                "accidental-heading", its_origin, section.rule, message, RULE_HINT
            )
