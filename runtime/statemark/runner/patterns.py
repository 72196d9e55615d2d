"""Matching a `pattern` within a time limit.

`re` can take for ever, and no thread can be interrupted while it does. So every match is
made by one child process, which is started at the first and ends with its parent.
"""

import atexit
import json
import os
import subprocess
import sys
from contextlib import suppress
from threading import Lock

from ..errors import Refused

PATTERN_SECONDS = 2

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


def matches(pattern: str, text: str) -> bool:
    return _matchers.setdefault(os.getpid(), _Matcher()).matches(pattern, text)


@atexit.register
def _close() -> None:
    if matcher := _matchers.get(os.getpid()):
        matcher.close()
