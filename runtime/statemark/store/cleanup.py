"""Deleting ended runs, so that nothing of them is left in the store's files.

One transaction removes the rows and the values that no other run uses, and notes each run in
`cleaned`. The folders and the freed pages are wiped after it, so a kill leaves that work for
the next cleanup. A run is kept if an open run names its folder, or that holds unsaved git work.
"""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from ..engine.context import Options
from ..engine.heap import DIGEST_SIZE, Key, length
from ..errors import Refused
from ..project.root import project_at
from ..scripts import jobs
from ..scripts.git_worktrees import OWN_EMAIL, WORK, Git, GitError, remove_tree
from .database import Database, run_number
from .worker_locks import sole_worker

_KEY = re.compile(rf"[tj][0-9]+:[0-9a-f]{{{2 * DIGEST_SIZE}}}")
_FOLDER = re.compile(r"runs/(r[0-9]+)-[0-9a-f]{8}")
_LONGEST_PATH = 4_096
_COMMITS = "SELECT state || events FROM commits WHERE run = ? AND revision > ?"
Folders = dict[str, Path]  # by run


class InUse:
    """The heap's keys that runs refer to, however indirectly.

    Most are found before the store is locked. Asked again, it reads only newer commits.
    """

    def __init__(self, database: Database, all_but: Collection[str]) -> None:
        self.database = database
        self.keys: set[Key] = set()
        self._read_up_to: dict[int, int] = {}
        self.mark_all_but(all_but)

    def mark_all_but(self, runs: Collection[str]) -> None:
        query, left_out = self.database.query, set(map(run_number, runs))
        sql = "SELECT id, (SELECT max(revision) FROM commits WHERE run = id) FROM runs"
        for number, last in query(sql):
            read = self._read_up_to.get(number, 0)
            if number not in left_out and last != read:
                for (text,) in query(_COMMITS, number, read):
                    list(_reachable(self.database, text, self.keys))
                self._read_up_to[number] = last


def delete(
    database: Database, names: Collection[str], dry_run: bool, force: bool
) -> list[str]:
    with _cleanup(database, dry_run):
        ended = _ended_in_memory(database, math.inf)
        in_memory = {name: ended[name] for name in names if name in ended}
        runs = _require_deletable(database, [e for e in names if e not in ended])
        stored = _folders(database, runs)
        for run, folder in () if force else (stored | in_memory).items():
            if work := _unsaved_work(folder):
                message = f"{run} holds {work}, so nothing was deleted."
                raise Refused("busy", f"{message} Save that work, or give `--force`.")
        if dry_run:
            return [*stored, *in_memory]
        again = partial(_require_deletable, database, runs)
        return _remove(database, stored, in_memory, again, force)


def prune(database: Database, moment: float, dry_run: bool, force: bool) -> list[str]:
    def safe(folders: Folders) -> Folders:
        return {run: e for run, e in folders.items() if force or not _unsaved_work(e)}

    with _cleanup(database, dry_run):
        again = partial(_ended_before, database, moment)
        stored = safe(_folders(database, again()))
        in_memory = safe(_ended_in_memory(database, moment))
        if dry_run:
            return [*stored, *in_memory]
        return _remove(database, stored, in_memory, again, force)


def _remove(
    database: Database,
    stored: Folders,
    in_memory: Folders,
    still_ended: Callable[[], list[str]],
    force: bool,
) -> list[str]:
    """Gives the runs that went. With `force`, so do the refs that hold their unmerged work."""
    if stored:
        in_use = InUse(database, all_but=stored)
        with database.transaction():
            still = set(still_ended())  # `rewind` may have opened one again
            stored = {run: each for run, each in stored.items() if run in still}
            _delete_rows(database, stored, in_use)
    for folder in (stored | in_memory).values() if force else ():
        _remove_refs(folder)
    for error in filter(None, map(_remove_folder, in_memory.values())):
        raise _unfinished(error)
    return [*stored, *in_memory]


def _ended_in_memory(database: Database, moment: float) -> Folders:
    """The folders of the runs in memory that had worktrees, and ended before the moment."""
    home = database.path.parent
    marks = sorted(home.glob("worktrees/*.journal/ended"))
    names = (each.parent.stem for each in marks if each.stat().st_mtime <= moment)
    return {name: home / "runs" / name for name in names}


def _remove_refs(run_dir: Path) -> None:
    if _journal(run_dir).exists():
        git, pattern = Git(run_dir.parents[1]), f"refs/statemark/{run_dir.name}-*"
        with suppress(GitError, FileNotFoundError):  # the repository may be gone
            for ref in git("for-each-ref", "--format=%(refname)", pattern).split():
                git("update-ref", "-d", ref)


