"""Kills, failed writes and races against real commands. docs/runs.md gives the method."""

import argparse
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from statemark.scripts.supervisor import living_parents

HARMS = (
    "lost runs",
    "lost acknowledged answers",
    "effects repeated silently",
    "effects missing",
    "effects of an answer that was not taken",
    "races without exactly one winner",
    "tracebacks",
)
RACERS = 8
ANSWERS_PER_RUN = 8

MAIN = """# Main

```toml statemark
[inputs]
token = "str"
```

## Note

```toml statemark
kind = "run_script"
goto_on_success = "parts"
goto_on_failure = "parts"
```

```bash statemark script
ulimit -S -f hard; echo {{ var("token") }} note 0 >> effects; sleep 0.01
```

## Parts

```toml statemark
kind = "call"
workflow = "part"
for_each = { item = "[1, 2]" }
with = { token = "token" }
goto_on_success = "work"
```

## Work

```toml statemark
kind = "request_action"
outputs = { token = "str" }
```

Holding <{{ var("token") }}>. `{{ goto("note") }}` or `{{ goto("review", outputs=[]) }}`.

## Review

```toml statemark
kind = "request_action"
```

`{{ goto("end") }}`

## End

```toml statemark
kind = "finish"
```
"""
PART = """# Part

```toml statemark
[inputs]
token = "str"
item = "int"
```

## Apply

```toml statemark
kind = "run_script"
goto_on_success = "end"
goto_on_failure = "end"
```

```bash statemark script
ulimit -S -f hard; echo {{ var("token") }} apply {{ var("item") }} >> effects; sleep 0.01
```

## End

```toml statemark
kind = "finish"
```
"""
EFFECTS = {"note": ("0",), "apply": ("1", "2")}

Document = dict[str, Any]
Process = subprocess.Popen[str]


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


