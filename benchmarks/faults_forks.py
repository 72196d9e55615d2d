"""A scenario of the fault benchmark: a fork whose branches are answered in a random order.

check → fan ─┬ left, right   for an agent
             ├ note          a script
             ├ pay           an irreversible script
             └ parts         3 items, 2 at once: ask → check → ship (irreversible) → apply
        joined → end
"""

from pathlib import Path
from typing import ClassVar

from statemark import Store

from .faults_trial import (
    RACERS,
    Command,
    Document,
    Printed,
    Trial,
    is_acknowledged,
    notices_of,
)
from .speed_workflows import machine, step, workflow

ITEMS = ("parts/0", "parts/1", "parts/2")
ASKED = ("left", "right", *ITEMS)


def _effect(name: str) -> str:
    """It sleeps on both sides, so that a power cut can come before it and after it."""
    line = f'echo {{{{ var("token") }}}} {name} >> effects'
    return f"```bash statemark script\nulimit -S -f hard; sleep 0.05; {line}; sleep 0.05\n```"


def _branch(name: str, config: str, text: str = "") -> str:
    return "#" + step(name, config, text)


def _script(name: str, following: str, config: str = "") -> str:
    routes = f'goto_on_success = "{following}"\ngoto_on_failure = "{following}"'
    return step(name, f'kind = "run_script"\n{routes}\n{config}', _effect(name))


def _check(following: str) -> str:
    rules = """rules = [{ require = "token != ''" }]"""
    return step("check", f'kind = "gate"\nnext = "{following}"\n{rules}')


MAIN = workflow(
    'token = "str"',
    _check("fan"),
    step("fan", 'kind = "parallel"\ngoto_on_success = "joined"'),
    _branch("left", 'outputs = { left = "str" }', "Look left."),
    _branch("right", 'outputs = { right = "str" }', "Look right."),
    _branch("note", 'kind = "run_script"', _effect("note")),
    _branch("pay", "irreversible = true", _effect("pay")),
    _branch(
        "parts",
        'kind = "call"\nworkflow = "part"\nfor_each = { item = "[0, 1, 2]" }\n'
        'parallel = 2\nsave = { parts = "token" }',
    ),
    step("joined", 'kind = "request_action"', '`{{ goto("done") }}`'),
)
PART = workflow(
    'item = "int"',
    step(
        "ask",
        'kind = "request_action"\noutputs = { token = "str" }',
        'Item {{ var("item") }}. `{{ goto("check") }}`',
    ),
    _check("ship"),
    _script("ship", "apply", "irreversible = true"),
    _script("apply", "done"),
    outputs='token = "str"',
)


