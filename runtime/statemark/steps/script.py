"""What the kinds that have a script share: asking for it, and trying it again."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..engine import undo
from ..engine.context import Context
from ..engine.effects import Execute, Result, Work, backoff
from ..engine.heap import ends
from ..engine.render import printable
from ..engine.step import Runnable
from ..engine.values import for_a_script
from ..errors import Refused, listing
from ..model.readings import lines_trimmed
from ..model.script import Script
from ..model.text import Fetch, Var
from ..model.values import Typed
from ..model.workflow import Use

SCRIPT = "script"  # its name among the checks that a person may waive
MALFORMED = 65
TRANSIENT = 75
TAIL = 1000  # characters of each stream that a failure shows
MOST_RERUNS = 2  # of a script whose result keeps getting lost


class Scripted(Runnable):
    """Each kind declares these fields itself, with its own defaults."""

    script: Script | None
    env: Mapping[str, str]
    timeout: float
    retries: int
    retry_delay: float

    @property
    def has_script(self) -> bool:
        return self.script is not None

    def script_reads(self) -> list[str]:
        return [*self.script.reads(), *self.env.values()] if self.script else []

    def uses(self) -> list[tuple[str, Use]]:
        uses: list[tuple[str, Use]] = [(name, "whole") for name in self.env.values()]
        for hole in self.script or ():
            if isinstance(hole, Var | Fetch):
                is_word = isinstance(hole, Fetch) or hole.form == "word"
                uses.append((hole.name, "word" if is_word else "whole"))
        return uses

    def start_script(self, context: Context, timeout: float | None = None) -> None:
        if not has_values(context, self._needed()):
            return
        attempt = context.cursor.attempt
        context.due = Execute(
            context.module(context.call["workflow"]),
            context.workflow.name,
            self.id,
            self._values_for_script(context),
            backoff(self.retry_delay, attempt) if attempt else 0,
            timeout,
        )

    def _needed(self) -> list[str]:
        """The values that the script can't start without."""
        names = [
            hole.name
            for hole in self.script or ()
            if isinstance(hole, Fetch)
            or (isinstance(hole, Var) and hole.default is None)
        ]
        return [
            name for name in (*names, *self.env.values()) if name not in self.may_lack
        ]

    def _values_for_script(self, context: Context) -> dict[str, Any]:
        """A check gets a line as a bare word if any script does, however it quotes it itself."""
        given = (name for name in self.script_reads() if name in context.bindings)
        values = {name: for_a_script(context, name) for name in given}
        uses = context.workflow.uses
        return {
            name: (
                lines_trimmed(value)
                if self.is_guard and "word" in uses[name]
                else value
            )
            for name, value in values.items()
        }

    def complete(self, context: Context, result: Result) -> Work[None]:
        """Try again until there is a result that is worth acting on."""
        if result.code is None and not self.script_is_irreversible:
            if may_run_again(context, "script"):
                self.start_script(context)
            return
        if result.code is None:
            context.log("lost", again=False)
        else:
            failure = {"output": last_words(result, TAIL)} if result.code else {}
            context.log(
                "script", code=result.code, timed_out=result.timed_out, **failure
            )
        if self.may_try_again(context, result):
            context.cursor.attempt += 1
            self.start_script(context)
        else:
            yield from self.act_on(context, result)

    def may_try_again(self, context: Context, result: Result) -> bool:
        return is_transient(result) and context.cursor.attempt < self.retries

    def act_on(self, context: Context, result: Result) -> Work[None]:
        raise NotImplementedError


def has_values(context: Context, names: Iterable[str]) -> bool:
    """Whether a script or a function may start. If a value is unset, the run stops for a person.

    The compiler rules that out, but a migration or a person's answer can bring it about.
    """
    unset = [name for name in dict.fromkeys(names) if name not in context.bindings]
    if not (unset and context.workflow.strict_values):
        return True
    problem = f"was not started, as it reads what is not set: {listing(unset)}."
    if context.step.undoes:
        undo.stop(context, problem)
    else:
        message = f"`{context.step.id}` {problem} Answer `retry {unset[0]}=VALUE`."
        context.halt(reason="error", message=message)
    return False


def may_run_again(context: Context, what: str) -> bool:
    """Record that the result of a script or a function is lost. Too many stop the run."""
    cursor = context.cursor
    again = cursor.losses < MOST_RERUNS or not context.patched("few-reruns")
    context.log("lost", again=again)
    if again:
        cursor.losses += 1
        context.say(
            f"The result of `{cursor.step}` was lost, so its {what} was run again."
        )
    else:
        message = (
            f"The {what} of `{cursor.step}` has run {cursor.losses + 1} times, and its result was"
            " lost each time. Does something kill it, or remove its files in the state folder?"
        )
        cursor.losses = 0
        context.halt(reason="limit", message=message, check="losses")
    return again


def is_transient(result: Result) -> bool:
    return result.timed_out or result.code == TRANSIENT


def last_words(result: Result, size: int) -> str:
    tails = (ends(stream, size)[1].strip() for stream in (result.stdout, result.stderr))
    return printable("\n".join(filter(None, tails)))


def how_it_ended(result: Result, subject: str) -> str:
    if result.timed_out:
        return f"{subject} timed out."
    if result.code is not None and result.code < 0:
        return f"{subject} was ended by signal {-result.code}."
    return f"{subject} exited with {result.code}."


_BLOCK = re.compile(r"([^=<]+)<<(.*\S.*)")


def output_pairs(text: str) -> list[tuple[str, Any]]:
    """From a JSON object, or from `name=value` lines and `name<<END` blocks."""
    if text.lstrip().startswith("{"):
        return _json_pairs(text)
    pairs: list[tuple[str, Any]] = []
    lines = iter(text.split("\n"))
    for line in filter(str.strip, lines):
        name, equals, value = line.partition("=")
        if block := _BLOCK.fullmatch(line):
            name, end, body = block[1], block[2].strip().strip("'\""), []
            while (each := next(lines, None)) != end:
                if each is None:
                    raise _bad(f"no line {end[:80]!r} ends the lines of `{name[:80]}`.")
                body.append(each)
            value = "\n".join(body)
        elif not equals:
            raise _bad(
                f"{line[:80]!r} is not `name=value`."
                " For several lines, write `name<<END`, the lines and `END`."
            )
        pairs.append((name.strip(), Typed(value)))
    return pairs


def _json_pairs(text: str) -> list[tuple[str, Any]]:
    outermost: list[tuple[str, Any]] = []

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        outermost[:] = pairs  # it is the last to be closed
        return dict(pairs)

    try:
        json.loads(text, object_pairs_hook=keep)
    except (ValueError, RecursionError) as error:
        raise Refused("bad-value", f"$STATEMARK_OUTPUT is not JSON: {error}") from None
    return outermost


def _bad(problem: str) -> Refused:
    return Refused("bad-value", f"$STATEMARK_OUTPUT: {problem}")
