"""What a person sees beside a question: the files that it names, and the run's changes to the code."""

import codecs
import os
import subprocess
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from statemark.engine.context import Context
from statemark.engine.guards import paths_in
from statemark.engine.render import spelt_out
from statemark.project.files import is_inside, text_from
from statemark.project.paths import files_below

MOST_BYTES, MOST_FILES = 200_000, 200
_MOST_IN_ALL = 1_000_000
_CLOCK_SLACK = 0.02  # seconds by which a file's time may lag behind the clock


class Shown(NamedTuple):
    """A file, a folder's list or a file's diff. `remark` says what `text` leaves out."""

    path: str
    text: str = ""
    remark: str = ""


class Changes(NamedTuple):
    files: list[Shown]
    remark: str = ""


def paths_of(place: Context) -> list[str]:
    """The files that a question shows, or those of the value that stopped the run."""
    stop = place.cursor.stop
    assert stop is not None
    return list(stop.get("files") or paths_in(place, stop.get("value") or ""))


def shown_files(place: Context) -> list[Shown]:
    run_dir = Path(place.run_dir)
    return [read_file(Path(place.cwd), path, run_dir) for path in paths_of(place)]


def read_file(root: Path, path: str, run_dir: Path | None = None) -> Shown:
    """Read a file of the project, or of the run's folder, which lies outside a worktree."""
    file = root / path
    try:
        if not (is_inside(root, file) or (run_dir and is_inside(run_dir, file))):
            return Shown(
                path, remark="It leads outside the project, so it isn't shown."
            )
        if file.is_dir():
            found = list(islice(files_below(file), MOST_FILES + 1))
            names = (f"{e.relative_to(file)}{'/' * e.is_dir()}" for e in found)
            listed = "\n".join(islice(names, MOST_FILES))
            more = f" These are its first {MOST_FILES}." * (len(found) > MOST_FILES)
            return Shown(path, _safe(listed), f"A folder of files.{more}")
        if not file.is_file():
            return Shown(path, remark="There is no such file now.")
        with file.open("rb") as opened:
            return _as_text(path, opened.read(MOST_BYTES), file.stat().st_size)
    except OSError as error:
        return Shown(path, remark=f"It can't be read: {error.strerror}.")


def _as_text(path: str, data: bytes, size: int) -> Shown:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in data and not is_wide:
        return Shown(path, remark=f"A binary file of {size:,} bytes.")
    remark = "" if size else "The file is empty."
    if size > MOST_BYTES:
        remark = f"Only the first {MOST_BYTES:,} of {size:,} bytes are shown."
    return Shown(path, _safe(text_from(data[:MOST_BYTES], "backslashreplace")), remark)


def _safe(text: str) -> str:
    return spelt_out(text.encode(errors="backslashreplace").decode())


def code_changes(place: Context, started: float) -> Changes:
    """Compare the run's checkout with the commit that it was at when the run began.

    That takes in commits and untracked files, but no file that was last touched earlier.
    """
    root = Path(place.cwd)
    # The reflog counts in whole seconds, and a commit in the run's first must be shown.
    bases = (f"HEAD@{{{int(started) - 1}}}", "HEAD")
    found = (_git(root, "rev-parse", "--quiet", "--verify", each) for each in bases)
    base = next(filter(None, found), b"").decode().strip()
    diff = ("diff", "--no-ext-diff", "--no-textconv", "--no-renames", "--relative")
    tracked = _names(_git(root, *diff, "--name-only", "-z", base, "--")) if base else []
    which = ("--others",) if base else ("--others", "--cached")
    new = _names(_git(root, "ls-files", "-z", "--exclude-standard", *which))
    names = sorted(e for e in {*tracked, *new} if _is_touched(root / e, started))

    room = _MOST_IN_ALL

    def changed(name: str) -> Shown:
        if room <= 0:
            return Shown(_safe(name), remark="The changes are too long to show it too.")
        if name in tracked:
            patch = _git(root, *diff, "--no-color", base, "--", name)
            _, start, hunks = patch.partition(b"\n@@")
            patch = (start + hunks).lstrip() or patch.partition(b"\n")[2]
            return _as_text(_safe(name), patch, len(patch))
        _, text, remark = read_file(root, name)
        added = "".join(f"+{line}\n" for line in text.splitlines())
        return Shown(_safe(name), added, f"A new file. {remark}".strip())

    left_out = len(names) - MOST_FILES
    remark = f"{left_out:,} more changed files are not shown." if left_out > 0 else ""
    files = []
    for name in names[:MOST_FILES]:
        files.append(changed(name))
        room -= len(files[-1].text)
    return Changes(files, remark)


def _is_touched(file: Path, since: float) -> bool:
    """Go by the inode's time, which no copy keeps. For a deleted file, its folder's tells."""
    nearest = next(each for each in (file, *file.parents) if os.path.lexists(each))
    try:
        changed = nearest.lstat().st_ctime
    except OSError:
        return True
    # Some file systems keep only whole seconds, or every other one.
    return changed >= since - (2 if changed.is_integer() else _CLOCK_SLACK)


def _names(listed: bytes) -> list[str]:
    return os.fsdecode(listed).split("\0")[:-1]


def _git(root: Path, *arguments: str) -> bytes:
    """Return git's output, which is empty outside a repository and without git."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        return subprocess.run(
            command,
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        ).stdout
    except FileNotFoundError:
        return b""
