"""What waits for a person: the inbox, and the files and the diff that are shown beside a stop.

An answer carries the `fingerprint` of what was shown, so that nobody approves an unseen change.
"""

import codecs
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from statemark import Refused
from statemark.engine.context import Context
from statemark.engine.fork_view import open_places
from statemark.engine.guards import paths_in
from statemark.engine.render import spelt_out
from statemark.errors import count
from statemark.project.files import is_inside, text_from
from statemark.project.paths import files_below, hash_path

from .backend import BackendRun
from .git import GitFailed, git, git_names, repository_of
from .settings import Settings


def inbox(settings: Settings, limit: int | None = None) -> dict[str, Any]:
    """List the stops, oldest first. With a `limit`, only the oldest are read."""
    stops = settings.read_all_checkouts(lambda each: _stops_in(each, limit))
    return {"stops": sorted(stops, key=lambda stop: stop["since"])[:limit]}


@contextmanager
def checkout_at(settings: Settings, root: str) -> Iterator[Settings]:
    """Give the settings of the git worktree that has this root, or else these."""
    for other in settings.other_checkouts():
        if str(other.project.root) == root:
            with closing(other):
                yield other
            return
    yield settings


def stopped_places(run: BackendRun) -> list[Context]:
    """List the cursors that wait for a person. A parked run waits for nobody."""
    root = run.whole
    places = open_places(root) if root.is_forked else [root]
    return [each for each in places if each.cursor.stop and not root.state.parked]


def _stops_in(settings: Settings, limit: int | None) -> list[dict[str, Any]]:
    stops = []
    for run_id in settings.backend.maybe_stopped(limit):
        try:
            run = settings.backend.open(run_id)
            stops += [
                describe_stop(settings, run, each) for each in stopped_places(run)
            ]
        except Refused as refusal:  # one run that can't be read must hide no other
            if refusal.code != "unknown-run":
                settings.warn(f"{run_id} is left out. {refusal}")
    return stops


def describe_stop(
    settings: Settings, run: BackendRun, place: Context
) -> dict[str, Any]:
    stop = place.cursor.stop
    assert stop is not None
    times = (
        event["at"]
        for event in settings.backend.newest_first(run)
        if event["event"] == "stopped" and event.get("branch", "") == place.path
    )
    return {
        "run": run.id,
        "ticket": place.ticket,
        "workflow": place.workflow.name,
        "branch": place.path or None,
        "step": place.cursor.step,
        "title": place.step.title,
        "reason": stop["reason"],
        "since": next(times, 0.0),
        "root": str(run.root),
    }


# The files and the diff that a person is shown

_MAX_BYTES, _MAX_FILES = 200_000, 200
_MAX_IN_ALL = 1_000_000
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-renames")
# The versions of a file that git holds, which a later script may push or commit.
_IN_GIT = ("committed", "staged")
_LABELS = {
    "committed": " (as committed)",
    "staged": " (as staged)",
    "replaced": " (in earlier commits)",
}
_CLOCK_SLACK = 0.02  # seconds by which a file's time may lag behind the clock


class Shown(NamedTuple):
    """A file, a folder's list or a file's diff. `remark` says what `text` leaves out."""

    path: str
    text: str = ""
    remark: str = ""


class Changes(NamedTuple):
    files: list[Shown]
    remark: str = ""
    is_unread: bool = False  # git failed, and `remark` says why


class RunStart(NamedTuple):
    """When a run began, and in which checkout. A branch's worktree has no history before its fork."""

    time: float
    folder: Path


def start_of(settings: Settings, run: BackendRun) -> RunStart:
    return RunStart(settings.backend.summary(run.id).started, Path(run.whole.cwd))


def _paths_of(place: Context) -> list[str]:
    """List the files that a question shows, or those of the value that stopped the run."""
    stop = place.cursor.stop
    assert stop is not None
    return list(stop.get("files") or paths_in(place, stop.get("value") or ""))


def _hashes_of(place: Context) -> dict[str, str]:
    store = Path(place.options.root, place.options.state_dir)
    return {e: hash_path(Path(place.cwd, e), [store]) for e in _paths_of(place)}


