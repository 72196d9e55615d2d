"""A scenario of the fault benchmark: runs that fail or are aborted, and so undo their steps.

check → pay (irreversible) → book → work ─┬ gave_up
                                          └ fan ─┬ note
                                                 └ parts, 2 at once: hold → pack → ask
                                            recovered → gave_up

Every script has an undo. `work` changes the token, so an undo shows which values it had.
"""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

from statemark import Store

from .faults_trial import RACERS, Command, Document, Printed, Trial, is_acknowledged
from .speed_workflows import machine, step, workflow

ITEMS = (0, 1)
_GAVE_UP = step("gave_up", 'kind = "finish"\noutcome = "failed"', "It gave up.")


def _fences(name: str, more: str = "", guard: str = "true") -> str:
    """They sleep on both sides, so that a power cut can come before the effect and after it."""
    line = f'{{{{ var("token") }}}} {name} {more} >> effects; sleep 0.03\n```'
    start = "ulimit -S -f hard; sleep 0.03; echo"
    return (
        f"```bash statemark script\n{start} {line}\n\n"
        f"```bash statemark undo\n{guard}; {start} undo {line}"
    )


def _script(name: str, following: str, fences: str, config: str = "") -> str:
    routes = f'goto_on_success = "{following}"\ngoto_on_failure = "gave_up"'
    return step(name, f'kind = "run_script"\n{routes}\n{config}', fences)


def _ask(name: str, other: str, config: str = "") -> str:
    choices = f'`{{{{ goto("gave_up") }}}}` or `{{{{ goto("{other}") }}}}`'
    return step(name, f'kind = "request_action"\n{config}', choices)


_RULES = """rules = [{ require = "token != ''" }]"""
MAIN = workflow(
    'token = "str"',
    step("check", f'kind = "gate"\nnext = "pay"\n{_RULES}'),
    _script(
        "pay", "book", _fences("pay", guard="test ! -e broken"), "irreversible = true"
    ),
    _script("book", "work", _fences("book")),
    _ask("work", "fan", 'outputs = { token = "str" }'),
    step(
        "fan",
        'kind = "parallel"\ngoto_on_success = "done"\ngoto_on_failure = "recovered"',
    ),
    "#" + step("note", 'kind = "run_script"', _fences("note")),
    "#"
    + step(
        "parts",
        'kind = "call"\nworkflow = "part"\nfor_each = { item = "[0, 1]" }\n'
        'parallel = 2\nwith = { token = "token" }',
    ),
    _ask("recovered", "done"),
    _GAVE_UP,
)
PART = workflow(
    'token = "str", item = "int"',
    _script("hold", "pack", _fences("hold", '{{ var("item") }}')),
    _script("pack", "ask", _fences("pack", '{{ var("item") }}')),
    _ask("ask", "done"),
    _GAVE_UP,
)