def _require_deletable(database: Database, runs: Collection[str]) -> list[str]:
    """Refuse unless all of these runs may be deleted. Gives their ids, each once."""
    users = _folders_in_use(database)
    for run in runs:
        database.row(run)
        if database.query(
            "SELECT 1 FROM runs WHERE id = ? AND is_open", run_number(run)
        ):
            message = f"{run} is still open, so nothing was deleted. `statemark abort {run}` ends it."
            raise Refused("busy", message)
        if user := users.get(f"r{run_number(run)}"):
            message = f"The open run {user} names a file in the folder of {run}, so nothing was deleted."
            raise Refused("busy", message)
    return list(dict.fromkeys(f"r{run_number(run)}" for run in runs))


def _ended_before(database: Database, moment: float) -> list[str]:
    last = "SELECT at FROM commits WHERE run = id ORDER BY revision DESC LIMIT 1"
    sql = f"SELECT id FROM runs WHERE NOT is_open AND ({last}) <= ? ORDER BY id"
    ended = [f"r{number}" for (number,) in database.query(sql, moment)]
    users = _folders_in_use(database) if ended else {}
    return [run for run in ended if run not in users]


@contextmanager
def _cleanup(database: Database, dry_run: bool) -> Iterator[None]:
    """Lock out other cleanups, as each of two would keep what the other's runs use. Wipe at the end."""
    if dry_run or not database.path.exists():
        yield
        return
    with sole_worker(database.worker_lock("cleaning")):
        try:
            yield
        finally:
            _wipe(database)


def _delete_rows(database: Database, runs: Folders, in_use: InUse) -> None:
    query = database.query
    for run, folder in runs.items():
        number = run_number(run)
        query("INSERT INTO cleaned VALUES (?, ?)", number, str(folder))
        query("DELETE FROM runs WHERE id = ?", number)
        for table in ("commits", "remarks", "outbox"):
            query(f"DELETE FROM {table} WHERE run = ?", number)
    in_use.mark_all_but(())
    for (key,) in query("SELECT DISTINCT key FROM blobs"):
        if key not in in_use.keys:
            query("DELETE FROM blobs WHERE key = ?", key)
    query("DELETE FROM bytecode WHERE key NOT IN (SELECT key FROM blobs)")


def _folders(database: Database, runs: list[str]) -> Folders:
    @cache
    def state_dir(root: str) -> str:
        return project_at(Path(root)).state_dir

    folders = {}
    for run in runs:
        root, token = database.row(run).root, database.head(run)[1].token
        options = Options(run, root, state_dir=state_dir(root))
        folders[run] = Path(options.run_dir(token))
    return folders


def _wipe(database: Database) -> None:
    pending = database.query("SELECT run, folder FROM cleaned WHERE folder NOT NULL")
    if not pending:
        return
    # A deleted row's text stays in free pages and in the write-ahead log until these.
    try:
        database.query("VACUUM")
        ((is_blocked, _, _),) = database.query("PRAGMA wal_checkpoint(TRUNCATE)")
    except Refused as refusal:
        if refusal.code != "store-failed":
            raise
        raise _unfinished(
            f"{database.path} can't be rewritten. Check the disk's free space"
        ) from None
    if is_blocked:
        raise _unfinished(f"another program keeps reading {database.path}")
    with suppress(FileNotFoundError):
        jobs.sweep(database.jobs_folder, database.awaited_jobs, young_too=True)
    errors = {
        number: error
        for number, folder in pending
        if (error := _remove_folder(Path(folder)))
    }
    with database.transaction():
        sql = "UPDATE cleaned SET folder = NULL WHERE run NOT IN (SELECT value FROM json_each(?))"
        database.query(sql, json.dumps(list(errors)))
        # The highest number stays, so that no id is used again.
        database.query(
            "DELETE FROM cleaned WHERE folder IS NULL AND run < (SELECT max(run) FROM cleaned)"
        )
    for error in errors.values():
        raise _unfinished(error)


def _remove_folder(folder: Path) -> str | None:
    """Remove a run's folder and its worktrees. Gives the problem, if one is still there."""
    try:
        _remove_worktrees(folder)
    except OSError as error:
        return f"{error.filename} can't be removed ({error.strerror})"
    try:
        if folder.is_symlink():  # what it leads to is not the store's
            folder.unlink()
        else:
            remove_tree(folder)
    except OSError as error:
        if folder.exists():
            return f"{folder} can't be removed ({error.strerror})"
    return None


def _journal(run_dir: Path) -> Path:
    """Where the run's git jobs keep their records. Its worktrees lie beside that."""
    return run_dir.parent.resolve().parent / "worktrees" / f"{run_dir.name}.journal"


def _worktrees(run_dir: Path) -> list[Path]:
    home = _journal(run_dir).parent
    found = home / run_dir.name, *home.glob(f"{run_dir.name}-*")
    return [each for each in found if each.is_dir()]