class Forks(Trial):
    workflows: ClassVar = {"main": MAIN, "part": PART}
    most_bytes = 200_000  # an item's answer takes five commits or more

    def __init__(self, root: Path, seed: int) -> None:
        super().__init__(root, seed)
        self.machine = machine(root, "main")
        self.runs = 0
        self._forget_run()

    def _forget_run(self) -> None:
        self.token = ""  # the one that the open run was started with
        self.tickets: dict[str, str] = {}  # by path, the branches that wait
        self.taken: dict[str, str] = {}  # by path, the token of its answer
        self.sent: set[str] = set()

    @property
    def run(self) -> str:
        return f"r{self.runs + (not self.token)}"

    # Moves

    def _answer(self, path: str) -> Command:
        token, ticket = self.new_token(), self.tickets[path]
        if path in ITEMS:
            return Command(token, ("next", ticket, "check", f"token={token}"), "item")
        return Command(token, ("next", ticket, "done", f"{path}={token}"), "branch")

    def next_command(self) -> Command:
        if self.token:
            return self._answer(self.random.choice(sorted(self.tickets)))
        token = self.new_token()
        return Command(token, ("start", "main", f"token={token}"), "start")

    def bystanders(self, victim: Command) -> list[Command]:
        others = [
            path for path in sorted(self.tickets) if not self._answers(victim, path)
        ]
        is_alone = not others or self.random.random() < 0.7
        return [] if is_alone else [self._answer(self.random.choice(others))]

    def racers(self) -> list[list[Command]]:
        if not self.token:
            self.move(self.next_command())
        paths = sorted(self.tickets)
        if self.counts["races"] % 2:
            paths = [self.random.choice(paths)]
        return [
            [self._answer(path) for _ in range(RACERS // len(paths))] for path in paths
        ]

    def end_run(self) -> None:
        while self.token:
            self.move(self.next_command())

    def _answers(self, command: Command, path: str) -> bool:
        return command.arguments[1] == self.tickets[path]

    # Judging

    def judge(self, printed: Printed) -> None:
        self.sent |= {each.token for each in printed}
        now = self._resume()
        if not self.token:
            ((start, document),) = printed.items()
            if now.get("error", {}).get("code") == "unknown-run":
                self.counts["lost runs"] += is_acknowledged(document)
                return
            self.runs, self.token = self.runs + 1, start.token
            self.counts["answers taken"] += 1
        if "error" in now or now.get("status") != "waiting":
            self.counts["lost runs"] += 1
            self._forget_run()
            return
        waiting = {
            each["path"]: each["ticket"] for each in now["open"] if "path" in each
        }
        for path, ticket in self.tickets.items():
            sent = {
                each: printed[each] for each in printed if self._answers(each, path)
            }
            self._judge_ticket(path, sent, is_used=waiting.get(path) != ticket)
        asked_again = waiting.keys() & self.taken.keys()
        self.counts["lost acknowledged answers"] += len(asked_again)
        self.tickets = waiting
        if not waiting:
            self._judge_join(now)
            end = self.call("next", now["ticket"], "done")
            is_finished = end.get("status") == "finished"
            self.counts["runs finished" if is_finished else "lost runs"] += 1
            self._forget_run()

    def _judge_ticket(self, path: str, sent: Printed, is_used: bool) -> None:
        acknowledged = [each for each in sent if is_acknowledged(sent[each])]
        if not is_used:
            self.counts["lost acknowledged answers"] += len(acknowledged)
        elif sent:  # a command that was cut off may have been taken too
            self.taken[path] = (acknowledged or list(sent))[0].token
            self.counts["answers taken"] += 1

    def _judge_join(self, now: Document) -> None:
        """Only now are the branches' values to be seen, and all their scripts over."""
        left, right, parts = (
            self.call("get", self.run, name).get("value")
            for name in ("left", "right", "parts")
        )
        arrived = dict(zip(ASKED, (left, right, *(parts or ())), strict=False))
        self.counts["lost acknowledged answers"] += sum(
            path not in self.taken or arrived.get(path) != self.taken[path]
            for path in ASKED
        )
        lines, items = self.effects(), [self.taken.get(path, "") for path in ITEMS]
        due = {"note": [self.token], "pay": [self.token], "ship": items, "apply": items}
        for name, tokens in due.items():
            # No notice excuses an irreversible step.
            notices = 0 if name in ("pay", "ship") else notices_of(name, now)
            self.count_effects([lines[f"{each} {name}"] for each in tokens], notices)
            self.counts["effects of an answer that was not taken"] += sum(
                lines[f"{each} {name}"] for each in self.sent.difference(tokens)
            )

    def _resume(self) -> Document:
        now = self.call("resume", self.run)
        while stops := [
            each for each in now.get("open", ()) if each["status"] == "needs_person"
        ]:
            self._resolve(stops[0])
            now = self.call("resume", self.run)
        return now

    def _resolve(self, place: Document) -> None:
        """Play the person, who looks whether the effect happened before choosing."""
        self.counts["stops for a person"] += 1
        with Store(self.root / ".statemark/runs.db") as store:
            run = self.machine.open(store, self.run, root=self.root).at(place["ticket"])
            has_happened = self.effects()[f"{run.get('token')} {run.step}"]
            is_done = has_happened and run.stop["reason"] == "outcome-unknown"
            run.resolve(
                "done" if is_done else "retry", by="the benchmark", record_only=True
            )
