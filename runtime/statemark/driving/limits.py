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
        # The timer would count the work of other threads too.
        if not can_interrupt() or threading.active_count() > 1:
            from .backtracking import is_quick

            if is_quick(pattern, text):
                return re.fullmatch(pattern, text) is not None
            return _matches_in_a_child(pattern, text)
        with cpu_limit(PATTERN_SECONDS):
            return re.fullmatch(pattern, text) is not None
    except TimeoutError:
        message = f"matching the pattern {pattern} took over {PATTERN_SECONDS} seconds."
        raise Refused("bad-value", message) from None


# It times itself by the processor, so that a busy machine makes no match too slow.
_CHILD = """
import json, re, signal, sys
pattern, text, seconds = json.load(sys.stdin)
if hasattr(signal, "setitimer"):
    signal.signal(signal.SIGVTALRM, lambda *_: sys.exit(print("slow")))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
print("yes" if re.fullmatch(pattern, text) else "no")
"""


def _matches_in_a_child(pattern: str, text: str) -> bool:
    try:
        child = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _CHILD],
            input=json.dumps([pattern, text, PATTERN_SECONDS]).encode(),
            capture_output=True,
            # Windows has only the clock, which needs room for a busy machine.
            timeout=None if hasattr(signal, "setitimer") else 10 * PATTERN_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if b"slow" in (said := child.stdout.split()):
        raise TimeoutError
    if not said:
        problem = f"the Python that matches {pattern} ended with {child.returncode}."
        raise Refused("system", problem)
    return said == [b"yes"]
