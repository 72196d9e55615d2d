"""The rows on a `for_each` whose items run side by side."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from statemark import Store

from .speed_commands import short_answers
from .speed_growth import whole_run
from .speed_timing import (
    Contender,
    Row,
    Sample,
    launch,
    medians,
    require,
    room,
    warmed,
    within,
)
from .speed_workflows import compiled, machine, step, workflow

WIDTH, MOST_OPEN = 8, 64

_ITEM = 'item = "int"'
_SLEEP = workflow(
    _ITEM,
    step(
        "nap",
        'kind = "run_script"\ngoto_on_success = "done"\ngoto_on_failure = "done"',
        '```bash statemark script\nsleep 1; echo {{ var("item") }} >> slept\n```',
    ),
)
_REVIEW = workflow(
    _ITEM,
    step(
        "review",
        'kind = "request_action"',
        'Review item {{ var("item") }}. `{{ goto("review") }}` or `{{ goto("done") }}`.',
    ),
)


def _project(scratch: Path, callee: str, width: int | None, count: int) -> Path:
    each = step(
        "each",
        'kind = "call"\nworkflow = "one"\nfor_each = { item = "items" }\n'
        + (f"parallel = {width}\n" if width else "")
        + 'goto_on_success = "done"',
    )
    caller = workflow('items = { type = "list", items = "int" }', each)
    root = compiled(scratch, work=caller, one=callee)
    (root / "items.json").write_text(json.dumps([*range(count)]))
    return root


def overlap(scratch: Path, quick: bool) -> Iterator[Row]:
    def take_sample() -> Sample:
        root = _project(scratch, _SLEEP, WIDTH, 32)
        sample = whole_run(root, "items=@items.json")
        slept = sorted(map(int, (root / "slept").read_text().split()))
        require(slept == [*range(32)], f"the scripts that ran were {slept}")
        return sample

    took = medians({"ours": Contender(take_sample, 1 if quick else 5)})["ours"]
    work = f"32 one-second scripts, {WIDTH} at once"
    yield within(work, took, "their sleep alone", Sample(32 / WIDTH), 5 / 4)

    def trivial(width: int | None) -> Sample:
        root = _project(scratch, _SLEEP.replace("sleep 1; ", ""), width, 200)
        sample = whole_run(root, "items=@items.json")
        ran = sorted(map(int, (root / "slept").read_text().split()))
        require(ran == [*range(200)], f"the scripts that ran were {ran}")
        return sample

    ways = {
        str(n): Contender(partial(trivial, n), 1 if quick else 7) for n in (2, None)
    }
    forked, in_a_row = medians(ways).values()
    yield within("200 trivial scripts, 2 at once", forked, "in a row", in_a_row, 1)


def _branch_answers(scratch: Path, target: str, expect: str) -> Callable[[], Sample]:
    """Each sample answers the oldest ticket. There are items enough to keep 64 open."""
    root = _project(scratch, _REVIEW, MOST_OPEN, 3 * MOST_OPEN)
    launch(root, "statemark", "start", "work", "items=@items.json")

    def take_sample() -> Sample:
        places = json.loads(launch(root, "statemark", "status", "r1", "--json")[1])[
            "open"
        ]
        require(len(places) == MOST_OPEN, f"{len(places)} branches are open")
        ticket = min(
            (each["ticket"] for each in places), key=lambda each: (len(each), each)
        )
        return launch(root, "statemark", "next", ticket, target, expect=expect)[0]

    return take_sample


def branches(scratch: Path, quick: bool) -> Iterator[Row]:
    cases = {
        "ordinary": short_answers(scratch),
        "which goes on": _branch_answers(scratch, "review", "Review item"),
        "which ends": _branch_answers(scratch, "done", ""),
    }
    took = medians(
        {name: warmed(case, 3 if quick else 45) for name, case in cases.items()}
    )
    ordinary = took.pop("ordinary")
    for name, sample in took.items():
        work = f"answer one of {MOST_OPEN} open branches, {name}"
        yield within(work, sample, "an ordinary step", ordinary, 1.3)


def _automatic(scratch: Path, count: int) -> Sample:
    root = _project(scratch, workflow(_ITEM), WIDTH, count)
    return whole_run(root, "items=@items.json")


def _answered(scratch: Path, count: int) -> Sample:
    root = _project(scratch, _REVIEW, WIDTH, count)
    work, file = machine(root), root / "runs.db"
    began = perf_counter()
    with Store(file) as store:
        run = work.start(store=store, root=root, items=[*range(count)])
        for number in range(1, count + 1):
            run.at(f"{run.id}.{number}").next("done")
        require(run.status == "finished", f"the run is {run.status}")
    return Sample(perf_counter() - began, file.stat().st_size / 1e6)


def items(scratch: Path, quick: bool) -> Iterator[Row]:
    few = 100 if quick else 500
    for name, run in {"automatic": _automatic, "answered": _answered}.items():
        sizes = {
            str(count): Contender(partial(run, scratch, count), 1 if quick else 3)
            for count in (few, 10 * few)
        }
        small, large = medians(sizes).values()
        work = f"{10 * few:,} {name} items, {WIDTH} at once"
        yield within(work, large, f"{few:,}:", small, 12)
        yield room(work, large, f"{few:,}:", small, 12)
