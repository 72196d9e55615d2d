"""Replace the output folder's files atomically, by way of temporary drafts."""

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
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder against other compiles, where the system has such locks."""
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl  # Windows has none

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _signals_held() -> Iterator[None]:
    """Hold back SIGTERM and SIGHUP, where the system can, so that no write is left half done."""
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
    with _locked(folder), suppress(OSError):
        for draft in list(folder.rglob(DRAFTS)):
            draft.unlink()


def write(project: Project, folder: Path, changes: dict[str, str | None]) -> None:
    with suppress(OSError):  # writing says why
        folder.mkdir(parents=True)
    with _locked(folder), _signals_held():
        _write(project, folder, changes)


def _write(project: Project, folder: Path, changes: dict[str, str | None]) -> None:
    """Write all the changes or, on a full disk, none. A text of None removes the file."""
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
            _remove_bytecode(target)
        for path in [path for path, text in changes.items() if text is None]:
            (folder / path).unlink()
            _remove_bytecode(folder / path)
            with suppress(OSError):
                os.removedirs((folder / path).parent)
    except OSError as error:
        raise Refused(
            "write-failed", f"Can't write to `{project.output_dir}`: {error}."
        ) from None


def _remove_bytecode(module: Path) -> None:
    """Remove a module's `.pyc`, which Python would trust after a quick edit of the same size."""
    cache = module.parent / "__pycache__"
    if module.suffix == ".py" and not cache.is_symlink():
        with suppress(OSError):
            for file in cache.glob(f"{module.stem}.*.pyc"):
                file.unlink()
            cache.rmdir()
