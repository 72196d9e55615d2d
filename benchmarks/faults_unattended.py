"""A scenario of the fault benchmark: runs that go wrong while only cron and `notify` look after them."""

import json
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import ClassVar

from statemark import Store

from .faults_trial import RACERS, Command, Document, Printed, Trial, is_acknowledged

ROWS = 30_000  # their text is longer than any file limit
PATIENCE_SECONDS = 30


def _step(heading: str, keys: str = "", *more: str, **fences: str) -> str:
    """In a fence, `note WORDS` adds a line to the effects, after the run's token."""
    note = 'ulimit -S -f hard; token={{ var("token") }}; note() { echo "$token $*" >> effects; }'
    blocks = [
        f"```bash statemark {role}\n{note}\n{code}\n```"
        for role, code in fences.items()
    ]
    config = keys and f"```toml statemark\n{keys}\n```"
    return "\n\n".join(filter(None, [heading, config, *blocks, *more]))


def _workflow(*steps: str, inputs: str = "") -> str:
    head = _step("# Case", f'steps = "##"\n[inputs]\ntoken = "str"\n{inputs}')
    return "\n\n".join([head, *steps]) + "\n"


_CALL = 'kind = "call"\nwith = { token = "token" }\nworkflow = '
_FORK = _step("## Fork", 'kind = "parallel"')
_APPROVE = _step("## Approve", 'kind = "ask_human"', 'Ship {{ var("token") }}?')
_SHIP = _step("## Ship", "irreversible = true", script="note ship")
# Each case is a workflow. A command starts one run of it.
CASES = {
    # Its saved output is cut by a file limit.
    "main": _workflow(
        _step("## List", 'save_stdout_to = "rows"', script=f"seq {ROWS}"),
        _step(
            "## Use", script='note last $(echo "{{ var("rows") }}" | grep . | tail -1)'
        ),
    ),
    # One branch has failed by the time that a person could approve the other.
    "doomed": _workflow(
        _FORK,
        _step("### Scan", script="echo hunter2; exit 1"),
        _step("### Release", _CALL + '"release"'),
    ),
    # A step acts, and then times out.
    "acted": _workflow(
        _step("## Hold", "timeout = 0.5", script="note hold; sleep 9", undo="note undo")
    ),
    # An item fails after its sibling's irreversible step.
    "items": _workflow(
        _step(
            "## All",
            _CALL + '"item"\nfor_each = { n = "[0, 1]" }\n'
            'parallel = 2\nsave_failed_to = "failed"',
        )
    ),
    # A poll runs out of time beside a branch that no agent answers.
    "polled": _workflow(
        _FORK,
        _step("### Review", "", "Review it."),
        _step("### Watch", _CALL + '"poll"'),
    ),
    # The application is killed in its function.
    "killed": _workflow(_step("## Work", 'kind = "function"')),
}
CALLEES = {
    "release": _workflow(_APPROVE, _SHIP),
    "item": _workflow(
        _step(
            "## Hold",
            script='note hold {{ var("n") }}',
            undo='note undo {{ var("n") }}',
        ),
        _step(
            "## Stock",
            script='[ {{ var("n") }} = 0 ] && exit\n'
            'for _ in $(seq 50); do grep -q "^$token ship" effects || sleep 0.1; done\n'
            "sleep 0.3; exit 1",
        ),
        _step(
            "## Check",
            'kind = "gate"\nrules = [{ require = "n >= 0 and token != \'\'", message = "No." }]',
        ),
        _SHIP,
        inputs='n = "int"',
    ),
    "poll": _workflow(
        _step(
            "## Poll",
            'kind = "wait"\nevery = 0.2\ndeadline = 0.5',
            "- success → finish\n- deadline → [Page](#page)",
            script="sleep 0.1; false",
        ),
        _step("## Page", "", "- success → fail", script="note page"),
    ),
}
# It fails at every second call.
NOTIFY = "ulimit -S -f hard; rm up || { touch up; exit 1; }; { cat; echo; } >> told"
# The command line, and two more commands: `person TICKET CHOICE`, which needs no terminal,
# and `app TOKEN`, an application whose function dies at its first call.
PROGRAM = """
import os, runpy, sys
if sys.argv[1] not in ("app", "person"):
    runpy.run_module("statemark_cli", run_name="__main__")
    sys.exit()
import importlib, json, resource, statemark
from generated.killed import Killed
store, token = statemark.Store(), sys.argv[2]
class Handlers:
    def work(self, step):
        resource.setrlimit(resource.RLIMIT_FSIZE, [resource.getrlimit(resource.RLIMIT_FSIZE)[1]] * 2)
        with open("effects", "r+") as effects:
            is_first = f"{token} call\\n" not in effects.readlines()
            effects.write(f"{token} call\\n")
        if is_first:
            os._exit(9)
try:
    if sys.argv[1] == "app":
        run = Killed().run(Handlers(), token=token, store=store, run_key=token)
    else:
        row = store.row(token.partition(".")[0])
        run = importlib.import_module(f"generated.{row.workflow}").MACHINE.open(store, row.id)
        run = run.at(token).resolve(sys.argv[3], by="the benchmark", record_only=True)
    print(json.dumps(run.to_json()))
except statemark.Refused as refusal:
    print(json.dumps({"error": {"code": refusal.code}}))
"""


