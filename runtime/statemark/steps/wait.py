"""A step that waits for time to pass, for a script to succeed, or for an event."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import indent

from ..engine import inbox
from ..engine.context import Context
from ..engine.effects import Result, Work
from ..engine.timers import expire, sleep, time_in_step
from ..model.script import Script
from ..model.workflow import Edge
from .script import TAIL, Scripted, how_it_ended, last_words

# Waiting would not make the command exist, or be executable.
_CANNOT_RUN = (126, 127)
# A look that reaches past the deadline gets `every` seconds, within these bounds.
_SHORTEST_LOOK, _LONGEST_LAST_LOOK = 2, 60


@dataclass(kw_only=True, eq=False, repr=False)
class Wait(Scripted):
    """Has a `duration`, an `event`, or else a script that it runs `every` so often until its deadline."""

    kind = "wait"
    retries = 0
    retry_delay = 0

    duration: float | None = None
    event: str | None = None
    script: Script | None = None
    every: float = 30
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    goto_on_code: Mapping[int, str] = field(default_factory=dict)
    next: str

    @property
    def awaited_event(self) -> str | None:
        return self.event

    def _edges(self) -> list[Edge]:
        codes = self.goto_on_code.items()
        return [
            Edge(self.next, "next", tuple(self.outputs)),
            *(Edge(to, "code", label=str(code)) for code, to in codes),
        ]

    def _reads(self) -> list[str]:
        return self.script_reads()

    def run(self, context: Context) -> Work[None]:
        """Past the deadline too the script has a last look, as nobody may have come in time."""
        since, now = yield from time_in_step(context)
        if self.event:
            yield from self._await_event(context, since, now)
        elif self.duration is None:
            left = since + (self.deadline or 0) - now
            last_look = min(max(self.every, _SHORTEST_LOOK), _LONGEST_LAST_LOOK)
            self.start_script(context, min(self.timeout, max(left, last_look)))
        elif now < since + self.duration:
            sleep(context, since + self.duration)
        else:
            context.go(self.next)

    def _await_event(self, context: Context, since: float, now: float) -> Work[None]:
        end = None if self.deadline is None else since + self.deadline
        if (values := (yield from inbox.take(context, before=end))) is not None:
            context.cursor.streak = 0
            context.bind(values, self.next)
            context.go(self.next)
        elif end is not None and now >= end:
            expire(context)
        else:
            sleep(context, end)

    def act_on(self, context: Context, result: Result) -> Work[None]:
        context.cursor.losses = 0
        output = indent(last_words(result, TAIL), "    ")
        ending = f"{how_it_ended(result, 'Its script')}\n\n{output}".rstrip()
        if result.code == 0:
            context.go(self.next)
        elif result.code and result.code in self.goto_on_code and not result.timed_out:
            context.say(f"The wait `{self.id}` is over. {ending}")
            context.go(self.goto_on_code[result.code])
        elif result.code in _CANNOT_RUN:
            context.halt(
                reason="error", message=f"`{self.id}` can't run its check. {ending}"
            )
        else:
            since, now = yield from time_in_step(context)
            end = since + (self.deadline or 0)
            if now >= end:
                expire(context, ending)
            else:
                sleep(context, min(now + self.every, end))
