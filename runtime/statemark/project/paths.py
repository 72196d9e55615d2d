"""The files behind `path` values: finding them, and hashing what they hold."""

import os
from collections.abc import Collection, Iterator
from hashlib import file_digest, sha256
from pathlib import Path

from ..errors import Refused
from .files import is_inside

# Tools write to these while they only check a folder.
_CACHES = {".git", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
ATTEMPTS_FOLDER = ".statemark-attempts"  # in a run's folder, for `drive`'s transcripts


def hash_path(path: Path, own_files: Collection[Path]) -> str:
    """Hash a file or a folder. `own_files`, where runs are kept, count only if `path` is in one."""
    digest = sha256()
    skipped = {os.path.realpath(each) for each in own_files}
    for each in (path, *_below(path, skipped, set())):
        digest.update(os.fsencode(each.relative_to(path).as_posix()) + b"\0")
        try:
            if each.is_file():
                with each.open("rb") as file:
                    digest.update(file_digest(file, "sha256").digest())
            elif not each.exists():
                digest.update(b"missing")
            elif each != path and each.is_symlink():
                # Where it leads, as a folder's content is taken in only once.
                digest.update(os.fsencode(os.readlink(each)))
        except OSError:
            digest.update(b"unreadable")
    return digest.hexdigest()


def files_below(folder: Path) -> Iterator[Path]:
    """The files and folders that make up a folder's hash."""
    return _below(folder, set(), set())


def _below(folder: Path, skipped: set[str], entered: set[str]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in entered:
        return
    entered.add(real)
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return
    for name in names:
        is_bytecode = folder.name == "__pycache__" and name.endswith(".pyc")
        is_cache = is_bytecode or name in _CACHES or name == ATTEMPTS_FOLDER
        if is_cache or os.path.join(real, name) in skipped:
            continue
        if name != "__pycache__" or not os.path.isdir(folder / name):
            yield folder / name
        if os.path.isdir(folder / name):
            yield from _below(folder / name, skipped, entered)


def find_path(root: Path, path: str, state_dir: str) -> str:
    """The path from the project's root. Refuses one that is missing or leads outside."""
    full = root / path.removeprefix("@/")
    if not path or not os.path.exists(full):
        raise Refused(
            "bad-value",
            f"there is no file or folder {path[:200]!r} in the project.",
        )
    if not is_inside(root, full):
        runs = root / state_dir / "runs"  # in a run's worktree, this is a link
        if not is_inside(runs, full):
            raise Refused(
                "bad-value", f"{path!r} is outside the project, which is in {root}."
            )
        return Path(
            state_dir, "runs", full.resolve().relative_to(runs.resolve())
        ).as_posix()
    is_plain = full.is_relative_to(root) and ".." not in full.parts
    relative = (
        full.relative_to(root)
        if is_plain
        else full.resolve().relative_to(root.resolve())
    )
    # A script must not take it for an option.
    return ("./" if relative.as_posix().startswith("-") else "") + relative.as_posix()


def compare_paths(root: Path, path: str, folder: str) -> None:
    """Refuse a path that means another file from the current `folder` than from the root."""
    from_root, from_here = root / path, root / folder / path
    if path.startswith("@/") or not os.path.exists(from_here):
        return
    there, here = (
        f"@/{Path(os.path.relpath(each, root)).as_posix()}"
        for each in (from_root, from_here)
    )
    if not os.path.exists(from_root):
        message = f"a path starts at the project's root, which has no {path!r}. Did you mean {here}?"
        raise Refused("bad-value", message)
    if not from_root.samefile(from_here):
        message = f"{path!r} is {there} from the project's root, but {here} from the current folder. Give one of those."
        raise Refused("bad-value", message)
