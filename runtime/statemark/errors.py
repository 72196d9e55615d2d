"""What the runtime raises."""

from collections.abc import Iterable
from typing import Any


class Refused(Exception):
    """The request was not carried out. `code` is for programs, `message` for people."""

    def __init__(
        self, code: str, message: str, diagnostics: Iterable[dict[str, Any]] = ()
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return self.message

    @property
    def is_overtaken(self) -> bool:
        """Whether it only means that someone else has moved the run."""
        return self.code in ("stale-ticket", "parked")


class NeedsArun(Refused, TypeError):
    """An `async` function was met where nothing can wait for it."""

    def __init__(self, code: str = "needs-arun", message: str = "") -> None:
        super().__init__(
            code, message or "A function that is `async` needs `arun`, not `run`."
        )


class Failed(Exception):
    """Raised by a function step's handler to take the step's failure route."""


class Transient(Exception):
    """Raised by a handler or a script's stand-in to ask for another try."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that was probably meant."""
    from difflib import get_close_matches

    by_lower_case = {each.lower(): each for each in known}
    matches = get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    match = nearest(word, known)
    return f" Did you mean `{match}`?" if match else ""


def listing(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words) or "none"


def count(number: float, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def bad_target(target: str, choices: list[str]) -> Refused:
    hint = did_you_mean(str(target), choices)
    message = f"`{target}` is not a choice here.{hint} The choices: {listing(choices)}."
    return Refused("bad-target", message)
