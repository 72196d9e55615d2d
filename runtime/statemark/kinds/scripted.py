"""What the kinds that have a script share: asking for it, and trying it again."""

from collections.abc import Mapping
from typing import Any

from ..engine.context import Context
from ..engine.effects import Execute, Result, Work
from ..engine.heap import ends
from ..engine.kind import Kind
from ..engine.readings import lines_trimmed
from ..engine.render import printable
from ..model.durations import backoff
from ..model.text import Fetch, Script, Var
from ..model.workflow import Use

SCRIPT = "script"  # its name among the checks that a person may waive
MALFORMED = 65
TRANSIENT = 75
TAIL = 1000  # characters of each stream that a failure shows
MOST_RERUNS = 2  # of a script whose result keeps getting lost


class Scripted(Kind):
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
        attempt = context.cursor.attempt
        context.due = Execute(
            context.module(context.call["workflow"]),
            context.workflow.name,
            self.id,
            self._values_for_script(context),
            backoff(self.retry_delay, attempt) if attempt else 0,
            timeout,
        )

    def _values_for_script(self, context: Context) -> dict[str, Any]:
        """A check gets a line as a bare word if any script does, however it quotes it itself."""
        values, uses = context.read(self.script_reads()), context.workflow.uses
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


def may_run_again(context: Context, what: str) -> bool:
    """Record that the result of a script or a function is lost. Too many stop the run."""
    cursor = context.cursor
    again = cursor.losses < MOST_RERUNS or not context.is_in_force("few-reruns")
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