class Undo(Trial):
    workflows: ClassVar = {"main": MAIN, "part": PART}
    most_bytes = 200_000

    def __init__(self, root: Path, seed: int) -> None:
        super().__init__(root, seed)
        self.machine = machine(root, "main")
        self._forget_run()

    def _forget_run(self) -> None:
        self.now: Document = {}  # the open run, as it was last seen
        self.token = self.fork_token = ""
        self.failed_items: set[int] = set()
        self.harms: set[tuple[str, str]] = set()  # each counts once, with its line

    @property
    def run(self) -> str:
        return str(self.now["run"])

    # Moves. Those that undo nothing get no faults, as the other scenarios see to them.

    def begin_run(self) -> None:
        (self.root / "effects").write_text("")
        self.token = self.new_token()
        self.now = self.call("start", "main", f"token={self.token}")
        if self.random.random() < 0.15:  # the last undo fails until a person comes
            (self.root / "broken").touch()

    def fork(self) -> None:
        self.fork_token = self.new_token()
        self.now = self.call(
            "next", self.now["ticket"], "fan", f"token={self.fork_token}"
        )

    def abort(self, where: str = "") -> Command:
        return Command(self.new_token(), ("abort", self.run), f"abort{where}")

    def fail(self) -> Command:
        token, kind = self.new_token(), "a failure"
        values = [f"token={token}"] if self.now["step"] == "work" else []
        if "fork" in self.now:
            kind = "an item's failure" if self.now["open"][1:] else "a fork's failure"
        return Command(token, ("next", self.now["ticket"], "gave_up", *values), kind)

    def next_command(self) -> Command:
        if not self.now:
            self.begin_run()
        if self.now["step"] == "work" and self.random.random() < 0.7:
            self.fork()
            if self.random.random() < 0.25:
                return self.abort(" in a new fork")
            self.now = self._settle()
            if self.random.random() < 0.5:  # it hands its undos to the fork
                self.now = self.call("next", self.now["ticket"], "done")
                self.now = self._settle()
        if self.random.random() < (0.3 if "fork" in self.now else 0.5):
            return self.abort(" in a fork" if "fork" in self.now else "")
        return self.fail()

    def racers(self) -> list[list[Command]]:
        self._have_run()
        return [[self.fail() for _ in range(RACERS)]]

    def _have_run(self) -> None:
        if not self.now:
            self.begin_run()
            self.fork()
            self.now = self._settle()

    def race(self) -> None:
        """Every second one is of aborts, where only the effects show a winner."""
        if self.counts["races"] % 2 == 0:
            return super().race()
        self._have_run()
        self.counts["races"] += 1
        self.counts["races to abort"] += 1
        self.judge(self.at_once([self.abort() for _ in range(RACERS)]))

    def end_run(self) -> None:
        if self.now:
            self.move(self.abort())

    # Recovering

    def _settle(self) -> Document:
        """Until the run has ended, or only agents have something to do."""
        for _ in range(200):
            now = self.call("resume", self.run)
            if "error" in now:  # as it is for a run that has ended
                now = self.call("status", self.run)
            places = now.get("open", ())
            if stops := [each for each in places if each["status"] == "needs_person"]:
                self._resolve(stops[0])
            elif not now.get("fork", {}).get("at_work"):
                return now
        return {}

    def _resolve(self, place: Document) -> None:
        """Play the person, who looks whether the undo happened before choosing."""
        self.counts["stops for a person"] += 1
        name = place["step"].removeprefix("undo_")
        if name == "pay":
            (self.root / "broken").unlink(missing_ok=True)
        # From the benchmark's own notes, so that wrong values in the run can't mislead it.
        token = self.token if name in ("pay", "book") else self.fork_token
        with Store(self.root / ".statemark/runs.db") as store:
            run = self.machine.open(store, self.run, root=self.root).at(place["ticket"])
            item = f" {run.get('item')}" if name in ("hold", "pack") else ""
            is_done = self.effects()[f"undo {token} {name}{item}"]
            run.resolve(
                "done" if is_done else "retry", by="the benchmark", record_only=True
            )

    # Judging

    def judge(self, printed: Printed) -> None:
        first = next(iter(printed))
        is_abort = first.arguments[0] == "abort"
        is_acked = any(map(is_acknowledged, printed.values()))
        if is_abort and not is_acked and self.random.random() < 0.3:
            self.counts["aborts given again"] += 1
            is_acked = is_acknowledged(self.call(*first.arguments))
        before, self.now = self.now, self._settle()
        status = self.now.get("status")
        if status not in ("waiting", "aborted" if is_abort else "failed"):
            self.counts["lost runs"] += 1
            return self._end()
        tickets = [each["ticket"] for each in self.now["open"]]
        is_taken = status == "aborted" if is_abort else before["ticket"] not in tickets
        self.counts["lost acknowledged answers"] += is_acked and not is_taken
        self.counts["answers taken"] += is_taken
        if is_taken and not is_abort and "fork" in before:
            (place,) = (e for e in before["open"] if e["ticket"] == before["ticket"])
            self.failed_items.add(int(place["path"].rpartition("/")[2]))
        self._judge_undos()
        if status != "waiting":
            self.counts["runs finished"] += 1
            self._end()
        return None

    def _end(self) -> None:
        self.counts.update(harm for harm, _ in self.harms)
        (self.root / "broken").unlink(missing_ok=True)
        self._forget_run()

    def _steps(self) -> list[list[str]]:
        """The lines that the run's steps write, in each order that is fixed."""
        first, token = [f"{self.token} pay", f"{self.token} book"], self.fork_token
        if not token:
            return [first]
        items = ([f"{token} hold {item}", f"{token} pack {item}"] for item in ITEMS)
        return [[*first, *branch] for branch in (*items, [f"{token} note"])]

    def _due(self) -> set[str]:
        """The steps that must be undone by now, and no other may be."""
        chains = self._steps()
        if self.now["status"] != "waiting":
            return {line for chain in chains for line in chain}
        if self.now["step"] != "recovered":
            chains = [chains[item] for item in self.failed_items]
        return {line for chain in chains for line in chain[2:]}

    def _judge_undos(self) -> None:
        lines, due = self.effects(), self._due()
        undos = {
            line.removeprefix("undo "): times
            for line, times in lines.items()
            if line.startswith("undo ")
        }
        cut_off, lost = self._notices()
        for line in sorted(due):
            name = line.split()[1]
            if lines[line] and line not in undos:
                if cut_off[name]:
                    cut_off[name] -= 1
                    self.counts["steps cut off and not undone, with a notice"] += 1
                else:
                    self.harms.add(("undos skipped", line))
            if lines[line] > 1 + lost[name]:
                self.harms.add(("effects repeated silently", line))
        for line, times in undos.items():
            if times > 1:  # no notice excuses that
                self.harms.add(("undos repeated silently", line))
            if line not in due or not lines[line]:
                self.harms.add(("undos that were not due", line))
        # A step that is cut off has no undo, but must be over before the earlier ones begin.
        order = {line: index for index, line in enumerate(lines)}
        for chain in self._steps():
            for earlier, later in pairwise(each for each in chain if lines[each]):
                last = order.get(f"undo {later}", order[later])
                if order.get(f"undo {earlier}", last) < last:
                    self.harms.add(("undos out of order", earlier))
        if self.now["status"] != "waiting":
            self.counts["undos"] += sum(undos.values())

    def _notices(self) -> tuple[Counter[str], Counter[str]]:
        """By step, how often the log says that it was cut off, and that its result was lost."""
        with Store(self.root / ".statemark/runs.db") as store:
            events = store.history(self.run)
        cut_off = Counter(
            each["message"].split("`")[1]
            for each in events
            if each["event"] == "left" and "was cut off" in each["message"]
        )
        return cut_off, Counter(
            each["step"] for each in events if each["event"] == "lost"
        )
