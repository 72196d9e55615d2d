"""The program that makes, merges and removes a run's git worktrees.

It runs as a job, under a supervisor, and imports nothing of statemark. Each operation may be
killed at any point and run again: the run's journal says what is done.

A checkout is read through a copy of its index, and a merge is worked out on trees. So a
person's index, `HEAD`, stash and branches are never written, and their hooks never run.
"""

import fcntl
import glob
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any, NamedTuple

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
_SUBMODULE, _ABSENT = "160000", "000000"
_MOST_PLANS = 5
# The files that count. Where git does not ignore it, Python's bytecode would conflict in every merge.
WORK = ("--", ".", ":(exclude,glob)**/__pycache__/*.pyc")
_IGNORED = ("--others", "--ignored", "--exclude-standard", "--")
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=", "core.safecrlf=false"),
    *("core.splitIndex=false", "core.ignoreStat=false", "index.sparse=false"),
    *("submodule.recurse=false", "core.logAllRefUpdates=true"),
)
# A git hook sets these, and they would point git at another checkout.
LOCAL_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_PREFIX"),
)
OWN_EMAIL = "statemark@localhost"
_OWN_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "statemark"), ("EMAIL", OWN_EMAIL))
}


class GitError(Exception):
    """An operation can't be done. The text is for a person."""


class EditedMeanwhile(Exception):
    """A file is no longer what the merge was worked out for."""


def _environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k not in LOCAL_VARIABLES}