def fingerprint(place: Context, start: RunStart) -> str:
    """Hash a stop's files and, for a question, the run's changes.

    Take it before they are read, so that it is never newer than what is shown.
    """
    stop, stamps = place.cursor.stop, []
    if stop and stop["reason"] == "question":  # at other stops a person mends the code
        with suppress(GitFailed):  # the person is told so
            changes = _changes_in(Path(place.cwd).resolve(), start)
            stamps = [_stamp(each) for each in changes if each.kind != "earlier"]
    # A store that was replaced has the same tickets, for other runs.
    seen = place.state.token, _hashes_of(place), stamps
    return sha256(ascii(seen).encode()).hexdigest()


def _stamp(change: "_Change") -> tuple[Path, object]:
    if change.kind == "replaced":
        return change.file, change.versions
    if change.kind in _IN_GIT:
        return change.file, _diff_of(change, change.kind)
    return change.file, os.path.lexists(change.file) and change.file.lstat().st_ctime_ns


def gives_up(place: Context, choice: str) -> bool:
    if place.cursor.stop and place.cursor.stop["reason"] == "question":
        return place.workflow.steps[place.step.choice_names[choice]].ends_badly
    return choice in ("fail", "abort")


def changed_since_asked(place: Context) -> list[str]:
    """List the files for which the engine will refuse an answer, and put the question again."""
    assert place.cursor.stop is not None
    asked, hashes = place.cursor.stop.get("files", {}), _hashes_of(place)
    return [path for path, then in asked.items() if hashes[path] != then]


def approves_unseen(place: Context, start: RunStart, seen: str, choice: str) -> bool:
    """Whether this choice would pass a change made since the fingerprint `seen`."""
    if gives_up(place, choice) or changed_since_asked(place):
        return False
    return fingerprint(place, start) != seen


def shown_files(place: Context) -> list[Shown]:
    run_dir = Path(place.run_dir)
    return [_read_file(Path(place.cwd), path, run_dir) for path in _paths_of(place)]


def _read_file(root: Path, path: str, run_dir: Path | None = None) -> Shown:
    """Read a file of the project, or of the run's folder, which lies outside a worktree."""
    file = root / path
    try:
        if not (is_inside(root, file) or (run_dir and is_inside(run_dir, file))):
            return Shown(
                path, remark="It leads outside the project, so it isn't shown."
            )
        if file.is_dir():
            found = list(islice(files_below(file), _MAX_FILES + 1))
            names = (f"{e.relative_to(file)}{'/' * e.is_dir()}" for e in found)
            listed = "\n".join(islice(names, _MAX_FILES))
            more = f" These are its first {_MAX_FILES}." * (len(found) > _MAX_FILES)
            return Shown(path, _safe(listed), f"A folder of files.{more}")
        if not file.is_file():
            return Shown(path, remark="There is no such file now.")
        with file.open("rb") as opened:
            return _as_text(path, opened.read(_MAX_BYTES), file.stat().st_size)
    except OSError as error:
        return Shown(path, remark=f"It can't be read: {error.strerror}.")


def _as_text(path: str, data: bytes, size: int) -> Shown:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in data and not is_wide:
        return Shown(path, remark=f"A binary file of {size:,} bytes.")
    remark = "" if size else "The file is empty."
    if size > _MAX_BYTES:
        remark = f"Only the first {_MAX_BYTES:,} of {size:,} bytes are shown."
    return Shown(path, _safe(text_from(data[:_MAX_BYTES], "backslashreplace")), remark)


def _safe(text: str) -> str:
    return spelt_out(text.encode(errors="backslashreplace").decode())


_Kind = Literal[
    "tracked", "new", "overlooked", "earlier", "committed", "staged", "replaced"
]


class _Change(NamedTuple):
    """A file that differs from the commit `base` of the repository at `top`."""

    top: Path
    base: str
    file: Path
    kind: _Kind
    versions: tuple[tuple[str, str], ...] = ()  # if replaced: each commit, and its blob


