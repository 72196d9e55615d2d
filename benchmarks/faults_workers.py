"""A scenario of the fault benchmark: two workers share a store while they are killed and events race.

paid (an event) → check (a gate) → charge (irreversible) → rest (a sleep) → file (a function) → paid
"""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from statemark import Store

from .cluster_rig import WorkerProcess, until
from .speed_workflows import compiled, machine, step, workflow

HARMS = (
    "events lost",
    "events taken twice",
    "events taken out of order",
    "irreversible functions repeated",
    "irreversible functions missing",
    "runs left stuck",
    "workers that ended by themselves",
)
RUNS, EVENTS_PER_KILL = 4, 4
MAIN = workflow(
    "",
    step(
        "paid", 'kind = "wait"\nevent = "paid"\noutputs = { n = "int" }\nnext = "check"'
    ),
    step("check", 'kind = "gate"\nrules = [{ require = "n >= 0" }]\nnext = "charge"'),
    step(
        "charge",
        'kind = "function"\nreads = ["n"]\nirreversible = true\n'
        'goto_on_success = "rest"\ngoto_on_failure = "done"',
    ),
    step("rest", 'kind = "wait"\nduration = 0.02\nnext = "file"'),
    step("file", 'kind = "function"\ngoto_on_success = "paid"'),
)
DESK = """
import asyncio, time

class Desk:
    def charge(self, step, *, n):
        time.sleep(0.03)
        with open("effects", "a") as file:
            print(n, file=file)
        time.sleep(0.03)

    async def file(self, step):
        await asyncio.sleep(0.03)
"""


class Workers:
    def __init__(self, root: Path, seed: int) -> None:
        self.root, self.random = compiled(root, main=MAIN), random.Random(seed)
        (self.root / "desk.py").write_text(DESK)
        (self.root / "effects").touch()
        self.store = Store(self.root / ".statemark")
        self.machine = machine(self.root, "main")
        self.runs = [str(self.machine.start(store=self.store).id) for _ in range(RUNS)]
        self.sent: list[int] = []  # those that were acknowledged
        self.counts: Counter[str] = Counter()

    def measure(self, kills: int) -> Counter[str]:
        workers = [self._start_worker(), self._start_worker()]
        try:
            for _ in range(kills):
                self.race()
                time.sleep(self.random.uniform(0, 0.25))
                victim = workers.pop(self.random.randrange(2))
                self.counts[HARMS[-1]] += victim.process.poll() is not None
                victim.kill()
                self.counts["kills"] += 1
                workers.append(self._start_worker())
                self.answer_stops()
            try:
                until(self.answer_stops, 60)
            except TimeoutError:
                self.counts["runs left stuck"] += 1
        finally:
            for worker in workers:
                worker.kill()
        self.judge()
        return self.counts

    def _start_worker(self) -> WorkerProcess:
        return WorkerProcess(self.root, "--handlers", "desk:Desk")

    def race(self) -> None:
        """Send some events at once, each of them twice."""

        def send(run: str, n: int) -> None:
            self.machine.open(self.store, run).send("paid", n=n, event_id=str(n))

        numbers = range(len(self.sent), len(self.sent) + EVENTS_PER_KILL)
        runs = self.random.choices(self.runs, k=EVENTS_PER_KILL)
        with ThreadPoolExecutor(2 * EVENTS_PER_KILL) as pool:
            list(pool.map(send, runs * 2, [*numbers] * 2))
        self.sent += numbers
        self.counts["events, each sent twice"] += EVENTS_PER_KILL

    def effects(self) -> Counter[int]:
        return Counter(map(int, (self.root / "effects").read_text().split()))

    def answer_stops(self) -> bool:
        """Answer as a person who looks at the effects would. True if every run waits for an event."""
        runs = [self.machine.open(self.store, each) for each in self.runs]
        for run in runs:
            if stop := run.stop:
                self.counts[f"stops for a person ({stop['reason']})"] += 1
                is_done = run.step == "charge" and run.values["n"] in self.effects()
                run.resolve("done" if is_done else "retry", by="judge")
        return all((each.status, each.step) == ("sleeping", "paid") for each in runs)

    def judge(self) -> None:
        taken: Counter[int] = Counter()
        for log in map(self.store.history, self.runs):
            came, took = (
                [int(each["id"]) for each in log if each["event"] == name]
                for name in ("received", "took")
            )
            taken.update(took)
            self.counts["events taken out of order"] += took != came[: len(took)]
            lost = sum(each["event"] == "lost" for each in log)
            self.counts["reversible functions cut off and run again"] += lost
        effects = self.effects()
        for n in self.sent:
            self.counts["events lost"] += not taken[n]
            self.counts["events taken twice"] += taken[n] > 1
            self.counts["irreversible functions repeated"] += effects[n] > 1
            self.counts["irreversible functions missing"] += not effects[n]
