"""Takes samples of time and memory, and sets their medians against targets."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

# A child's ru_maxrss starts from its parent's, so a bare interpreter does the spawning.
_LAUNCHER = """
import os, sys, time
report, *command = sys.argv[1:]
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
seconds = time.perf_counter() - began
with open(report, "w") as file:
    print(seconds, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class WorkNotDone(Exception):
    """A contender failed or did other work than it was given, so its time means nothing."""


class Sample(NamedTuple):
    seconds: float
    megabytes: float = 0


class Contender(NamedTuple):
    take_sample: Callable[[], Sample]
    rounds: int


class Row(NamedTuple):
    work: str
    ours: str
    other: str
    ratio: str
    target: str
    met: bool | None


def require(done: bool, problem: str) -> None:
    if not done:
        raise WorkNotDone(problem)


def launch(
    folder: Path, program: str, *arguments: str, expect: str = "", given: str = ""
) -> tuple[Sample, str]:
    """Run a program of this environment, which reads `given`, and must exit 0 and print `expect`."""
    environment = dict(os.environ)
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):
        environment.pop(name, None)
    executable = Path(sys.executable).with_name(program)
    report = folder / ".sample"
    result = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _LAUNCHER, report, executable, *arguments],
        cwd=folder,
        env=environment,
        input=given,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    command = " ".join((program, *arguments))
    output = result.stdout[-1000:] + result.stderr[-1000:]
    require(
        result.returncode == 0, f"`{command}` exited {result.returncode}:\n{output}"
    )
    require(expect in result.stdout, f"`{command}` did not print {expect!r}:\n{output}")
    seconds, peak = report.read_text().split()
    return Sample(float(seconds), int(peak) * _MAXRSS_UNIT / 1e6), result.stdout


def medians(contenders: Mapping[str, Contender]) -> dict[str, Sample]:
    """The contenders take turns, so that a busy moment slows them all."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for turn in range(max(contender.rounds for contender in contenders.values())):
        for name, contender in contenders.items():
            if turn < contender.rounds:
                samples[name].append(contender.take_sample())
    return {
        name: Sample(
            median(s.seconds for s in taken), median(s.megabytes for s in taken)
        )
        for name, taken in samples.items()
    }


def warmed(take_sample: Callable[[], Sample], rounds: int) -> Contender:
    take_sample()
    return Contender(take_sample, rounds)


def faster(
    work: str, ours: Sample, name: str, other: Sample, times: float | None
) -> Row:
    """With no `times`, any lead meets the target."""
    ratio = other.seconds / ours.seconds
    said = f"{ratio:.1f}× faster" if ratio >= 1 else f"{1 / ratio:.1f}× slower"
    target = f"{times:g}× faster" if times else "faster"
    return Row(
        work, _time(ours), f"{name} {_time(other)}", said, target, ratio >= (times or 1)
    )


def within(work: str, ours: Sample, name: str, other: Sample, times: float) -> Row:
    ratio = ours.seconds / other.seconds
    theirs = f"{name} {_time(other)}"
    return Row(
        work,
        _time(ours),
        theirs,
        f"{ratio:.2f}×",
        f"at most {times:g}×",
        ratio <= times,
    )


def room(work: str, ours: Sample, name: str, other: Sample, times: float) -> Row:
    """For samples whose `megabytes` are the size of a store."""
    return Row(
        f"{work}: the store",
        f"{ours.megabytes:.1f} MB",
        f"{name} {other.megabytes:.2f} MB",
        f"{ours.megabytes / other.megabytes:.2f}×",
        f"at most {times:g}×",
        ours.megabytes <= times * other.megabytes,
    )


def memory(
    work: str, ours: Sample, name: str, other: Sample, target: str, limit: float
) -> Row:
    return Row(
        f"{work}: peak memory",
        f"{ours.megabytes:,.0f} MB",
        f"{name} {other.megabytes:,.0f} MB",
        f"{ours.megabytes / other.megabytes:.2f}×",
        target,
        ours.megabytes < limit,
    )


def _time(sample: Sample) -> str:
    if sample.seconds >= 1:
        return f"{sample.seconds:.2f} s"
    if sample.seconds >= 0.01:
        return f"{sample.seconds * 1e3:.0f} ms"
    return f"{sample.seconds * 1e6:,.1f} µs"
