"""The rows on finding runs, for `runs` and `hook`, in a store that has long been in use."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from statemark import Store

from .speed_commands import short_answers
from .speed_timing import Row, Sample, launch, medians, require, warmed, within
from .speed_workflows import compiled, machine, step, workflow

RUNS, ONE_OPEN_IN, PAGE = 100_000, 1_000, 50
OPEN_RUNS = 10_000
ORDER = workflow(
    'customer = "str", is_held = "bool"',
    step(
        "route",
        'kind = "branch"\nwhen = [{ if = "is_held", goto = "work" }]\notherwise = "done"',
    ),
    step("work", 'kind = "request_action"', '`{{ goto("done") }}`'),
)


def _filled(scratch: Path) -> Path:
    """Each run has a key and inputs of its own. Nearly all have finished."""
    root = compiled(scratch, work=ORDER)
    file, orders = root / ".statemark" / "runs.db", machine(root)
    file.parent.mkdir(exist_ok=True)
    with Store(file) as store:
        for number in range(1, RUNS + 1):
            inputs = {"customer": f"c{number}", "is_held": number % ONE_OPEN_IN == 0}
            orders.start(store=store, root=root, run_key=f"order-{number}", **inputs)
    return root


def finding(scratch: Path, quick: bool) -> Iterator[Row]:
    """By a key, by a rare status and by a common one."""
    root, rounds = _filled(scratch), 3 if quick else 45
    newest_first = range(RUNS, 0, -1)
    expected = {
        f"--key order-{RUNS // 2}": [RUNS // 2],
        "--status waiting": [n for n in newest_first if n % ONE_OPEN_IN == 0][:PAGE],
        "--status finished": [n for n in newest_first if n % ONE_OPEN_IN][:PAGE],
    }

    def listing(flags: str) -> Sample:
        sample, printed = launch(root, "statemark", "runs", *flags.split())
        listed = [
            int(each) for each in re.findall(r"^\W*r(\d+) ", printed, re.MULTILINE)
        ]
        require(listed == expected[flags], f"`runs {flags}` listed {listed}")
        return sample

    cases = {flags: warmed(partial(listing, flags), rounds) for flags in expected}
    took = medians(cases | {"step": warmed(short_answers(scratch), rounds)})
    for flags in expected:
        work = f"`runs {flags}` among {RUNS:,} runs"
        yield within(work, took[flags], "an answered step", took["step"], 1.5)


def _session_starts(scratch: Path, runs: int) -> Callable[[], Sample]:
    """The session owns the oldest run. Of the rest, half are other sessions' and half nobody's."""
    root = compiled(scratch, work=ORDER)
    orders = machine(root)
    with Store(root / ".statemark") as store:
        for number in range(1, runs + 1):
            orders.start(store=store, root=root, customer=f"c{number}", is_held=True)
            if number % 2:
                store.set_owner(f"r{number}", f"session-{number}")
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "session-1"})
    return lambda: launch(root, "statemark", "hook", given=event, expect="r1.1")[0]


def hook(scratch: Path, quick: bool) -> Iterator[Row]:
    """Reminding a session of its one run."""
    rounds = 3 if quick else 45
    cases = {"one": 1, "many": OPEN_RUNS}
    took = medians(
        {k: warmed(_session_starts(scratch, n), rounds) for k, n in cases.items()}
    )
    work = f"`hook` among {OPEN_RUNS:,} open runs"
    yield within(work, took["many"], "with one", took["one"], 1.5)