def code_changes(place: Context, start: RunStart) -> Changes:
    """Compare the run's repository with the commit that it was at when the run began.

    That takes in commits and untracked files. Files last touched earlier are only counted.
    """
    try:
        return _read_changes(Path(place.cwd).resolve(), start)
    except GitFailed as reason:
        remark = f"The diff of the run's changes could not be read. {reason}"
        return Changes([], _safe(remark), is_unread=True)


def _read_changes(root: Path, start: RunStart) -> Changes:
    found = sorted(_changes_in(root, start), key=lambda each: each.file)
    own = [each for each in found if each.kind != "earlier"]
    files, room = [], _MAX_IN_ALL
    for change in own[:_MAX_FILES]:
        name = _safe(os.path.relpath(change.file, root))
        name += _LABELS.get(change.kind, "")
        too_long = Shown(name, remark="The changes are too long to show it too.")
        read = _replaced_lines if change.kind == "replaced" else _diff_of
        if shown := read(change, name) if room > 0 else too_long:
            files.append(shown)
            room -= len(shown.text)
    more, earlier = len(own[_MAX_FILES:]), len(found) - len(own)
    remarks = (
        more and count(more, "more changed file"),
        earlier and f"{count(earlier, 'file')} changed before the run began",
    )
    remark = " and ".join(each for each in remarks if each)
    return Changes(files, remark and f"Not shown: {remark}.")


def _changes_in(folder: Path, start: RunStart) -> Iterator[_Change]:
    is_in_repository = bool(repository_of(folder))
    printed = git(folder, "rev-parse", "--show-toplevel", check=is_in_repository)
    if not printed:
        return
    top, base = Path(os.fsdecode(printed[:-1])), _base(start.folder, start.time)
    # A repository that has none of the project, such as a home folder's, is no part of its code.
    scope = "--", str(top if git(folder, "ls-files") else folder)

    def listed(option: str) -> list[str]:
        return git_names(top, "ls-files", "-z", "--exclude-standard", option, *scope)

    def differing(*versions: str, check: bool = True) -> set[str]:
        how = *_DIFF, "--name-only", "-z", "--ignore-submodules=none"
        return set(git_names(top, *how, *versions, *scope, check=check))

    kinds: dict[str, _Kind] = {
        entry[2:]: "overlooked"  # by --assume-unchanged or --skip-worktree
        for entry in listed("-v")
        if entry[0] in "hsS" and os.path.lexists(top / entry[2:])
    }
    kinds |= dict.fromkeys(differing(base), "tracked")
    kinds |= dict.fromkeys(listed("--others"), "new")
    # There may be no reflog, or no commit.
    committed = differing(f"HEAD@{{{int(start.time)}}}", "HEAD", check=False)
    in_head = differing(base, "HEAD", check=False) & differing("HEAD", check=False)
    in_index = differing("--cached", base) & differing("--cached") & differing()
    found = [*kinds.items()]
    found += ((name, "committed") for name in in_head)
    found += ((name, "staged") for name in in_index)
    for name, kind in sorted(found, key=lambda each: each[0]):
        file = top / name
        if kind == "tracked" and not file.is_symlink() and (file / ".git").exists():
            yield from _changes_in(file, RunStart(start.time, file))  # a submodule
        if name in committed or _is_touched(top, file, start.time):
            yield _Change(top, base, file, kind)
        elif kind in ("tracked", "new"):
            yield _Change(top, base, file, "earlier")
    for name, versions in _replaced_versions(top, base, scope).items():
        yield _Change(top, base, top / name, "replaced", tuple(versions))


def _replaced_versions(
    top: Path, base: str, scope: tuple[str, str]
) -> dict[str, list[tuple[str, str]]]:
    """Find each file's versions that `HEAD` no longer has, but a push would publish."""
    how = "--raw", "-z", "-c", "--root", "--no-abbrev", "--no-renames", "--full-history"
    plain = "--format=%H", "--no-show-signature", "--no-color"
    unpushed = "--ignore-missing", "HEAD", "--not", base, "--remotes"
    printed = os.fsdecode(git(top, "log", *how, *plain, *unpushed, *scope))
    words, commit, found = iter(printed.split("\0")), "", defaultdict(list)
    listed = git_names(top, "ls-tree", "-r", "-z", "HEAD") if printed else ()
    present = {each.split()[2] for each in listed}
    for word in filter(None, map(str.strip, words)):
        if not word.startswith(":"):
            commit = word
            continue
        blob, name = word.split()[-2], next(words)
        if blob.strip("0") and blob not in present:  # zeros stand for a deleted file
            found[name].append((commit, blob))
    return found


