"""The rows on the page: its views in a large store, and what an open one costs a step."""

import os
import pty
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean
from time import perf_counter
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from statemark import Store

from .speed_timing import Row, Sample, launch, medians, require, warmed, within
from .speed_workflows import compiled, machine, step, workflow

FEW_RUNS, MANY_RUNS, FEW_EVENTS, MANY_EVENTS = 10, 10_000, 100, 10_000
STOPS, PULSE_SECONDS = 3, 0.3
WORK = workflow(
    'way = "str"',
    step(
        "route",
        """kind = "branch"\notherwise = "done"
when = [{ if = "way == 'ask'", goto = "ask" }, { if = "way == 'work'", goto = "work" }]""",
    ),
    step("ask", 'kind = "ask_human"', '`{{ goto("done") }}`'),
    step(
        "work", 'kind = "request_action"', '`{{ goto("work") }}` `{{ goto("done") }}`'
    ),
)
# Each with something that it must show.
VIEWS = {
    "the inbox": ("/", "r1.1"),
    "the runs": ("/runs", "finished"),
    "a run": ("/runs/r1", "<svg"),
    "a stop": ("/stops/r1.1", "Your answer"),
    "a workflow": ("/workflows/work", "Its last"),
}


def _filled(scratch: Path, runs: int) -> Path:
    """The oldest few wait for a person. Of the rest, half wait for an agent and half are over."""
    root = compiled(scratch, work=WORK)
    work = machine(root)
    with Store(root / ".statemark") as store:
        for number in range(runs):
            way = "ask" if number < STOPS else "work" if number % 2 else "done"
            work.start(store=store, root=root, way=way)
    return root


@contextmanager
def _served(root: Path) -> Iterator[Callable[[str], str]]:
    """Run `statemark ui`, and give a function that fetches a path from it."""
    command = [sys.executable, "-m", "statemark_cli", "ui", "--no-open", "--port", "0"]
    terminal, stdin = pty.openpty()
    pipe = subprocess.PIPE
    person = {
        "PATH": os.environ["PATH"]
    }  # it starts for no agent, and one may run this
    with subprocess.Popen(
        command, cwd=root, stdin=stdin, stdout=pipe, stderr=pipe, text=True, env=person
    ) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            require(bool(url), "`statemark ui` did not start")
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            browser.open(url).close()
            address = url.rpartition("/?")[0]
            yield lambda path: browser.open(address + path).read().decode()
        finally:
            server.terminate()
            os.close(terminal)
            os.close(stdin)


def _look(fetch: Callable[[str], str], path: str, shown: str) -> Sample:
    began = perf_counter()
    require(shown in fetch(path), f"{path} did not show {shown!r}")
    return Sample(perf_counter() - began)


def _among_runs(scratch: Path, rounds: int) -> Iterator[Row]:
    with (
        _served(_filled(scratch, FEW_RUNS)) as few,
        _served(_filled(scratch, MANY_RUNS)) as many,
    ):
        for name, view in VIEWS.items():
            cases = {"few": few, "many": many}
            took = medians(
                {k: warmed(partial(_look, e, *view), rounds) for k, e in cases.items()}
            )
            work = f"the page: {name} among {MANY_RUNS:,} runs"
            yield within(work, took["many"], f"among {FEW_RUNS}", took["few"], 2)


def _of_a_long_run(scratch: Path, rounds: int) -> Iterator[Row]:
    """After a step the page must read on in the log, so both cases are timed."""
    root = compiled(scratch, work=WORK)
    with Store(root / ".statemark") as store, _served(root) as fetch:
        runs = {}
        for name, events in {"few": FEW_EVENTS, "many": MANY_EVENTS}.items():
            runs[name] = machine(root).start(store=store, root=root, way="work")
            for _ in range(events // 2):  # a visit and an answer
                runs[name].next("work")

        def look(name: str, after_a_step: bool) -> Sample:
            if after_a_step:
                runs[name].next("work")
            return _look(fetch, f"/runs/{runs[name].id}", "<svg")

        for has_moved, when in ((False, "at rest"), (True, "just after a step")):
            took = medians(
                {k: warmed(partial(look, k, has_moved), rounds) for k in runs}
            )
            work = f"the page: a run of {MANY_EVENTS:,} events, {when}"
            yield within(work, took["many"], f"of {FEW_EVENTS}", took["few"], 2)


def _beside_a_step(scratch: Path, rounds: int) -> Iterator[Row]:
    """A thread does what an open tab does: it asks for the pulse, and for the view at each change."""
    root, run, tickets = _filled(scratch, FEW_RUNS), f"r{STOPS + 1}", count(1)

    def answer() -> Sample:
        """Several steps, as one is over before the tab looks again."""
        commands = (("next", f"{run}.{next(tickets)}", "work") for _ in range(10))
        return Sample(mean(launch(root, "statemark", *e)[0].seconds for e in commands))

    def watched(fetch: Callable[[str], str]) -> Sample:
        is_over = threading.Event()

        def watch() -> None:
            last = ""
            while not is_over.wait(PULSE_SECONDS):
                if last != (last := fetch("/pulse")):
                    fetch(f"/runs/{run}")

        with ThreadPoolExecutor() as pool:
            tab = pool.submit(watch)
            try:
                return answer()
            finally:
                is_over.set()
                tab.result()

    with _served(root) as fetch:
        cases: dict[str, Callable[[], Sample]] = {
            "alone": answer,
            "watched": partial(watched, fetch),
        }
        took = medians({k: warmed(e, rounds // 3) for k, e in cases.items()})
    work = "`next` while the page shows its run"
    yield within(work, took["watched"], "with no tab open", took["alone"], 1.1)


def page(scratch: Path, quick: bool) -> Iterator[Row]:
    for rows in (_among_runs, _of_a_long_run, _beside_a_step):
        yield from rows(scratch, 3 if quick else 25)
