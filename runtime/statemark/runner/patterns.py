"""Matching a `pattern` within a time limit.

`re` can take for ever, and no thread can be interrupted while it does. So a match that
might be slow is made by one child process, which ends with its parent.
"""

import atexit
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from threading import Lock

from ..errors import Refused

PATTERN_SECONDS = 2
_QUICK_STEPS = 10_000_000
# In a verbose pattern, a space or a comment may stand between a group and its `+`.
_REPEATED_GROUP = re.compile(r"\)[*+{\s#]")

# It times itself by the processor, so that a busy machine makes no match too slow.
# Windows has only the clock, which needs room for that.
_CHILD = """
import faulthandler, json, re, signal, sys
if has_timer := hasattr(signal, "setitimer"):
    signal.signal(signal.SIGVTALRM, lambda *_: sys.exit(1))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])
for line in sys.stdin:
    pattern, text, seconds = json.loads(line)
    print("begun", flush=True)
    if has_timer:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    else:
        faulthandler.dump_traceback_later(10 * seconds, exit=True)
    found = re.fullmatch(pattern, text)
    if has_timer:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    else:
        faulthandler.cancel_dump_traceback_later()
    print("yes" if found else "no", flush=True)
"""


class _Matcher:
    def __init__(self) -> None:
        self.lock = Lock()
        self.child: subprocess.Popen[bytes] | None = None

    def matches(self, pattern: str, text: str) -> bool:
        question = json.dumps([pattern, text, PATTERN_SECONDS]).encode() + b"\n"
        with self.lock:
            said = []
            try:
                said = self._ask(question)
            finally:
                # An answer that was left unread would be taken for that of the next match.
                if not (said and said[-1]):
                    self.close()
        if not said[0]:
            raise Refused("system", f"the Python that matches {pattern} has ended.")
        if not said[1]:
            message = (
                f"matching the pattern {pattern} took over {PATTERN_SECONDS} seconds."
            )
            raise Refused("bad-value", message)
        return said[1] == b"yes"

    def _ask(self, question: bytes) -> list[bytes]:
        if self.child is None or self.child.poll() is not None:
            self.child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _CHILD],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self.child.stdin and self.child.stdout
        with suppress(BrokenPipeError):
            self.child.stdin.write(question)
            self.child.stdin.flush()
        return [self.child.stdout.readline().strip() for _ in range(2)]

    def close(self) -> None:
        child, self.child = self.child, None
        if child is not None:
            with suppress(OSError), child:
                child.kill()


# By process, since one that was forked must not share its parent's pipes.
_matchers: dict[int, _Matcher] = {}


def _is_quick(pattern: str, text: str) -> bool:
    """Whether backtracking has few ways to try. A literal `+` or `|` only overcounts."""
    if _REPEATED_GROUP.search(pattern):
        return False
    repeats, forks = (sum(map(pattern.count, signs)) for signs in ("*+{", "?|"))
    steps: int = len(pattern) * (len(text) + 1) ** (repeats + 1) * 2**forks
    return steps <= _QUICK_STEPS


def matches(pattern: str, text: str) -> bool:
    if _is_quick(pattern, text):
        return re.fullmatch(pattern, text) is not None
    return _matchers.setdefault(os.getpid(), _Matcher()).matches(pattern, text)


@atexit.register
def _close() -> None:
    if matcher := _matchers.get(os.getpid()):
        matcher.close()