def _remove_worktrees(run_dir: Path) -> None:
    """Remove a run's worktrees, and its git branch if `HEAD` has all of its commits."""
    if not (journal := _journal(run_dir)).exists():
        return
    git = Git(run_dir.parents[1])
    for each in _worktrees(run_dir):
        remove_tree(each)
    with suppress(
        GitError, FileNotFoundError
    ):  # it may have no branch, or no repository
        common = Path(git("rev-parse", "--path-format=absolute", "--git-common-dir"))
        for each in (common / "worktrees").glob(f"{run_dir.name}*"):
            remove_tree(each)
        branch = json.loads((journal / "branch").read_bytes())
        git("merge-base", "--is-ancestor", f"refs/heads/{branch}", "HEAD")
        git("branch", "-d", branch)
    remove_tree(journal)


def _unfinished(cause: object) -> Refused:
    message = f"The runs are deleted, but not all of their data is wiped: {cause}."
    return Refused("store-failed", f"{message} The next `clean` goes on with that.")


def _folders_in_use(database: Database) -> dict[str, str]:
    """For each run whose folder an open run's present values name, that open run."""
    sql = "SELECT state FROM commits WHERE run = ? ORDER BY revision DESC LIMIT 1"
    users: dict[str, str] = {}
    seen: set[Key] = set()
    for row in database.runs(only_open=True):
        for (state,) in database.query(sql, run_number(row.id)):
            for text in _reachable(database, state, seen, with_paths=True):
                users |= dict.fromkeys(_FOLDER.findall(text), row.id)
    return users


def _reachable(
    database: Database, start: str, seen: set[Key], with_paths: bool = False
) -> Iterator[str]:
    """That text, and the heap entries that it leads to. Their keys join `seen`."""
    sql = "SELECT text FROM blobs WHERE key = ? ORDER BY part"
    yield start
    pending = _KEY.findall(start)
    while pending:
        key = pending.pop()
        has_keys = key[0] == "j"  # plain text holds none
        may_be_path = with_paths and length(key) <= _LONGEST_PATH
        if key not in seen and (has_keys or may_be_path):
            text = "".join(part for (part,) in database.query(sql, key))
            if not text:
                continue  # a value that only looks like a key, which one may yet become
            pending += _KEY.findall(text) if has_keys else ()
            yield text
        seen.add(key)


def _unsaved_work(run_dir: Path) -> str | None:
    found = map(_unsaved_below, (*_worktrees(run_dir), run_dir))
    return next(filter(None, found), None)


def _unsaved_below(folder: Path) -> str | None:
    """Describe the first git checkout below the folder whose work would be lost. Links are not followed."""
    for place, folders, files in () if os.path.islink(folder) else os.walk(folder):
        marker = Path(place, ".git")
        is_bare = "HEAD" in files and {"objects", "refs"} <= {*folders}
        if is_bare:
            folders.clear()
        elif ".git" in folders:
            folders.remove(".git")
        # Some caches hold an empty `.git`, to keep git from looking further up.
        elif ".git" not in files or not marker.exists() or not marker.stat().st_size:
            continue
        try:
            problem = _unsaved_in(Path(place), folder, is_bare)
        except (OSError, GitError):
            problem = "that git can't read"
        if problem:
            return (
                f"a git {'repository' if is_bare else 'checkout'} {problem} ({place})"
            )
    return None


def _unsaved_in(place: Path, folder: Path, is_bare: bool) -> str | None:
    git = Git(place, place if is_bare else place / ".git")

    def is_doomed(path: str) -> bool:
        full = (place / path).resolve()
        # A worktree's submodules keep their commits in its folder in `.git`, which goes too.
        return full.is_relative_to(folder.resolve()) or any(
            each.parts[-2:] == ("worktrees", folder.name) for each in full.parents
        )

    def lasts(remote: str) -> bool:
        url = git("remote", "get-url", "--push", "--", remote).removeprefix("file://")
        return ":" in url.partition("/")[0] or not is_doomed(url)

    if not is_bare and git("status", "--porcelain", "--untracked-files=all", *WORK):
        return "with uncommitted work"
    remotes = [f"--remotes={each}" for each in git("remote").split() if lasts(each)]
    if is_bare and remotes:
        return None  # a mirror, which has no record of what its origin holds
    own: set[str] = set()
    if is_doomed(git("rev-parse", "--git-common-dir")):
        refs = ["--branches", "--glob=refs/stash*", "--not", *remotes]
        tagged = git("rev-list", "--tags", "--not", *remotes, "--").split()
        # A clone brings along tags that are on no branch. Those were never checked out here.
        seen = git("rev-list", "--walk-reflogs", "--all").split() if tagged else []
        refs = [*[each for each in tagged if each in seen or not seen][:1], *refs]
    else:  # a linked worktree, whose branches outlast it
        refs = ["--not", "--branches", "--tags", "--remotes"]
        own = {f"<{OWN_EMAIL}>"}  # such a commit only records what a branch began with
    options = "--no-show-signature", "--format=<%ce>", "--ignore-missing"
    if {*git("log", *options, "HEAD", *refs, "--").split()} - own:
        return "with commits that exist nowhere else"
    return None
