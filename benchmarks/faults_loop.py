"""A scenario of the fault benchmark: a loop in which scripts write down each answer's token."""

from pathlib import Path
from typing import ClassVar

from .faults_trial import RACERS, Command, Printed, Trial, is_acknowledged, notices_of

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


class Loop(Trial):
    workflows: ClassVar = {"main": MAIN, "part": PART}

    def __init__(self, root: Path, seed: int) -> None:
        super().__init__(root, seed)
        self.runs = self.answers = 0
        self.ticket: str | None = None
        self.held = ""

    def next_command(self) -> Command:
        if self.answers >= ANSWERS_PER_RUN:
            self.end_run()
        token = self.new_token()
        words = ["next", self.ticket, "note"] if self.ticket else ["start", "main"]
        return Command(token, (*words, f"token={token}"))

    def racers(self) -> list[list[Command]]:
        command = self.next_command()
        if self.ticket is None:
            self.move(command)
        return [[self.next_command() for _ in range(RACERS)]]

    def end_run(self) -> None:
        if self.ticket:
            review = self.call("next", self.ticket, "review")
            end = self.call("next", str(review.get("ticket")), "end")
            self.counts[
                "runs finished" if end.get("status") == "finished" else "lost runs"
            ] += 1
        self.ticket, self.answers, self.held = None, 0, ""

    @property
    def run(self) -> str:
        return f"r{self.runs + (self.ticket is None)}"

    def judge(self, printed: Printed) -> None:
        tokens = [each.token for each in printed]
        acknowledged = [
            each.token for each in printed if is_acknowledged(printed[each])
        ]
        now = self.call("resume", self.run)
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
        self.counts["lost acknowledged answers"] += held not in (self.held, *tokens)
        lines = self.effects()
        for token in tokens:
            for step, items in EFFECTS.items():
                times = [lines[f"{token} {step} {item}"] for item in items]
                if token != held:
                    self.counts["effects of an answer that was not taken"] += sum(times)
                else:
                    self.count_effects(times, notices_of(step, now))
        if held in tokens:
            self.counts["answers taken"] += 1
            self.runs += self.ticket is None
            self.answers += 1
            self.ticket, self.held = now["ticket"], held
