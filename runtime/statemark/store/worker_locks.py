"""File locks that give a stored run one worker at a time. A lock dies with its holder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..errors import Refused
from ..runner.handlers import may_go_on
from ..scripts import locks

_POLL_SECONDS = 0.05
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def sole_worker(lock: Path, wait: bool = True) -> Iterator[bool]:
    """Wait for the lock. Gives False, with no lock, if it is not to `wait` or the task is cancelled."""
    if lock in _held.get():
        raise Refused("busy", "A handler can't run the run that it is answering.")
    while (descriptor := _take(lock)) is None:
        if not (wait and may_go_on(_POLL_SECONDS)):
            yield False
            return
    token = _held.set(_held.get() | {lock})
    try:
        yield True
    finally:
        _held.reset(token)
        _release(lock, descriptor)


@contextmanager
def lock_if_free(lock: Path) -> Iterator[int | None]:
    """Take the lock and give its descriptor, or give None at once if another has it."""
    descriptor = _take(lock)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            _release(lock, descriptor)


def _release(lock: Path, descriptor: int) -> None:
    with suppress(OSError):
        lock.unlink()
    locks.unlock(descriptor)  # a forked child may share the file
    os.close(descriptor)


def has_other_worker(lock: Path) -> bool:
    return lock not in _held.get() and locks.is_locked(lock)


def _take(lock: Path) -> int | None:
    try:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        message = f"Can't write {lock}, so no handler was asked: {error.strerror}."
        raise Refused("store-failed", message) from None
    with suppress(BlockingIOError, FileNotFoundError):
        locks.lock(descriptor, wait=False)
        # Its last holder may have removed it since it was opened.
        if os.path.samestat(os.fstat(descriptor), os.stat(lock)):
            return descriptor
    os.close(descriptor)
    return None
