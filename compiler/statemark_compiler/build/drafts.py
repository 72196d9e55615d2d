"""Writing the output folder's files: aside first, and then all into place."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from statemark.errors import Refused
from statemark.project.atomic_write import DRAFTS, write_atomically
from statemark.project.files import is_inside
from statemark.project.root import Project


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """No other compile has drafts in the folder meanwhile, where folders can be locked."""
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl  # Windows has none

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A request to end waits until the folder is whole, where signals can be held back."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def remove_abandoned(folder: Path) -> None:
    """Remove the drafts of a compile that was killed outright."""
    with _alone_in(folder), suppress(OSError):
        for draft in list(folder.rglob(DRAFTS)):
            draft.unlink()


def write(project: Project, folder: Path, changes: dict[str, str | None]) -> None:
    with suppress(OSError):  # writing says why
        folder.mkdir(parents=True)
    with _alone_in(folder), _undisturbed():
        _write(project, folder, changes)


def _write(project: Project, folder: Path, changes: dict[str, str | None]) -> None:
    """A full disk changes nothing. None removes a file."""
    files: dict[Path, bytes] = {}
    try:
        for path, text in changes.items():
            target = folder / path
            if not is_inside(project.root, target.parent) or target.is_dir():
                raise OSError(
                    f"{project.output_dir}/{path} is a folder, or leads outside the project"
                )
            if text is not None:
                files[target] = text.encode(errors="replace")
        write_atomically(files)
        for target in files:
            _forget_bytecode(target)
        for path in [path for path, text in changes.items() if text is None]:
            (folder / path).unlink()
            _forget_bytecode(folder / path)
            with suppress(OSError):
                os.removedirs((folder / path).parent)
    except OSError as error:
        raise Refused(
            "write-failed", f"Can't write to `{project.output_dir}`: {error}."
        ) from None


def _forget_bytecode(module: Path) -> None:
    """Python trusts bytecode if the size and the second agree, and a quick edit can keep both."""
    cache = module.parent / "__pycache__"
    if module.suffix == ".py" and not cache.is_symlink():
        with suppress(OSError):
            for file in cache.glob(f"{module.stem}.*.pyc"):
                file.unlink()
            cache.rmdir()
