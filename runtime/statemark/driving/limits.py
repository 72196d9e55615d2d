"""Time limits for work that Python can't bound by itself."""

import json
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import Refused

PATTERN_SECONDS = 2


def can_interrupt() -> bool:
    return (
        hasattr(signal, "setitimer")
        and threading.current_thread() is threading.main_thread()
    )


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError after this much processor time, where signals can be had."""
    if not can_interrupt():
        yield
        return

    def expire(*_: object) -> None:
        raise TimeoutError

    # The virtual timer, because applications and test runners use the alarm.
    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def matches(pattern: str, text: str) -> bool:
    try:
        if not can_interrupt():
            return _matches_in_a_child(pattern, text)
        with cpu_limit(PATTERN_SECONDS):
            return re.fullmatch(pattern, text) is not None
    except TimeoutError:
        message = f"matching the pattern {pattern} took over {PATTERN_SECONDS} seconds."
        raise Refused("bad-value", message) from None


def _matches_in_a_child(pattern: str, text: str) -> bool:
    program = "import json, re, sys; sys.exit(not re.fullmatch(*json.load(sys.stdin)))"
    command, data = [sys.executable, "-I", "-S", "-c", program], json.dumps(
        [pattern, text]
    ).encode()
    try:
        return not subprocess.run(
            command, input=data, timeout=PATTERN_SECONDS + 1, check=False
        ).returncode
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