class Git:
    """Runs git in a checkout. Naming `git_dir` keeps git from finding the repository around it."""

    def __init__(
        self, top: Path, git_dir: Path | None = None, index: Path | None = None
    ) -> None:
        self.top, self.git_dir, self.index = top, git_dir, index

    def attempt(
        self, *arguments: object, given: Iterable[str] = (), **env: str
    ) -> "subprocess.CompletedProcess[bytes]":
        """`given` goes to standard input, each item ended by a NUL."""
        if self.git_dir:
            env |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top)}
        if self.index:
            env["GIT_INDEX_FILE"] = str(self.index)
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        return subprocess.run(
            ["git", "--no-optional-locks", *settings, *map(str, arguments)],
            cwd=self.top,
            env=_environment() | env,
            input=os.fsencode("".join(f"{each}\0" for each in given)),
            capture_output=True,
            check=False,
        )

    def __call__(
        self, *arguments: object, given: Iterable[str] = (), **env: str
    ) -> str:
        done = self.attempt(*arguments, given=given, **env)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()
            raise GitError(f"`git {arguments[0]}` failed in {self.top}: {cause}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def listed(self, command: str, *arguments: object) -> list[str]:
        output = self(command, "-z", *arguments, GIT_LITERAL_PATHSPECS="1")
        return output.split("\0")[:-1]

    def find(self, revision: str) -> str:
        """Its hash, or empty if there is none."""
        return (
            self.attempt("rev-parse", "-q", "--verify", revision)
            .stdout.decode()
            .strip()
        )

    def commit(
        self, tree: str, parent: str, message: str, as_user: bool = False
    ) -> str:
        is_known = as_user and not self.attempt("var", "GIT_COMMITTER_IDENT").returncode
        options = "--no-gpg-sign", "-p", parent, "-m", message
        return self("commit-tree", *options, tree, **{} if is_known else _OWN_IDENTITY)

    def entries(self) -> list[tuple[str, str, str, str]]:
        """The tag, mode, hash and path of each file in the index."""
        rows = (each.split("\t", 1) for each in self.listed("ls-files", "-s", "-v"))
        return [(head[0], head[2:8], head[9:-2], path) for head, path in rows]

    def changes(self, old: str, new: str) -> dict[str, tuple[str, str]]:
        """The old and the new mode of each path that differs between two trees."""
        options = "-r", "--no-renames", "--ignore-submodules=none"
        parts = self.listed("diff-tree", *options, old, new)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return {path: (head[1:7], head[8:14]) for head, path in pairs}


def check_repository(root: Path) -> None:
    """Raise `GitError` unless worktrees can be made for the project at this root."""
    git = Git(root)
    try:
        version = git("version").split()[2]
    except FileNotFoundError:
        raise GitError("git is not installed.") from None
    if tuple(map(int, version.split(".")[:2])) < OLDEST_GIT:
        raise GitError(f"git {version} is too old. It takes 2.38 or later.")
    if (
        git("rev-parse", "--show-prefix")
        and not git.attempt("check-ignore", "-q", root).returncode
    ):
        raise GitError(f"the repository around {root} ignores that folder.")
    if not git.find("HEAD"):
        raise GitError("the repository has no commit yet.")


class Snapshot:
    """A checkout's files as a tree, uncommitted and untracked ones too."""

    def __init__(self, checkout: Git, index: Path, left_out: list[str]) -> None:
        assert checkout.git_dir
        for each in (index, Path(f"{index}.lock")):
            each.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(checkout.git_dir / "index", index)  # git goes by its time
        git = self.git = Git(checkout.top, checkout.git_dir, index)
        self.entries = git.entries()
        # These two marks would hide a person's edit.
        hidden = [
            path
            for tag, _, _, path in self.entries
            if tag.islower()
            and tag != "s"
            or (tag in "Ss" and os.path.lexists(git.top / path))
        ]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
            git("update-index", option, "-z", "--stdin", given=hidden)
        added = git.attempt("add", "--all", "--sparse", "--ignore-errors", *WORK)
        cause = added.stderr.decode(errors="replace").strip()
        if added.returncode not in (0, 1):
            raise GitError(f"git can't read the files in {git.top}: {cause}")
        # Such as a file that may not be read, or a nested repository with no commit.
        self.unread = cause if added.returncode else ""
        if left_out:
            options = "-rqf", "--cached", "--ignore-unmatch", "--sparse"
            self._with_paths("rm", *options, paths=left_out)
        self.tree = git("write-tree")

    def add_ignored(self, paths: Sequence[str]) -> None:
        if paths:
            self._with_paths("add", "--force", "--sparse", paths=paths)
            self.tree = self.git("write-tree")

    def keep_untracked(self, base: str) -> None:
        """A file of `base` that git has only been told to forget is not a deleted one."""
        top, changes = self.git.top, self.git.changes(base, self.tree)
        missing = (path for path, modes in changes.items() if modes[1] == _ABSENT)
        self.add_ignored([path for path in missing if _is_file(top, path)])

    def _with_paths(self, *command: str, paths: Sequence[str]) -> None:
        options = "--pathspec-from-file=-", "--pathspec-file-nul"
        self.git(*command, *options, given=paths, GIT_LITERAL_PATHSPECS="1")

    def ignored_files(self, named: list[str]) -> list[str]:
        """The ignored files that these paths name. A folder of tracked sources names none.

        A nested repository is listed as a whole, with a slash at its end.
        """
        tracked = [e[3] for e in self.entries if "/." not in f"/{Path(e[3]).name}"]
        named = [
            each
            for each in named
            if each != "." and not any(path.startswith(f"{each}/") for path in tracked)
        ]
        return self.git.listed("ls-files", *_IGNORED, *named) if named else []

    def repositories_with_work(self) -> list[str]:
        """The nested repositories with changes or commits that exist nowhere else."""
        found = []
        for _, mode, _, path in self.git.entries():
            if mode != _SUBMODULE or not any((folder := self.git.top / path).glob("*")):
                continue
            inner = Git(folder, folder / ".git")
            status = inner.attempt("status", "--porcelain", "--untracked-files=normal")
            own = "rev-list", "-1", "--all", "--not", "--remotes", "--tags"
            if status.returncode or status.stdout or inner(*own):
                found.append(path)
        return found


def fingerprint(top: Path, name: str) -> str | None:
    """What is at a path, to be compared. None for nothing, or for folders that hold no file."""
    path = top / name
    if _is_behind_link(top, name):
        return "behind a link"
    if path.is_symlink():
        return f"link to {os.readlink(path)}"
    if not path.is_file():
        return "other" if _files_at(path) else None
    with path.open("rb") as file:
        digest = file_digest(file, "sha256").hexdigest()
    return f"{digest} {bool(path.stat().st_mode & stat.S_IXUSR)}"


def _is_behind_link(top: Path, name: str) -> bool:
    return any((top / each).is_symlink() for each in Path(name).parents[:-1])


def _is_file(top: Path, name: str) -> bool:
    """Whether it is one to git, as a link is too."""
    is_there = (top / name).is_symlink() or (top / name).is_file()
    return is_there and not _is_behind_link(top, name)


def _files_at(path: Path) -> list[Path]:
    if path.is_dir() and not path.is_symlink():
        return [each for inner in path.iterdir() for each in _files_at(inner)]
    return [path] if os.path.lexists(path) else []


def _with_link_targets(top: Path, names: Iterable[str]) -> list[str]:
    """A path that leads through a link also names what is at its end, if that is in the checkout."""
    ends = {name: Path(os.path.realpath(top / name)) for name in names}
    inside = (end for end in ends.values() if end.is_relative_to(top))
    return list(dict.fromkeys([*ends, *(str(end.relative_to(top)) for end in inside)]))


def _relink(link: Path, target: str) -> None:
    link.unlink()
    link.symlink_to(target)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        target.unlink(missing_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)


def remove_tree(folder: Path) -> None:
    """Tools such as Go leave read-only folders, from which nothing can be removed."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):
        for place, inner, _ in os.walk(folder):
            for each in (Path(place), *(Path(place, name) for name in inner)):
                if not each.is_symlink():
                    with suppress(PermissionError):  # another user's
                        each.chmod(0o700)
        shutil.rmtree(folder)


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else None


def _write(file: Path, data: object) -> None:
    unfinished = file.with_name(f"{file.name}.new")
    unfinished.write_text(json.dumps(data), encoding="ascii")
    unfinished.replace(file)


class Edits:
    """Changes to a checkout's files that are made all together, or else taken back.

    `folder` has the files before and after, in `old` and `new`. Once `plan` is there, `progress`
    grows by a byte for each file that is done. `plan` is renamed `undo` while it is taken back.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.plan, self.undo = folder, folder / "plan", folder / "undo"
        self.old, self.new = folder / "old", folder / "new"
        self.progress = folder / "progress"

    def finish(self) -> Any:
        """Make the rest of the edits, and give the plan's result. None if there is no plan."""
        if self.undo.exists():
            self.take_back()
        if (plan := _read(self.plan)) is None:
            return None
        top, done = Path(plan["top"]), self.progress.stat().st_size
        try:
            with self.progress.open("ab", buffering=0) as progress:
                for name, old, new in plan["files"][done:]:
                    if not self._replace(top, name, old, new, self.new):
                        raise EditedMeanwhile
                    progress.write(b".")
        except BaseException:
            self.take_back()
            raise
        self._prune(top, (name for name, _, new in plan["files"] if new is None))
        return plan["result"]

    def take_back(self) -> None:
        """Undo edits that were cut short. A file that someone has changed since stays."""
        plan = _read(self.plan)
        if plan and self.progress.stat().st_size < len(plan["files"]):
            self.plan.replace(self.undo)
        if plan := _read(self.undo):
            top, begun = Path(plan["top"]), self.progress.stat().st_size + 1
            for name, old, new in reversed(plan["files"][:begun]):
                self._replace(top, name, new, old, self.old)
            self._prune(top, (name for name, old, _ in plan["files"] if old is None))
            self.undo.unlink()

    def _replace(
        self, top: Path, name: str, before: str | None, after: str | None, files: Path
    ) -> bool:
        """Put the file from `files` in place, in one step. False if what is there is not `before`."""
        target = top / name
        beside = target.with_name(".statemark-merge")
        with suppress(OSError):
            beside.unlink()
        if (present := fingerprint(top, name)) != before:
            return present == after
        if after is None:
            target.unlink()
            return True
        for folder, _, _ in os.walk(target, topdown=False) if before is None else ():
            os.rmdir(folder)
        _copy(files / name, beside)
        if not beside.is_symlink():
            os.utime(beside)  # a build must see it as changed
        if fingerprint(top, name) != before:  # copying a large file takes time
            beside.unlink()
            return False
        beside.replace(target)
        return True

    @staticmethod
    def _prune(top: Path, removed: Iterable[str]) -> None:
        for name in removed:
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    with suppress(FileNotFoundError):
                        (top / folder).rmdir()


class Branch(NamedTuple):
    """What a branch has left behind."""

    name: str  # of its worktree
    base: str  # the commit against which its changes are reckoned
    tree: str
    snapshot: Snapshot | None = None  # none once only its ref is left
    ignored: Sequence[
        str
    ] = ()  # come along, though git ignores them or filters out their change
    obstacles: Sequence[str] = ()  # work that no tree can carry, so the worktree stays


class Job:
    """One operation for one run. `request` comes from `engine.worktrees`."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request, self.root = request, Path(request["root"])
        run_dir = Path(request["run_dir"])
        # In a run's worktree `runs` is a link, so all worktrees lie side by side.
        self.home = Path(os.path.realpath(run_dir.parent)).parent
        self.folder, self.name = self.home / "worktrees", run_dir.name
        self.journal = self.folder / f"{self.name}.journal"
        self.journal.mkdir(mode=0o700, parents=True, exist_ok=True)
        facts = "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix"
        found = Git(self.root)("rev-parse", "--path-format=absolute", *facts)
        top, git_dir, common, self.prefix = found.split("\n")
        self.main, self.common = Git(Path(top), Path(git_dir)), Path(common)

    def checkout(self, name: str | None) -> Git:
        if name is None:
            return self.main
        return Git(self.folder / name, self.common / "worktrees" / name)

    def snapshot(self, name: str | None, purpose: str) -> Snapshot:
        copied = _read(self.journal / f"{name}.made") or []
        return Snapshot(self.checkout(name), self.journal / f"{purpose}.index", copied)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two `git worktree add` at once can fail, and two merges would upset each other."""
        folder = os.open(self.common, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems can't lock a folder
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def set_ref(self, ref: str, commit: str, old: str | None = None) -> None:
        # Only this job writes the ref, so a lock on it is that of a killed git.
        with suppress(OSError):
            (self.common / f"{ref}.lock").unlink()
        self.main(
            "update-ref", "--no-deref", ref, commit, *[] if old is None else [old]
        )

    def _commit_files(self, name: str, ref: str, message: str) -> Snapshot:
        """Commit all that is in one of the run's worktrees. Only a git branch gets the user's name."""
        own, files = self.checkout(name), self.snapshot(name, name)
        assert own.git_dir and files.git.index
        shutil.copy2(files.git.index, own.git_dir / "index.new")
        os.replace(own.git_dir / "index.new", own.git_dir / "index")
        if own.changes(tip := own("rev-parse", ref), files.tree):
            commit = own.commit(files.tree, tip, message, as_user=ref != "HEAD")
            self.set_ref(
                f"worktrees/{name}/HEAD" if ref == "HEAD" else ref, commit, tip
            )
        return files

    def remove(self, name: str) -> None:
        """It is moved first, since half a worktree would look like deleted files."""
        trash = self.journal / f"{name}.trash"
        remove_tree(trash)
        with suppress(FileNotFoundError):
            (self.folder / name).rename(trash)
        remove_tree(self.common / "worktrees" / name)
        with suppress(OSError):  # `clean` tries again
            remove_tree(trash)

    def project_paths(self, paths: Iterable[str]) -> list[str]:
        """Paths of the project as git names them, but for the runs' folders and worktrees."""
        state = Path(self.request["state_dir"])
        return [
            os.path.normpath(self.prefix + each)
            for each in paths
            if Path(each) != state
            and {state / "runs", state / "worktrees"}.isdisjoint(
                Path(each, "_").parents
            )
        ]

    # Making a worktree

    def make(self) -> dict[str, Any]:
        name, fork = self.request["name"], self.request["fork"]
        source, new = self.checkout(self.request["source"]), self.checkout(name)
        made, is_ready = self.journal / f"{name}.made", self.journal / f"{name}.ready"
        if not made.exists():  # so nobody has been sent there yet
            with self.locked():
                self.remove(name)
                start = ["--detach", self._base(fork)] if fork else [self._branch()]
                source("worktree", "add", "-q", "--no-checkout", new.top, *start)
            # git's own pointer is absolute, so in a copy of the project it leads to the original.
            pointer = os.path.relpath(self.common / "worktrees" / name, new.top)
            (new.top / ".git").write_bytes(os.fsencode(f"gitdir: {pointer}\n"))
            new("read-tree", "--reset", "-u", "HEAD")
            if fork:
                _copy_converted(source.top, new)
            _clone_submodules(source.top, new)
            self._link_state_folder(new.top / self.prefix / self.request["state_dir"])
            self._note_start(name, copied := self._bring_files(source.top, new.top))
            _write(made, copied)
        cwd = new.top / self.prefix
        result: dict[str, Any] = {"cwd": str(cwd)}
        if (self.root / self.request["state_dir"]).resolve() == self.home:
            inner = cwd.relative_to(self.home)  # so the project can be moved
            result["cwd"] = str(self.request["state_dir"] / inner)
        if not fork:
            status = source.listed("status", "--porcelain", "--no-renames", "-unormal")
            left = (each[3:] for each in status)
            brought = self.project_paths(self.request["paths"])
            result["left_behind"] = [each for each in left if each not in brought]
            result["git_branch"] = self._branch()
        if (setup := self.request["setup"]) and not is_ready.exists():
            env = _environment() | {"PWD": str(cwd), "STATEMARK_OUTPUT": os.devnull}
            if code := subprocess.call(["sh", "-ec", setup], cwd=cwd, env=env):
                return result | {"error": f"`{setup}` exited with {code} in {cwd}."}
            if fork:  # what `setup` wrote is for this worktree alone
                self._commit_files(name, "HEAD", "The files after setup")
                self._note_start(name, _read(made))
            is_ready.touch()
        return result

    def _note_start(self, name: str, copied: list[str]) -> None:
        """Write down what a branch begins with: its commit, and the paths that its values name."""
        paths = sorted({*self.project_paths(self.request["paths"])} - {*copied})
        base = self.checkout(name)("rev-parse", "HEAD")
        _write(self.journal / f"{name}.start", {"base": base, "paths": paths})

    def _base(self, fork: int) -> str:
        """The commit that all branches of the fork begin with. The first of them makes it."""
        file = self.journal / f"fork-{fork}.base"
        if not file.exists():
            files = self.snapshot(self.request["source"], f"fork-{fork}")
            base = files.git("rev-parse", "HEAD")
            if files.tree != files.git("rev-parse", f"{base}^{{tree}}"):
                base = files.git.commit(files.tree, base, "The files at the fork")
            _write(file, base)
        return str(_read(file))

    def _branch(self) -> str:
        """The run's git branch. Another store of the repository may have used its id."""
        file = self.journal / "branch"
        if not file.exists():
            name = f"statemark/{self.request['run'] or self.name}"
            if self.main.find("refs/heads/statemark"):
                name = f"statemark-{self.name}"
            elif self.main.find(f"refs/heads/{name}"):
                name = f"statemark/{self.name}"
            if not self.main.find(f"refs/heads/{name}"):
                self.set_ref(f"refs/heads/{name}", self.main("rev-parse", "HEAD"), "")
            _write(file, name)
        return str(_read(file))

    def _link_state_folder(self, folder: Path) -> None:
        """Commands in the worktree find the run's store by it, and paths the run's folder."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        own = self.root / self.request["state_dir"]
        with suppress(FileNotFoundError):  # this run began in another's worktree
            own /= os.fsdecode((own / "worktree-of").read_bytes())
        store = os.path.relpath(own.resolve(), folder)
        (folder / ".gitignore").write_text("*\n", encoding="ascii")
        (folder / "worktree-of").write_bytes(os.fsencode(store))
        (folder / "runs").symlink_to(os.path.relpath(self.home / "runs", folder))

    def _bring_files(self, source: Path, target: Path) -> list[str]:
        """Copy in what `copy` and the run's values name. Gives the former, which git must not take."""
        folder = source / self.prefix
        named = [
            found
            for each in self.request["copy"]
            for found in glob.glob(
                each, root_dir=folder, recursive=True, include_hidden=True
            )
            if not Path(found).is_relative_to(self.request["state_dir"])
        ]
        # Of a folder that git has checked out, the ignored files are still missing.
        if folders := [e for e in named if (target / self.prefix / e).is_dir()]:
            named += Git(folder).listed("ls-files", "--directory", *_IGNORED, *folders)
        matches, copied = self.project_paths(named), []
        values = _with_link_targets(source, self.project_paths(self.request["paths"]))
        for name in (*matches, *values):
            is_input = not (self.request["fork"] or name in matches)
            is_new = not os.path.lexists(target / name)
            is_wanted = is_new or (is_input and (source / name).is_file())
            if not is_wanted or _is_behind_link(target, name):
                continue
            if os.path.lexists(source / name):
                _copy(source / name, target / name)
                copied += [name] * (name in matches)
        for name in copied:  # a relative link may lead nowhere from its new place
            if (source / name).exists() and not (target / name).exists():
                _relink(target / name, os.path.realpath(source / name))
        return copied

    # Merging the branches of a fork

    def merge(self) -> dict[str, Any]:
        fork, attempt = self.request["fork"], self.request["attempt"]
        edits = Edits(self.journal / f"fork-{fork}.merge-{attempt}")
        is_resumed = edits.plan.exists()
        for _ in range(_MOST_PLANS):
            with suppress(EditedMeanwhile), self.locked():
                if (result := edits.finish()) is None:
                    is_resumed = False
                    self._plan(edits)
                    result = edits.finish()
                break
        else:
            raise GitError("The files that it would change keep being edited.")
        top = self.checkout(self.request["target"]).top
        for each in result["folders"]:  # git carries no empty one
            with suppress(OSError):
                (top / each).mkdir(parents=True)
        for each in self.request["branches"]:
            name, tree = each["name"], result["trees"][each["name"]]
            is_merged = each["succeeded"] and name not in result["conflicts"]
            (for_undo := self.journal / f"{name}.for-undo").unlink(missing_ok=True)
            # Someone may have worked there since the command that was killed.
            is_there = is_resumed and (self.folder / name).exists()
            if is_there and tree and self._read_branch(name, []).tree != tree:
                result["kept"][name] = str(self.folder / name)
            if name in result["kept"]:
                continue
            if is_merged and attempt > 1:
                self.main("update-ref", "-d", f"refs/statemark/{name}")
            if each.get("has_undo") and not is_merged:
                for_undo.touch()  # its undo must find its files, so `close` removes it
            else:
                self.remove(name)
        for each in (*result["trees"], f"fork-{fork}"):
            (self.journal / f"{each}.index").unlink(missing_ok=True)
        remove_tree(edits.new)
        if not result["replaced"]:
            remove_tree(edits.old)
        return dict(result)

    def _plan(self, edits: Edits) -> None:
        """Work out the merge, and write down its edits. It changes no file of a checkout."""
        fork = self.request["fork"]
        base_file = self.journal / f"fork-{fork}.base"
        target = self.snapshot(self.request["target"], f"fork-{fork}")
        tree, ignored, taken = target.tree, dict[str, Path](), list[Branch]()
        result: dict[str, Any] = {"trees": {}, "conflicts": {}, "refs": {}, "kept": {}}
        result["folders"] = []
        for each in self.request["branches"]:
            name = each["name"]
            branch = self._read_branch(name, each["paths"])
            result["trees"][name] = branch.tree
            if each["succeeded"]:
                merged, files = _merge_trees(target.git, tree, branch)
                files = files or _in_the_way(target.git, target.tree, merged)
                files += _ignored_clashes(target.git.top, branch, ignored, base_file)
                if named := {*ignored, *branch.ignored}:  # git may track one by now
                    files += sorted(
                        named & self.main.changes(target.tree, merged).keys()
                    )
                if not files:
                    tree = merged
                    taken.append(branch)
                    named_paths = self.project_paths(each["paths"])
                    result["folders"] += [
                        e for e in named_paths if (self.folder / name / e).is_dir()
                    ]
                    ignored |= {path: self.folder / name for path in branch.ignored}
                    continue
                result["conflicts"][name] = list(dict.fromkeys(files))
            if ref := self._save(branch, each["label"]):
                result["refs"][name] = ref
            if branch.snapshot and (branch.obstacles or _has_filtered_work(branch)):
                result["kept"][name] = str(self.folder / name)
        whole = self._whole_files(taken, target.tree, tree)
        worktrees = [self.folder / each.name for each in taken]
        staged = _stage(edits, target, tree, whole | ignored, worktrees)
        replaced = [name for name, old, _ in staged if old]
        unsaved = {*ignored, *_filtered_files(target.git, replaced)}
        result["replaced"] = [str(edits.old / e) for e in replaced if e in unsaved]
        _write(
            edits.plan, {"top": str(target.git.top), "files": staged, "result": result}
        )

    def _whole_files(
        self, branches: list[Branch], old: str, new: str
    ) -> dict[str, Path]:
        """The changed files that are as one branch left them, each with that worktree."""
        found, changes = {}, self.main.changes(old, new)
        for each in (each for each in branches if each.snapshot):
            folder, mixed = self.folder / each.name, self.main.changes(each.tree, new)
            for path, (_, mode) in changes.items():
                if mode != _ABSENT and path not in mixed and (folder / path).is_file():
                    found[path] = folder
        return found

    def _read_branch(self, name: str, paths: list[str]) -> Branch:
        made, note = self.journal / f"{name}.made", self.journal / f"{name}.start"
        if not (made.exists() and (self.folder / name).is_dir()):
            ref = f"refs/statemark/{name}"
            base, tree = self.main.find(f"{ref}^"), self.main.find(f"{ref}^{{tree}}")
            gone = [] if tree else ["(its worktree is gone)"]
            return Branch(name, base, tree, obstacles=gone)
        files, since = self.snapshot(name, name), note.stat().st_mtime_ns
        git, start = files.git, _read(note)
        # How a commit that it has only checked out differs from its start is not its work.
        visited, lost = _moves_of_head(git, start["base"], since // 10**9)
        shared = git.attempt("merge-base", "HEAD", *visited).stdout
        base = shared.decode().strip() or start["base"]
        files.keep_untracked(base)
        changes = git.changes(base, files.tree)

        def is_written(path: str) -> bool:
            inside = _files_at(git.top / path)
            own = (e for e in inside if ".git" not in e.relative_to(git.top).parts)
            return any(each.lstat().st_ctime_ns > since for each in own)

        named = _with_link_targets(git.top, start["paths"] + self.project_paths(paths))
        single = [e for e in named if e not in changes and _is_file(git.top, e)]
        unseen = {*files.ignored_files(named), *_filtered_files(git, single)}
        written = sorted(filter(is_written, unseen))
        nested = {path for path, modes in changes.items() if _SUBMODULE in modes}
        nested.update(e.rstrip("/") for e in written if e.endswith("/"))
        obstacles = sorted({*nested, *files.repositories_with_work()})
        obstacles += [f"(it has left its commit {each} behind)" for each in lost]
        obstacles += [f"({files.unread})"] * bool(files.unread)
        ignored = [each for each in written if not each.endswith("/")]
        return Branch(name, base, files.tree, files, ignored, obstacles)

    def _save(self, branch: Branch, label: str) -> str | None:
        """Keep the work of a branch that is not merged. Gives its ref, unless it did nothing."""
        ref = f"refs/statemark/{branch.name}"
        if branch.snapshot:
            branch.snapshot.add_ignored(branch.ignored)
            if self.main.changes(branch.base, tree := branch.snapshot.tree):
                message = f"The work of the branch {label}"
                self.set_ref(ref, self.main.commit(tree, branch.base, message))
        return ref if self.main.find(ref) else None

    # Ending a run

    def close(self) -> dict[str, Any]:
        if not self.request["run"]:  # no store can tell `clean` that this run has ended
            (self.journal / "ended").touch()
        for folder in self.journal.glob("fork-*.merge-*"):
            with self.locked():
                Edits(folder).take_back()
        for mark in self.journal.glob("*.for-undo"):
            self.remove(mark.stem)
        left = sorted(map(str, self.folder.glob(f"{self.name}-*")))
        result: dict[str, Any] = {"left": left}
        if branch := _read(self.journal / "branch"):
            own, ref = self.checkout(self.name), f"refs/heads/{branch}"
            head = own.attempt("symbolic-ref", "-q", "HEAD").stdout.decode().strip()
            if head != ref:
                return result | {"error": f"Its worktree is no longer on {branch}."}
            if not (self.journal / f"{self.name}.made").exists():
                return result
            files = self._commit_files(self.name, ref, self.request["message"])
            if nested := ", ".join(files.repositories_with_work()):
                result["error"] = f"These are repositories of their own: {nested}."
            if files.unread:
                result["error"] = files.unread
        return result


def _copy_converted(source: Path, new: Git) -> None:
    """git may check a file out with other line ends, or without what a filter strips from it."""
    converted = []
    for _, mode, _, path in new.entries():
        with suppress(OSError):  # it is outside a sparse checkout, or has just gone
            old, fresh = os.lstat(f"{source}/{path}"), os.lstat(f"{new.top}/{path}")
            is_plain = stat.S_ISREG(old.st_mode) and mode.startswith("100")
            if is_plain and old.st_size != fresh.st_size:
                converted.append(path)
                shutil.copyfile(source / path, new.top / path)
    if converted:  # one that was edited since the fork is put back
        new("update-index", "-z", "--stdin", given=converted)
        new("read-tree", "--reset", "-u", "HEAD")


def _clone_submodules(source: Path, new: Git) -> None:
    """git leaves them empty. A clone of the source's own needs no network, and changes nothing there."""
    for _, mode, commit, path in new.entries():
        if mode == _SUBMODULE and (source / path / ".git").exists():
            folder = new.top / path
            Git(new.top)("clone", "-q", "--no-checkout", source / path, folder)
            inner = Git(folder, folder / ".git")
            if inner.attempt("checkout", "-q", "--detach", commit).returncode:
                remove_tree(folder)
                folder.mkdir()
                continue
            inner("update-ref", "refs/remotes/origin/statemark-start", commit)
            _clone_submodules(source / path, inner)


def _moves_of_head(git: Git, start: str, began: int) -> tuple[list[str], list[str]]:
    """Read the reflog of a worktree that began at that commit and second.

    Gives the older commits that it has checked out, and an own one that it has left behind.
    """
    options = "--walk-reflogs", "--no-show-signature", "--format=%H %ct %gs"
    lines = git.attempt("log", *options, "HEAD", "--").stdout.splitlines()
    is_older, left, previous = {start: True}, set[str](), start
    for line in reversed(lines):
        commit, made, action = line.decode(errors="replace").split(" ", 2)
        is_move = action.startswith(("checkout:", "reset:"))
        is_older.setdefault(commit, is_move and int(made) <= began)
        if action.startswith("checkout:") and not is_older[previous]:
            left.add(previous)
        left.discard(previous := commit)
    elsewhere = "--not", "HEAD", start, "--branches", "--remotes", "--tags", "--"
    lost = git("rev-list", "-1", *left, *elsewhere).split() if left else []
    return [commit for commit in is_older if is_older[commit]], lost


def _merge_trees(git: Git, tree: str, branch: Branch) -> tuple[str, list[str]]:
    """The merged tree, and the paths that conflict."""
    if branch.obstacles:
        return tree, [*branch.obstacles]
    sides = [
        git.commit(each, branch.base, "A side of a merge")
        for each in (tree, branch.tree)
    ]
    options = "--write-tree", "-z", "--name-only", "--no-messages"
    done = git.attempt("merge-tree", *options, *sides)
    if done.returncode not in (0, 1) or not done.stdout:
        raise GitError(f"git can't merge: {done.stderr.decode(errors='replace')}")
    merged, *files = filter(None, os.fsdecode(done.stdout).split("\0"))
    return merged, files or ["(renamed folders)"] * done.returncode


def _in_the_way(git: Git, old: str, new: str) -> list[str]:
    """The new paths at, above or below which lies a file that git does not know, such as an ignored one."""
    changes = git.changes(old, new)
    removed = (git.top / path for path, modes in changes.items() if modes[1] == _ABSENT)
    # By inode, as a file system may take two spellings for one name.
    gone = {each.lstat().st_ino for each in removed if os.path.lexists(each)}
    found = []
    for path in (path for path, modes in changes.items() if modes[0] == _ABSENT):
        above = (git.top / each for each in reversed(Path(path).parents[:-1]))
        blocker = next((e for e in above if e.is_symlink() or not e.is_dir()), None)
        if any(
            e.lstat().st_ino not in gone for e in _files_at(blocker or git.top / path)
        ):
            found.append(path)
    return found


def _ignored_clashes(
    top: Path, branch: Branch, taken: dict[str, Path], base_file: Path
) -> list[str]:
    """The branch's ignored files that an earlier branch or a person has made otherwise since the fork."""
    found = []
    for name in branch.ignored:
        assert branch.snapshot
        theirs = fingerprint(taken.get(name, top), name)
        if theirs not in (None, fingerprint(branch.snapshot.git.top, name)) and (
            name in taken
            or theirs in ("other", "behind a link")
            or (top / name).lstat().st_ctime_ns > base_file.stat().st_mtime_ns
        ):
            found.append(name)
    return found


def _filtered_files(git: Git, paths: list[str]) -> list[str]:
    """Those of which a filter may keep a part from git, such as a notebook's outputs."""
    if not paths:
        return []
    found = git("check-attr", "-z", "--stdin", "filter", given=paths).split("\0")
    return [
        path
        for path, name in zip(found[:-1:3], found[2::3], strict=True)
        if name not in ("unspecified", "unset", "lfs")
    ]


def _has_filtered_work(branch: Branch) -> bool:
    """Whether the branch's ref would lack a part of what it wrote."""
    assert branch.snapshot
    git = branch.snapshot.git
    return bool(
        _filtered_files(git, [*git.changes(branch.base, branch.tree), *branch.ignored])
    )


def _stage(
    edits: Edits,
    target: Snapshot,
    tree: str,
    copies: dict[str, Path],
    worktrees: list[Path],
) -> list[tuple[str, str | None, str | None]]:
    """Lay out the files before and after. Gives each path with both fingerprints, removals first.

    `copies` are taken from a worktree byte for byte. git writes the others.
    """
    git = target.git
    remove_tree(edits.folder)
    edits.folder.mkdir()
    edits.progress.touch()
    changes = git.changes(target.tree, tree)
    written = [e for e in changes.keys() - copies.keys() if changes[e][1] != _ABSENT]
    merged = Git(git.top, git.git_dir, index := edits.folder / "index")
    merged("read-tree", tree)
    merged("checkout-index", f"--prefix={edits.new}/", "-z", "--stdin", given=written)
    index.unlink()
    for name, source in copies.items():
        _copy(source / name, edits.new / name)
    files = []
    for name in {*changes, *copies}:
        old_mode, new_mode = changes.get(name, ("", ""))
        old = new = None
        if old_mode != _ABSENT and os.path.lexists(git.top / name):
            _copy(git.top / name, edits.old / name)
            old = fingerprint(edits.old, name)
        if new_mode != _ABSENT or name in copies:
            if old_mode[:3] == new_mode[:3] == "100" and old:
                _keep_permissions(
                    edits.old / name, edits.new / name, old_mode, new_mode
                )
            _relink_out_of(worktrees, edits.new, name)
            new = fingerprint(edits.new, name)
        if old != new:
            files.append((name, old, new))
    # The copies must be the files that were merged.
    if not changes.keys().isdisjoint(git.listed("diff-files", "--name-only")):
        raise EditedMeanwhile
    return sorted(files, key=lambda each: (each[2] is not None, each[0]))


def _relink_out_of(worktrees: list[Path], top: Path, name: str) -> None:
    """A link that holds a worktree's own path would lead nowhere once that is removed."""
    if (link := top / name).is_symlink():
        for each in filter(link.readlink().is_relative_to, worktrees):
            _relink(link, os.path.relpath(link.readlink(), (each / name).parent))


def _keep_permissions(old: Path, new: Path, old_mode: str, new_mode: str) -> None:
    """git knows only whether a file is executable, and a private one is to stay private."""
    mode = stat.S_IMODE(old.stat().st_mode)
    if old_mode != new_mode:
        mode = mode | (mode & 0o444) >> 2 if new_mode == "100755" else mode & ~0o111
    new.chmod(mode)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so a merge is taken back
    request = json.loads(Path(os.environ["STATEMARK_VALUES"]).read_bytes())
    try:
        result = getattr(Job(request), request["operation"])()
    except (GitError, OSError) as error:
        result = {"error": str(error)}
    # A file's name may be no text.
    text = json.dumps(result, ensure_ascii=False).encode(errors="replace")
    Path(os.environ["STATEMARK_OUTPUT"]).write_bytes(text)


if __name__ == "__main__":
    main()