class Unattended(Trial):
    workflows: ClassVar = CASES | CALLEES

    def __init__(self, root: Path, seed: int) -> None:
        (root / "statemark.toml").write_text(
            f"notify = {json.dumps(['sh', '-c', NOTIFY])}"
        )
        (root / "told").touch()
        super().__init__(root, seed)
        self.cases, self.runs = cycle(CASES), 0

    def program(self) -> Sequence[str]:
        return ("-c", PROGRAM)

    @property
    def run(self) -> str:
        return f"r{self.runs + 1}"

    def command(self, case: str) -> Command:
        token = self.new_token()
        if case == "killed":  # it may die before it can print
            return Command(token, ("app", token), case, is_late=True)
        return Command(token, ("start", case, f"token={token}", "--key", token), case)

    def next_command(self) -> Command:
        return self.command(next(self.cases))

    def racers(self) -> list[list[Command]]:
        start = self.command("main")
        return [[start._replace(token=f"{start.token}-{n}") for n in range(RACERS)]]

    def has_won(self, document: Document) -> bool:
        return bool(document.get("is_new"))

    def failed_write(self) -> None:
        """The first is of the long list, which no limit has room for."""
        if not self.counts["commands under a file limit"]:
            self.cases = cycle(CASES)
        super().failed_write()

    def end_run(self) -> None:
        """Each is ended when it is judged."""

    def judge(self, printed: Printed) -> None:
        command = next(iter(printed))
        token = command.token.partition("-")[0]
        with Store(self.root / ".statemark") as store:
            if not store.find(key=token):
                self.counts["lost runs"] += any(map(is_acknowledged, printed.values()))
                return
        now = self.settle(command)
        self.count_harms(command.kind, token, now, self.call("log", self.run)["events"])
        self.call("abort", self.run, "--no-undo")
        self.counts["runs finished"] += 1
        self.runs += 1

    def settle(self, command: Command) -> Document:
        """Be cron until nothing moves by itself. Only then does a person come."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self.call("resume", "--due")
            now = self.call("status", self.run)
            places = [now, *now.get("fork", {}).get("at_work", ())]
            if any(
                each["status"] in ("running", "interrupted", "sleeping")
                for each in places
            ):
                continue
            stops = [each for each in now["open"] if each["status"] == "needs_person"]
            if command.kind == "killed" and now["status"] == "waiting":
                self.call(*command.arguments)
            elif (
                stops
                and command.kind in ("main", "doomed", "items")
                and self.answer(stops[0], command.token)
            ):
                self.counts["stops for a person"] += 1
            else:
                return now
        self.counts["due runs that a sweep left"] += 1
        return now

    def answer(self, stop: Document, token: str) -> bool:
        """Approve, or try again what has not happened. False if the person leaves it."""
        offered = [each["target"] for each in stop["choices"]]
        is_done = self.effects()[
            f"{token} ship" if stop["step"] == "ship" else f"{token} undo 1"
        ]
        wanted = ["ship", *["done"] * bool(is_done), "retry"]
        choice = next((each for each in wanted if each in offered), None)
        return bool(choice) and is_acknowledged(
            self.call("person", stop["ticket"], str(choice))
        )

    def count_harms(
        self, case: str, token: str, now: Document, log: list[Document]
    ) -> None:
        counts, lines = self.counts, self.effects()
        own = {
            line.partition(" ")[2]: n
            for line, n in lines.items()
            if line.startswith(f"{token} ")
        }
        events = [each["event"] for each in log]
        counts["effects"] += sum(own.values())
        match case:
            case "main":
                counts["parts of a value used as the whole"] += len(
                    own.keys() - {f"last {ROWS}"}
                )
                counts["effects missing"] += not own
            case "doomed":
                counts["irreversible steps in a failed fork"] += own.get("ship", 0)
            case "acted":
                is_known = "undo" in own or "left" in events or now["stop"]
                counts["steps that acted and were neither undone nor named"] += (
                    "hold" in own and not is_known
                )
            case "items":
                counts["undos skipped"] += "hold 1" in own and "undo 1" not in own
                counts["effects repeated silently"] += own.get("ship", 0) > 1
            case "polled":
                counts["effects missing"] += "page" not in own
            case "killed":
                self.count_effects([own.get("call", 0)], events.count("lost"))
        stops = events.count("stopped")
        for _ in range(2 * stops):  # `notify` fails half of the time
            if len(self._told()) < stops:
                self.call("resume", "--due")
        counts["stops told"] += len(told := self._told())
        counts["stops that were never told"] += max(stops - len(told), 0)
        counts["notices with a script's output"] += sum(
            "hunter2" in each for each in told.values()
        )

    def _told(self) -> dict[str, str]:
        """The present run's notices, by ticket. A power cut may leave half a line."""
        lines = (self.root / "told").read_text().splitlines()
        own = (each for each in lines if f'"run": "{self.run}"' in each)
        return {
            each.rpartition('"ticket": "')[2].partition('"')[0]: each for each in own
        }
