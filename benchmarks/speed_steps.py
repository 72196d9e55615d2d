"""The rows that time one step inside a process."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter
from typing import Any

from statemark import Store

from . import speed_peers as peers
from .speed_timing import (
    Contender,
    Row,
    Sample,
    faster,
    medians,
    require,
    warmed,
    within,
)
from .speed_workflows import compiled, machine, requests, ring

STEPS = 20
RING = ring(STEPS)


def _our_walk(run: Any) -> peers.Walk:
    def walk(count: int) -> str:
        step = run.step
        for _ in range(count):
            step = RING[step][0]
            run.next(step)
        return str(run.step)

    return walk


def _batches(name: str, walk: peers.Walk, count: int, quick: bool) -> Contender:
    """A sample is the mean of `count` steps, since one is too short to time."""
    taken = 0

    def take_sample() -> Sample:
        nonlocal taken
        began = perf_counter()
        reached = walk(count)
        seconds = perf_counter() - began
        taken += count
        due = list(RING)[taken % len(RING)]
        require(reached == due, f"{name} reached {reached}, not {due}")
        return Sample(seconds / count)

    return warmed(take_sample, 3 if quick else 45)


def in_memory(scratch: Path, quick: bool) -> Iterator[Row]:
    peers.switch_off_telemetry()
    root = compiled(scratch, work=requests(STEPS))
    walks = {
        "statemark": (_our_walk(machine(root).start(root=root)), 2000),
        "automat": (peers.automat(RING), 2000),
        "transitions": (peers.transitions(RING), 2000),
        "Burr": (peers.burr(RING), 500),
        "LangGraph": (peers.langgraph(RING), 200),
    }
    took = medians({name: _batches(name, *walk, quick) for name, walk in walks.items()})
    ours = took.pop("statemark")
    for name, sample in took.items():
        target = 1.5 if name in ("automat", "transitions") else None
        yield faster("a step in memory", ours, name, sample, target)


def listener(scratch: Path, quick: bool) -> Iterator[Row]:
    root = compiled(scratch, work=requests(STEPS))
    listeners = {"none": None, "idle": lambda event: None}
    runs = {
        name: machine(root, on_event=each).start(root=root)
        for name, each in listeners.items()
    }
    # Many short turns, since the difference is smaller than a change in the machine's load.
    walks = {
        name: _batches(name, _our_walk(run), 100, quick) for name, run in runs.items()
    }
    took = medians(
        {name: each._replace(rounds=each.rounds * 20) for name, each in walks.items()}
    )
    # A run in memory notes the time of only those events that it has told of.
    require(all("at" in each for each in runs["idle"].log()), "events went unheard")
    work = "a step in memory, with a listener that does nothing"
    yield within(work, took["idle"], "with none", took["none"], 1.5)


def durable(scratch: Path, quick: bool) -> Iterator[Row]:
    peers.switch_off_telemetry()
    root = compiled(scratch, work=requests(STEPS))
    bare = "a bare SQLite commit"
    others = {bare: peers.bare_sqlite, "Burr": peers.burr, "LangGraph": peers.langgraph}
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(root / "statemark.db")))
        walks = {"statemark": _our_walk(machine(root).start(store=store, root=root))}
        for name, build in others.items():
            database = stack.enter_context(closing(peers.connect(root / f"{name}.db")))
            walks[name] = build(RING, database)
        took = medians(
            {name: _batches(name, walk, 200, quick) for name, walk in walks.items()}
        )
    ours = took.pop("statemark")
    yield within("a durable step", ours, bare, took.pop(bare), 1.8)
    for name, sample in took.items():
        yield faster("a durable step", ours, name, sample, None)
