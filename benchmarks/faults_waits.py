"""A scenario of the fault benchmark: sleeps and deadlines, under a clock that it moves.

pick ─┬ nap    a duration                  → after
      ├ naps   two items that sleep at once, each → after
      ├ poll   a script, with a deadline   → after, or late
      └ ask    an agent, with a deadline   → after, or late
"""

import time
from pathlib import Path
from typing import ClassVar

from .faults_trial import (
    RACERS,
    Command,
    Document,
    Printed,
    Trial,
    is_acknowledged,
    notices_of,
)
from .speed_workflows import step, workflow

WAITS = ("nap", "naps", "poll", "ask")
WAITS_PER_RUN = 8
HOUR = 3600  # a nap, the time between two looks, and an agent's deadline
POLL_DEADLINE = 2.5 * HOUR
MARGIN = 600  # more than the real time that a wait's commands can take
_TOKEN = '{{ var("token") }}'
# Scripts' timeouts keep the real time, which they share with their supervisor.
_SHIFTED = """
import runpy, time, types, statemark.runner.host, statemark.store
clock = types.SimpleNamespace(time=lambda: time.time() + {})
statemark.runner.host.time = statemark.store.time = clock
runpy.run_module("statemark_cli", run_name="__main__", alter_sys=True)
"""


def _bash(code: str) -> str:
    return f"```bash statemark script\nulimit -S -f hard; {code}\n```"


def _effect(name: str, following: str, more: str = "") -> str:
    routes = f'goto_on_success = "{following}"\ngoto_on_failure = "{following}"'
    code = f"sleep 0.03; echo {_TOKEN} {name} {more} >> effects; sleep 0.03"
    return step(name, f'kind = "run_script"\n{routes}', _bash(code))


_NAP = step("nap", f'kind = "wait"\nduration = {HOUR}\nnext = "after"')
MAIN = workflow(
    "",
    step(
        "pick",
        'kind = "request_action"\noutputs = { token = "str" }',
        " ".join(f'`{{{{ goto("{each}") }}}}`' for each in WAITS)
        + ' `{{ goto("done", outputs=[]) }}`',
    ),
    _NAP,
    step(
        "naps",
        'kind = "call"\nworkflow = "part"\nfor_each = { item = "[0, 1]" }\n'
        'parallel = 2\nwith = { token = "token" }\ngoto_on_success = "pick"',
    ),
    step(
        "poll",
        f'kind = "wait"\nevery = {HOUR}\ndeadline = {POLL_DEADLINE}\n'
        'next = "after"\ngoto_on_deadline = "late"',
        _bash(f"sleep 0.06; test -e ready/{_TOKEN}"),
    ),
    step(
        "ask",
        f'kind = "request_action"\ndeadline = {HOUR}\ngoto_on_deadline = "late"',
        '`{{ goto("after") }}`',
    ),
    _effect("after", "pick"),
    _effect("late", "pick"),
)
PART = workflow(
    'token = "str", item = "int"', _NAP, _effect("after", "done", '{{ var("item") }}')
)