def _replaced_lines(change: _Change, name: str) -> Shown | None:
    """Show the lines that one commit added and a later one removed, if there are any."""

    def lines_of(blob: str) -> list[bytes]:
        # The file may be missing there, or be a submodule.
        return git(change.top, "cat-file", "blob", blob, check=False).splitlines()

    path = change.file.relative_to(change.top).as_posix()
    seen = {*lines_of(f"{change.base}:{path}"), *lines_of(f"HEAD:{path}")}
    parts = []
    for commit, blob in reversed(change.versions):
        if added := [each for each in lines_of(blob) if each not in seen]:
            is_binary = any(b"\0" in each for each in added)
            parts.append(f"@@ commit {commit[:10]}".encode())
            parts += [b"Binary file"] if is_binary else (b"+" + e for e in added)
            seen.update(added)
    if not parts:
        return None
    data = b"\n".join([*parts, b""])
    _, text, remark = _as_text(name, data, len(data))
    why = "This was removed again, but a push would still publish it."
    return Shown(name, text, f"{why} {remark}".strip())


def _base(folder: Path, started: float) -> str:
    """Return the commit at which the run began, or the empty tree if there was none."""
    has_commits = git(folder, "rev-parse", "-q", "--verify", "HEAD", check=False)
    # The reflog counts in whole seconds, and a commit in the run's first must be shown.
    for name in (f"HEAD@{{{int(started) - 1}}}", "HEAD") if has_commits else ():
        described = ("rev-list", "-1", "--timestamp", "--parents", name, "--")
        if words := git(folder, *described, check=name == "HEAD").decode().split():
            made, commit, *parents = words
            if parents or int(made) <= started:
                return commit
            break
    return git(folder, "hash-object", "-t", "tree", "--stdin").decode().strip()


def _diff_of(change: _Change, name: str) -> Shown:
    top, base, file, kind, _ = change
    if kind == "overlooked":
        return Shown(name, remark="It may have changed. git is told to overlook it.")
    if kind == "new" and file.is_symlink():  # what it leads to may be an ignored secret
        return Shown(name, f"+{_safe(os.readlink(file))}\n", "A new link.")
    _, text, remark = _read_file(top, str(file))
    if kind == "new":
        added = "".join(f"+{line}\n" for line in text.splitlines())
        return Shown(name, added, f"A new file. {remark}".strip())
    # .gitattributes may call any text binary.
    as_text = ["--text"] if text else []
    version = {"committed": ["HEAD"], "staged": ["--cached"]}.get(kind, [])
    patch = git(top, *_DIFF, *as_text, "--no-color", base, *version, "--", str(file))
    header, start, hunks = patch.partition(b"\n@@")
    facts = (b"old mode", b"new mode", b"new file", b"deleted file", b"Binary")
    lines = [each for each in header.split(b"\n") if each.startswith(facts)]
    patch = (b"\n".join(lines) + start + hunks).lstrip().replace(b"\0", b"\\x00")
    return _as_text(name, patch, len(patch))


def _is_touched(top: Path, file: Path, since: float) -> bool:
    """Whether a file was written, deleted or moved since then, by the inode's time, which no copy keeps.

    A deleted file goes by its folder. Moving a folder leaves its files' times alone, but sets its own and its parent's.
    """
    upwards = (file, *file.parents[: len(file.relative_to(top).parts)])
    fresh = [_is_newer(each, since) for each in upwards if os.path.lexists(each)]
    return fresh[0] or any(map(all, pairwise(fresh)))


def _is_newer(file: Path, since: float) -> bool:
    try:
        changed = file.lstat().st_ctime
    except OSError:
        return True
    # Some file systems keep only whole seconds, or every other one.
    return changed >= since - (2 if changed.is_integer() else _CLOCK_SLACK)
