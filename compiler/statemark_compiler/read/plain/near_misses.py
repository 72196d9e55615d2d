"""Lines that look meant as transitions, and are only text."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from ..outline import default_id
from .arrows import KEYWORDS, Paragraph, arrow_in

_SIGNS = "→⇒⟶⟹➔➜➡↦"
_LAST_SIGN = re.compile(rf"(-+>|=+>|[{_SIGNS}]\ufe0f?)([^{_SIGNS}>]{{1,200}})\Z")
_LINK = re.compile(r"\[(?P<text>.*?)\](?:\((?P<to>.*?)\)|\[.*?\])?")
# "→ next token" is prose, and "→ fail, and say why" is not.
_KEYWORD_AND_MORE = re.compile(
    rf"({'|'.join(KEYWORDS)})[*_`]*(?:\s*[(,;:.!—–\n]|\s+(?:-|and|with|step)(?:\s|$))",
    re.IGNORECASE,
)
_A_WAY_OUT = re.compile(
    r"(stop|abort|cancel|reject|give up|quit|exit|end|done|skip|retry|repeat|continue"
    r"|proceed|(go )?back|go to|step [0-9]+)\b",
    re.IGNORECASE,
)
_AN_OUTCOME = re.compile(
    r"[*_`]*(on )?(success|failure|exit (code )?[0-9]+)\b", re.IGNORECASE
)
_THE_DEADLINE = re.compile(
    r"[*_`]*((on|at|after|past) (the |its )?deadline\b|deadline\W*[→>])", re.IGNORECASE
)
_THE_TARGETS = "End the item with `→` and `next`, `finish`, `fail` or a link to a step."


def lost_choice(paragraph: Paragraph) -> tuple[str, str] | None:
    """Where a step's arrows are its only choices, `- No → stop` is one that it lacks."""
    found = _last_sign(paragraph)
    if found and paragraph.is_item and (way := _A_WAY_OUT.match(found[1])):
        return f"`{way[0]}` is no target", _THE_TARGETS
    return None


def lost_route(paragraph: Paragraph) -> tuple[str, str] | None:
    """Nobody reads a script step's text, so an item about an outcome must be an arrow."""
    if paragraph.is_item and _AN_OUTCOME.match(paragraph.content):
        return "it ends in no arrow and target", _THE_TARGETS
    return None


def lost_deadline(paragraph: Paragraph) -> tuple[str, str] | None:
    """In a step that has a deadline, an item that begins with it is meant as its route."""
    if paragraph.is_item and _THE_DEADLINE.match(paragraph.content):
        return "it ends in no arrow and target", _THE_TARGETS
    return None


def _last_sign(paragraph: Paragraph) -> tuple[str, str] | None:
    """The last sign like an arrow and what follows it, unless it is in a code span."""
    found = _LAST_SIGN.search(paragraph.content)
    if found is None or paragraph.content.count("`", 0, found.start()) % 2:
        return None
    return found[1], found[2].strip(" \t\n*_`.")


def near_miss(paragraph: Paragraph, links: Mapping[str, str]) -> tuple[str, str] | None:
    """Why it is no transition, and the fix.

    `links` has the link to each step, under the id form of its title, anchor and id.
    """
    if not paragraph.is_item:
        arrow = arrow_in(paragraph)
        if arrow is None or arrow.keyword:  # prose often ends so
            return None
        return "it is in no list item", "Begin its line with `- `."
    sign, ending = _last_sign(paragraph) or ("", "")
    link = _LINK.match(ending)
    if link and link["to"] is not None:
        if "//" in link["to"] or link["to"].endswith(".md"):
            return None
        right = links.get(default_id(link["to"].rpartition("#")[2]))
        if ending != link[0]:
            problem = "words follow its link"
        elif link["to"].startswith("#") and sign not in ("→", "->"):
            problem, right = f"`{sign}` is no arrow", right or link[0]
        else:
            problem = "its link is not `#` and an anchor"
            right = right or links.get(default_id(link["text"]))
    elif more := _KEYWORD_AND_MORE.match(ending):
        problem, right = f"words follow `{more[1]}`", more[1].lower()
    elif close := get_close_matches(ending.lower(), KEYWORDS, cutoff=0.8):
        problem, right = f"it does not end in `→ {close[0]}`", close[0]
    else:
        problem = "it has no link"
        right = links.get(default_id(link["text"] if link else ending))
    return (problem, f"End the item with `→ {right}`.") if right else None
