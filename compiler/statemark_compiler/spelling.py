"""The two spellings of an id that comes from a heading with a Turkish `İ`."""

from collections.abc import Collection
from unicodedata import normalize


def as_typed(name: str) -> str:
    """Python lowers `İ` to an `i` and a combining dot, which no keyboard has."""
    return name.replace("i\u0307", "i")


def meant(word: str, ids: Collection[str]) -> str:
    """The one id that the word matches in either spelling, or else the word itself."""
    word = normalize("NFC", word)
    if word in ids:
        return word
    alike = {each for each in ids if as_typed(each) == as_typed(word)}
    return alike.pop() if len(alike) == 1 else word