class Trial:
    """A project in which each answer carries a new token, which its scripts write down."""

    def __init__(self, root: Path, seed: int) -> None:
        self.root, self.random = root, random.Random(seed)
        self.counts = Counter(dict.fromkeys(HARMS, 0))
        self.runs = self.tokens = self.answers = 0
        self.ticket: str | None = None
        self.held = ""
        (root / "workflows").mkdir()
        (root / "workflows/main.md").write_text(MAIN)
        (root / "workflows/part.md").write_text(PART)
        (root / "effects").touch()
        compiled = self.finish(self.spawn("compile"))
        if not (root / "generated").exists():
            raise RuntimeError(f"The workflows do not compile: {compiled}")
        token, arguments = self.next_command()
        began = time.monotonic()
        printed = self.finish(self.spawn(*arguments))
        self.duration = time.monotonic() - began
        self.judge({token: printed})

    def spawn(self, *arguments: str, file_limit: int | None = None) -> Process:
        def limit_files() -> None:
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit or 0, hard))

        return subprocess.Popen(
            # -B: under a file limit Python would leave bytecode files cut short.
            [sys.executable, "-B", "-m", "statemark_cli", *arguments, "--json"],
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

    def next_command(self) -> tuple[str, list[str]]:
        if self.answers >= ANSWERS_PER_RUN:
            self.end_run()
        self.tokens += 1
        token = f"t{self.tokens}"
        words = ["next", self.ticket, "note"] if self.ticket else ["start", "main"]
        return token, [*words, f"token={token}"]

    def end_run(self) -> None:
        if self.ticket:
            review = self.finish(self.spawn("next", self.ticket, "review"))
            end = self.finish(self.spawn("next", str(review.get("ticket")), "end"))
            self.counts[
                "runs finished" if end.get("status") == "finished" else "lost runs"
            ] += 1
        self.ticket, self.answers, self.held = None, 0, ""

    @property
    def run(self) -> str:
        return f"r{self.runs + (self.ticket is None)}"

    def judge(self, printed: dict[str, Document]) -> None:
        """Resume, and hold the run and the effects against what each command printed."""
        acknowledged = [
            t for t, each in printed.items() if each and "error" not in each
        ]
        now = self.finish(self.spawn("resume", self.run))
        is_waiting = now.get("status") == "waiting" and "error" not in now
        if not is_waiting:
            is_unborn = now.get("error", {}).get("code") == "unknown-run"
            if self.ticket or acknowledged or not is_unborn:
                self.counts["lost runs"] += 1
                self.runs += self.ticket is None and not is_unborn
                self.ticket, self.answers, self.held = None, 0, ""
                return
        held = now["text"].partition("<")[2].partition(">")[0] if is_waiting else ""
        self.counts["lost acknowledged answers"] += sum(t != held for t in acknowledged)
        self.counts["lost acknowledged answers"] += held not in (self.held, *printed)
        lines = Counter((self.root / "effects").read_text().splitlines())
        for token in printed:
            for step, items in EFFECTS.items():
                times = [lines[f"{token} {step} {item}"] for item in items]
                if token != held:
                    self.counts["effects of an answer that was not taken"] += sum(times)
                    continue
                notices = sum(
                    f"`{step}` was lost" in m["text"] for m in now["messages"]
                )
                repeats = sum(max(each - 1, 0) for each in times)
                self.counts["effects"] += sum(times)
                self.counts["effects missing"] += times.count(0)
                self.counts["effects repeated with a notice"] += min(repeats, notices)
                self.counts["effects repeated silently"] += max(repeats - notices, 0)
        if held in printed:
            self.counts["answers taken"] += 1
            self.runs += self.ticket is None
            self.answers += 1
            self.ticket, self.held = now["ticket"], held

    def kill_at_random(self, *arguments: str) -> Document:
        is_power_cut = self.random.random() < 0.4
        # The start of a command is Python's imports, where a kill proves little.
        moment = self.duration * self.random.uniform(0.3, 1.05)
        began = time.monotonic()
        process = self.spawn(*arguments)
        time.sleep(moment)
        if process.poll() is None:
            cut_power(process.pid) if is_power_cut else process.kill()
        printed = self.finish(process)
        if process.returncode == -signal.SIGKILL:
            self.counts["kills"] += 1
            self.counts["kills that were power cuts"] += is_power_cut
            self.duration *= 1.02  # follow the machine's load, in both directions
        elif arguments[0] != "resume":
            self.duration = min(self.duration * 0.9, time.monotonic() - began)
        return printed

    def kills(self, count: int) -> None:
        while self.counts["kills"] < count:
            token, arguments = self.next_command()
            printed = self.kill_at_random(*arguments)
            if self.random.random() < 0.25 and self.counts["kills"] < count:
                self.kill_at_random("resume", self.run)
            self.judge({token: printed})

    def failed_write(self) -> None:
        token, arguments = self.next_command()
        # SQLite's index of its log takes 32 KiB; above that, a later commit fails.
        limit = self.random.choice((0, 200, *range(32_768, 100_000, 8_192)))
        printed = self.finish(self.spawn(*arguments, file_limit=limit))
        self.counts["commands under a file limit"] += 1
        self.counts["commands whose write failed"] += "error" in printed
        self.judge({token: printed})

    def race(self) -> None:
        token, arguments = self.next_command()
        if self.ticket is None:
            self.judge({token: self.finish(self.spawn(*arguments))})
        commands = [self.next_command() for _ in range(RACERS)]
        racers = {token: self.spawn(*arguments) for token, arguments in commands}
        printed = {token: self.finish(racer) for token, racer in racers.items()}
        winners = sum("error" not in each for each in printed.values())
        self.counts["races"] += 1
        self.counts["races without exactly one winner"] += winners != 1
        self.judge(printed)


def measure(root: Path, seed: int, kills: int, writes: int, races: int) -> Counter[str]:
    trial = Trial(root, seed)
    trial.kills(kills)
    for _ in range(writes):
        trial.failed_write()
    for _ in range(races):
        trial.race()
    trial.end_run()
    return trial.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seed": 1, "kills": 200, "writes": 30, "races": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        counts = measure(Path(folder), **vars(parser.parse_args()))
    for name, count in counts.items():
        print(f"{count:6}  {name}")
    return int(any(counts[harm] for harm in HARMS))


if __name__ == "__main__":
    sys.exit(main())