class Waits(Trial):
    workflows: ClassVar = {"main": MAIN, "part": PART}

    def __init__(self, root: Path, seed: int) -> None:
        self.shift = 0.0  # how far the commands' clock is ahead
        super().__init__(root, seed)
        (root / "ready").mkdir()
        self.now: Document = {}  # the open run, as it was last seen
        self.waits = 0
        self.wait = self.token = ""  # the wait that the run is in or is sent to
        self.entered = 0.0  # by the commands' clock
        self.route = ""  # the script that must follow; none while the wait goes on

    def program(self) -> tuple[str, ...]:
        return ("-c", _SHIFTED.format(self.shift))

    @property
    def run(self) -> str:
        return str(self.now["run"])

    # Moves

    def _set_clock(self, moment: float) -> None:
        self.shift = moment - time.time()

    def _enter(self, wait: str) -> Command:
        token = self.new_token()
        words = ("next", self.now["ticket"], wait, f"token={token}")
        self.wait, self.entered = wait, time.time() + self.shift
        return Command(token, words, f"entering {wait}")

    def _reach_pick(self) -> None:
        self._end_wait()
        if self.waits >= WAITS_PER_RUN:
            self.end_run()
        self.now = self.now or self.call("start", "main")

    def _end_wait(self) -> None:
        while self.token:
            self.move(self._wake())

    def begin_wait(self, wait: str) -> None:
        self._reach_pick()
        self.move(self._enter(wait))

    def next_command(self) -> Command:
        while not self.token:
            self._reach_pick()
            command = self._enter(self.random.choice(WAITS))
            if self.random.random() < 0.2:  # most faults are kept for the waking
                return command
            self.judge({command: self.call(*command.arguments)})
        return self._wake()

    def _wake(self) -> Command:
        hows = ["resume", "resume --due", "resume --wait"]
        if self.wait == "ask":
            hows[2:] = ["a late answer", "a late answer", "an answer in time"]
        how = self.random.choice(hows)
        self.make_due(how)
        return self.command(how)

    def make_due(self, how: str) -> None:
        """Set the clock and the world for the command."""
        due = self.now["wake_at"]
        self.route = "late" if self.wait == "ask" else "after"
        if self.wait == "poll":
            is_last = due > self.entered + POLL_DEADLINE - MARGIN
            self.route = self.random.choice(("after", "late", ""))
            if not self.route and (is_last or how == "resume --wait"):
                self.route = "late"
            if self.route == "after":
                (self.root / "ready" / self.token).touch()
            if self.route == "late" and not is_last:
                due = self.entered + POLL_DEADLINE + MARGIN
        if how == "an answer in time":
            self.route = "after"
        else:  # `--wait` has some of the sleep left, once Python has started
            self._set_clock(due + (-0.4 if how == "resume --wait" else MARGIN / 10))

    def command(self, how: str) -> Command:
        words = {
            "resume": ("resume", self.run),
            "resume --due": ("resume", "--due"),
            "resume --wait": ("resume", self.run, "--wait"),
        }.get(how, ("next", self.now["ticket"], "after"))
        is_late = how == "a late answer"
        return Command(self.new_token(), words, f"{how} at {self.wait}", is_late)

    def racers(self) -> list[list[Command]]:
        self._reach_pick()
        wait = self.random.choice(WAITS)
        return [[self._enter(wait) for _ in range(RACERS)]]

    def race(self) -> None:
        """Every second one is of sweeps that overlap, where only the effects show a winner."""
        if self.counts["races"] % 2 == 0:
            return super().race()
        self.begin_wait(self.random.choice(WAITS))
        self.make_due("resume --due")
        hows = ("resume --due", "a late answer" if self.wait == "ask" else "resume")
        self.counts["races"] += 1
        self.counts["races to wake a run"] += 1
        self.judge(self.at_once(self.command(how) for how in hows * (RACERS // 2)))

    def end_run(self) -> None:
        self._end_wait()
        if self.now:
            end = self.call("next", self.now["ticket"], "done")
            is_finished = end.get("status") == "finished"
            self.counts["runs finished" if is_finished else "lost runs"] += 1
        self.now, self.waits = {}, 0

    # Judging

    def judge(self, printed: Printed) -> None:
        if self.token:
            self._before_recovery(printed)
        before, self.now = self.now, self.call("resume", self.run)
        if self.now.get("status") not in ("waiting", "sleeping"):
            self.counts["lost runs"] += 1
            self.now, self.token, self.waits = {}, "", 0
        elif self.token:
            self._judge_waking(printed, before)
        else:
            self._judge_entering(printed, before)

    def _before_recovery(self, printed: Printed) -> None:
        if self.wait == "ask" and self.route == "late":
            late = [printed[each] for each in printed if each.is_late]
            self.counts["expired tickets revived"] += sum(map(is_acknowledged, late))
            is_told = any(
                each.get("error", {}).get("code") == "stale-ticket" for each in late
            )
            if is_told or self.effects()[f"{self.token} late"]:
                self._try_expired(self.now["ticket"])
        if self.route and "--wait" in next(iter(printed)).arguments:
            self.shift += MARGIN / 10  # it may have been killed in its sleep
        if self.route and "--due" in next(iter(printed)).arguments:
            self._sweep_again()

    def _sweep_again(self) -> None:
        """Under cron, the next sweep is all the recovery that there is."""
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            if self.call("status", self.run).get("status") != "running":
                break
        self.call("resume", "--due")
        is_left = self.call("status", self.run).get("step") != "pick"
        self.counts["due runs that a sweep left"] += is_left

    def _try_expired(self, ticket: str) -> None:
        """With the clock set back to when the ticket was good."""
        shift = self.shift
        self._set_clock(self.entered)
        answer = self.call("next", ticket, "after")
        self.shift = shift
        self.counts["expired tickets tried with the clock set back"] += 1
        self.counts["expired tickets revived"] += is_acknowledged(answer)

    def _judge_entering(self, printed: Printed, before: Document) -> None:
        acknowledged = {
            each.token for each in printed if is_acknowledged(printed[each])
        }
        if self.now["ticket"] != before["ticket"]:
            self.token = self.call("get", self.run, "token")["value"]
            self.waits += 1
            self.counts["answers taken"] += 1
            self._judge_asleep(self.entered + HOUR)
        self.counts["lost acknowledged answers"] += len(acknowledged - {self.token})

    def _judge_asleep(self, until: float) -> None:
        lines = [each for each in self.effects() if each.split()[0] == self.token]
        is_wrong = bool(lines) or abs((self.now["wake_at"] or 0) - until) > MARGIN
        self.counts["waits that ended at the wrong time"] += is_wrong
        if self.now["wake_at"] is None:
            self.token = ""

    def _judge_waking(self, printed: Printed, before: Document) -> None:
        if not self.route:
            next_look = time.time() + self.shift + HOUR
            return self._judge_asleep(min(next_look, self.entered + POLL_DEADLINE))
        is_open = self.wait == "ask" and self.now["ticket"] == before["ticket"]
        if is_open and self.route == "after":  # killed before the answer was saved
            acknowledged = map(is_acknowledged, printed.values())
            self.counts["lost acknowledged answers"] += sum(acknowledged)
            return self._judge_asleep(before["wake_at"])
        if self.now["step"] != "pick":
            self.counts["waits that ended at the wrong time"] += 1
            self.now, self.token, self.waits = {}, "", 0
            return None
        if self.wait == "ask" and self.route == "late":
            self._try_expired(before["ticket"])
        lines, items = self.effects(), (" 0", " 1") if self.wait == "naps" else ("",)
        times = [lines[f"{self.token} {self.route}{item}"] for item in items]
        self.count_effects(times, notices_of(self.route, self.now))
        if self.route == "late":
            harm = (
                "expired tickets revived"
                if self.wait == "ask"
                else "effects of an answer that was not taken"
            )
            self.counts[harm] += lines[f"{self.token} after"]
        else:
            early = lines[f"{self.token} late"]
            self.counts["waits that ended at the wrong time"] += early
        self.counts["deadlines taken"] += self.route == "late"
        self.token = ""
        return None
