"""The faults, which are the same for every scenario: kills, failed writes and races."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from statemark.scripts.supervisor import living_parents

HARMS = (
    "lost runs",
    "lost acknowledged answers",
    "effects repeated silently",
    "effects missing",
    "effects of an answer that was not taken",
    "races without exactly one winner",
    "answers refused with no fault of their own",
    "tracebacks",
    "undos skipped",
    "undos repeated silently",
    "undos out of order",
    "undos that were not due",
    "expired tickets revived",
    "waits that ended at the wrong time",
    "due runs that a sweep left",
    "parts of a value used as the whole",
    "irreversible steps in a failed fork",
    "steps that acted and were neither undone nor named",
    "stops that were never told",
    "notices with a script's output",
    "work of a branch lost",
    "work merged twice",
    "conflicts merged in part",
    "edits of a person overwritten",
    "changes to a person's index, HEAD or branch",
    "worktrees left behind",
)
RACERS = 8

Document = dict[str, Any]
Process = subprocess.Popen[str]


class Command(NamedTuple):
    """A move of the run. Its token is new, so it shows in effects which command was taken."""

    token: str
    arguments: tuple[str, ...]
    kind: str = ""  # commands of one kind take about as long
    is_late: bool = False  # so it may be refused


Printed = Mapping[Command, Document]


def is_acknowledged(document: Document) -> bool:
    return bool(document) and "error" not in document


def cut_power(command: int) -> None:
    """Kill a child of ours and all its descendants, none seeing another die."""
    frozen: set[int] = set()
    found = {command}
    while found:
        for pid in found:  # a stopped parent can't reap, so no pid is used again
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        frozen |= found
        found = {pid for pid, up in living_parents().items() if up in frozen} - frozen
    for pid in frozen:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Trial(ABC):
    """A project under faults. A scenario gives its workflows, its moves and its judge."""

    workflows: ClassVar[Mapping[str, str]]
    most_bytes = 100_000  # file limits stay below this, about what one command writes

    def __init__(self, root: Path, seed: int) -> None:
        self.root, self.random = root, random.Random(seed)
        self.counts = Counter(dict.fromkeys(HARMS, 0))
        self.tokens = 0
        self.durations: dict[str, float] = {}  # by kind of command
        (root / "workflows").mkdir()
        for name, text in self.workflows.items():
            (root / f"workflows/{name}.md").write_text(text)
        (root / "effects").touch()
        compiled = self.call("compile")
        if not (root / "generated/main.py").exists():
            raise RuntimeError(f"The workflows do not compile: {compiled}")

    # What a scenario supplies

    @property
    @abstractmethod
    def run(self) -> str:
        """The id of the run that the next command moves or starts."""

    @abstractmethod
    def next_command(self) -> Command: ...

    @abstractmethod
    def racers(self) -> Sequence[Sequence[Command]]:
        """Commands to start at once, in groups of which exactly one each must win."""

    @abstractmethod
    def judge(self, printed: Printed) -> None:
        """Resume, and hold the run and the effects against what each command printed."""

    @abstractmethod
    def end_run(self) -> None:
        """Finish the open run, with no faults."""

    def bystanders(self, victim: Command) -> Sequence[Command]:
        """Commands that run beside one that is killed, and must be taken all the same."""
        return ()

    def has_won(self, document: Document) -> bool:
        """For a command that raced."""
        return is_acknowledged(document)

    def program(self) -> Sequence[str]:
        """Python's arguments that start the command line."""
        return ("-m", "statemark_cli")

    # Commands

    def new_token(self) -> str:
        self.tokens += 1
        return f"t{self.tokens}"

    def effects(self) -> Counter[str]:
        return Counter((self.root / "effects").read_text().splitlines())

    def count_effects(self, times: Sequence[int], notices: int) -> None:
        """`times` says how often each of a step's due effects happened."""
        repeats = sum(max(each - 1, 0) for each in times)
        self.counts["effects"] += sum(times)
        self.counts["effects missing"] += times.count(0)
        self.counts["effects repeated with a notice"] += min(repeats, notices)
        self.counts["effects repeated silently"] += max(repeats - notices, 0)

    def spawn(self, *arguments: str, file_limit: int | None = None) -> Process:
        def limit_files() -> None:
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit or 0, hard))

        return subprocess.Popen(
            # -B: under a file limit Python would leave bytecode files cut short.
            [sys.executable, "-B", *self.program(), *arguments, "--json"],
            cwd=self.root,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=None if file_limit is None else limit_files,  # noqa: PLW1509
        )

    def finish(self, process: Process) -> Document:
        """What the command printed; empty if it did not get that far."""
        out, err = process.communicate(timeout=120)
        self.counts["tracebacks"] += "Traceback" in err
        try:
            return dict(json.loads(out))
        except ValueError:
            return {}

    def call(self, *arguments: str) -> Document:
        return self.finish(self.spawn(*arguments))

    def at_once(self, commands: Iterable[Command]) -> Printed:
        started = {each: self.spawn(*each.arguments) for each in commands}
        return {each: self.finish(process) for each, process in started.items()}

    def move(self, command: Command) -> None:
        """A command with no fault, which also tells how long its kind takes."""
        began = time.monotonic()
        printed = self.call(*command.arguments)
        self.durations[command.kind] = time.monotonic() - began
        if not command.is_late:
            self._require_taken(printed)
        self.judge({command: printed})

    def _require_taken(self, document: Document) -> None:
        is_refused = not is_acknowledged(document)
        self.counts["answers refused with no fault of their own"] += is_refused

    # Faults

    def kill_at_random(
        self, kind: str, *arguments: str, is_recovery: bool = False
    ) -> Document:
        """A recovery may have nothing to do, so it does not tell how long the kind takes."""
        is_power_cut, duration = self.random.random() < 0.4, self.durations[kind]
        # The start of a command is Python's imports, where a kill proves little.
        moment = duration * self.random.uniform(0.3, 1.05)
        began = time.monotonic()
        process = self.spawn(*arguments)
        time.sleep(moment)
        if process.poll() is None:
            cut_power(process.pid) if is_power_cut else process.kill()
        printed = self.finish(process)
        if process.returncode == -signal.SIGKILL:
            self.counts["kills"] += 1
            self.counts["kills that were power cuts"] += is_power_cut
            if kind:
                self.counts[f"kills: {'recovery' if is_recovery else kind}"] += 1
            self.durations[
                kind
            ] *= 1.02  # follow the machine's load, in both directions
        elif not is_recovery:
            self.durations[kind] = min(duration * 0.9, time.monotonic() - began)
        return printed

    def kills(self, count: int) -> None:
        while self.counts["kills"] < count:
            command = self.next_command()
            if command.kind not in self.durations:
                self.move(command)
                continue
            beside = {
                each: self.spawn(*each.arguments) for each in self.bystanders(command)
            }
            printed = {command: self.kill_at_random(command.kind, *command.arguments)}
            for each, process in beside.items():
                printed[each] = self.finish(process)
                self.counts["answers beside a kill"] += 1
                self._require_taken(printed[each])
            if self.random.random() < 0.25 and self.counts["kills"] < count:
                self.kill_at_random(command.kind, "resume", self.run, is_recovery=True)
            self.judge(printed)

    def failed_write(self) -> None:
        command = self.next_command()
        # SQLite's index of its log takes 32 KiB; above that, a later commit fails.
        limit = self.random.choice((0, 200, *range(32_768, self.most_bytes, 8_192)))
        printed = self.finish(self.spawn(*command.arguments, file_limit=limit))
        self.counts["commands under a file limit"] += 1
        self.counts["commands whose write failed"] += "error" in printed
        self.judge({command: printed})

    def race(self) -> None:
        groups = self.racers()
        printed = self.at_once(each for group in groups for each in group)
        winners = {
            sum(self.has_won(printed[each]) for each in group) for group in groups
        }
        self.counts["races"] += 1
        self.counts["races over several tickets"] += len(groups) > 1
        self.counts["races without exactly one winner"] += winners != {1}
        self.judge(printed)


def notices_of(step: str, document: Document) -> int:
    """How often the document says that the step's script was run again."""
    return sum(f"`{step}` was lost" in each["text"] for each in document["messages"])
