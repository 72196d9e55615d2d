"""The row on `resume --due`, which cron runs however many runs are asleep."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from statemark import Store

from .speed_commands import short_answers
from .speed_timing import Row, Sample, launch, medians, require, warmed, within
from .speed_workflows import compiled, machine, step, workflow

SLEEPERS, SHORT_SECONDS = 10_000, 0.05


def _nap(duration: str) -> str:
    return workflow(
        "",
        step("nap", f'kind = "wait"\nduration = {duration}\nnext = "work"'),
        step(
            "work",
            'kind = "request_action"',
            '`{{ goto("nap") }}` or `{{ goto("done") }}`',
        ),
    )


def _sweeps(scratch: Path) -> Callable[[], Sample]:
    """Each sample wakes the same run, which lies in the middle of the store."""
    root = compiled(scratch, long=_nap('"14d"'), short=_nap(str(SHORT_SECONDS)))
    file, long = root / ".statemark" / "runs.db", machine(root, "long")
    file.parent.mkdir(exist_ok=True)
    with Store(file) as store:
        for number in range(1, SLEEPERS + 1):
            each = machine(root, "short") if number == SLEEPERS // 2 else long
            run = each.start(store=store, root=root)
            require(run.status == "sleeping", f"{run.id} is {run.status}")

    def take_sample() -> Sample:
        sample, printed = launch(root, "statemark", "resume", "--due")
        served = [line.split()[0] for line in printed.splitlines()]
        require(served == [f"r{SLEEPERS // 2}"], f"the runs served were {served}")
        now = json.loads(launch(root, "statemark", "status", *served, "--json")[1])
        require(now["status"] == "waiting", f"the run is {now['status']}")
        launch(root, "statemark", "next", now["ticket"], "nap", expect="sleeping")
        time.sleep(SHORT_SECONDS)
        return sample

    return take_sample


def due(scratch: Path, quick: bool) -> Iterator[Row]:
    cases = {"ordinary": short_answers(scratch), "due": _sweeps(scratch)}
    took = medians(
        {name: warmed(case, 3 if quick else 45) for name, case in cases.items()}
    )
    work = f"`resume --due` among {SLEEPERS:,} sleeping runs, one due"
    yield within(work, took["due"], "an ordinary step", took["ordinary"], 2)
