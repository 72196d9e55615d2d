"""Times statemark and its peers on the same work, and prints the ratios. Run by `make bench`."""

import argparse
import os
import platform
import re
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import perf_counter

from . import (
    speed_commands,
    speed_finding,
    speed_forks,
    speed_growth,
    speed_page,
    speed_steps,
    speed_waits,
    speed_worker,
    speed_worktrees,
)
from .speed_timing import Row, WorkNotDone

BENCHMARKS: dict[str, Callable[[Path, bool], Iterator[Row]]] = {
    "answer": speed_commands.answer,
    "scale": speed_commands.scale,
    "check": speed_commands.check,
    "scripts": speed_commands.scripts,
    "output": speed_commands.output,
    "memory": speed_steps.in_memory,
    "listener": speed_steps.listener,
    "durable": speed_steps.durable,
    "growth": speed_growth.growth,
    "overlap": speed_forks.overlap,
    "branches": speed_forks.branches,
    "items": speed_forks.items,
    "worktree": speed_worktrees.worktree,
    "due": speed_waits.due,
    "worker": speed_worker.worker,
    "finding": speed_finding.finding,
    "hook": speed_finding.hook,
    "page": speed_page.page,
    "recompile": speed_commands.recompile,
    "compile": speed_commands.full_compile,
}
_MET = {True: "yes", False: "no", None: ""}


def table(rows: list[Row]) -> str:
    lines = [
        ("work", "statemark", "the other", "ratio", "target", "met"),
        ("---",) * 6,
        *((*row[:-1], _MET[row.met]) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def versions() -> str:
    pins = Path(__file__).with_name("peers.txt").read_text()
    packages = ["statemark", *re.findall(r"^([\w-]+)==", pins, re.MULTILINE)]
    installed = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {installed}"


def hardware() -> str:
    details = Path("/proc/cpuinfo")
    models = (
        re.findall(r"model name\s*: (.+)", details.read_text())
        if details.exists()
        else []
    )
    processor = models[0] if models else platform.processor()
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()} {platform.machine()}"
    return f"{processor}, {os.cpu_count()} cores, {gibibytes:.0f} GiB, {system}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Stores are made under TMPDIR. Keep it on a disk, or a sync costs nothing.",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=BENCHMARKS,
        default=list(BENCHMARKS),
        metavar="NAME",
        help="run only these: %(choices)s",
    )
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    options = parser.parse_args()
    try:
        software = versions()
    except PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed. `make bench` installs it.")

    rows: list[Row] = []
    failures = []
    for name in options.only:
        began = perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                rows.extend(BENCHMARKS[name](Path(scratch).resolve(), options.quick))
            except WorkNotDone as error:
                failures.append(f"{name} was not measured: {error}")
        print(f"{name}: {perf_counter() - began:.0f} s", file=sys.stderr)
    print(f"{table(rows)}\n\nVersions: {software}.\n\nHardware: {hardware()}.")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
