"""A project as it was at a git revision. Files are read from git; nothing is checked out or run."""

import errno
import os
import posixpath
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from statemark.errors import Refused
from statemark.project.files import MAX_FILE_SIZE, Unreadable, read_bytes
from statemark.project.root import SETTINGS_FILES, Project, read_settings

from ..discovery import is_ignored

_LINK = "120000"
_MOST_LINKS = 20


def _git(root: Path, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise Refused("no-git", "`diff` needs git, which is not installed.") from None


def _output(root: Path, *arguments: str) -> bytes:
    done = _git(root, *arguments)
    if done.returncode:
        raise Refused(
            "no-git",
            f"git can't read this project: {done.stderr.decode(errors='replace').strip()}",
        )
    return done.stdout


def _tree_of(root: Path, revision: str) -> str:
    if b"not a git repository" in _git(root, "rev-parse").stderr:
        raise Refused(
            "no-git",
            f"{root} is not in a git repository, so there is nothing to compare with.",
        )
    is_shallow = (
        _output(root, "rev-parse", "--is-shallow-repository").strip() == b"true"
    )
    found = _git(
        root,
        "rev-parse",
        "--quiet",
        "--verify",
        "--end-of-options",
        f"{revision}^{{commit}}",
    )
    if not found.returncode and not found.stdout.startswith(b"^"):
        return found.stdout.decode().strip()
    hint = " The repository has no commit yet." if revision == "HEAD" else ""
    if is_shallow:
        hint = " This is a shallow clone: run `git fetch --unshallow`, or check out with `fetch-depth: 0`."
    raise Refused("unknown-revision", f"git knows no revision `{revision}`.{hint}")


class RevisionFiles:
    """The `Files` of a git revision."""

    def __init__(self, root: Path, revision: str) -> None:
        self.root = root
        self.blobs: dict[str, tuple[str, str, int]] = {}  # mode, hash and size
        self._read: dict[str, bytes] = {}
        # From the current folder, ls-tree lists only what is below it.
        tree = _output(root, "ls-tree", "-r", "-z", "-l", _tree_of(root, revision))
        for line in filter(None, tree.split(b"\0")):
            details, _, name = line.partition(b"\t")
            mode, kind, blob, size = details.decode().split()
            if kind == "blob":
                self.blobs[os.fsdecode(name)] = (
                    mode,
                    blob,
                    int(size) if size.isdigit() else 0,
                )

    def _content(self, name: str) -> bytes:
        _, blob, size = self.blobs[name]
        if size > MAX_FILE_SIZE:
            return bytes(MAX_FILE_SIZE + 1)  # as much as it takes to be refused
        if blob not in self._read:
            self._read[blob] = _output(self.root, "cat-file", "blob", blob)
        return self._read[blob]

    def _real(self, name: str) -> str | None:
        """The path with its links followed; None if they lead out of the project."""
        for _ in range(_MOST_LINKS):
            parts = posixpath.normpath(name).split("/")
            if parts[0] in ("..", ""):
                return None
            prefixes = ["/".join(parts[:size]) for size in range(1, len(parts) + 1)]
            link = next(
                (each for each in prefixes if self.blobs.get(each, ("",))[0] == _LINK),
                None,
            )
            if link is None:
                return prefixes[-1]
            target = posixpath.join(
                posixpath.dirname(link), os.fsdecode(self._content(link))
            )
            name = target + prefixes[-1].removeprefix(link)
        return None

    def under(self, folder: str) -> Iterator[str]:
        pending, seen = [folder], set()
        for here in pending:
            real = self._real(here)
            if real is None or real in seen:
                continue
            seen.add(real)
            prefix = "" if real == "." else f"{real}/"
            for name, (mode, *_) in self.blobs.items():
                rest = name.removeprefix(prefix)
                if name.startswith(prefix) and not any(
                    map(is_ignored, rest.split("/"))
                ):
                    path = posixpath.normpath(f"{here}/{rest}")
                    pending += [path] * (mode == _LINK)
                    yield path

    def read(self, name: str) -> bytes:
        real = self._real(name)
        if real is None:
            raise Unreadable("outside", f"`{name}` leads outside the project.")
        if real not in self.blobs:
            raise FileNotFoundError(errno.ENOENT, "No such file in that revision")
        return self._content(real)

    def exists(self, name: str) -> bool:
        return self._real(name) in self.blobs

    def has_changed(self, name: str) -> bool:
        """Whether the file on disk differs from the revision's, line ends aside."""
        try:
            now = read_bytes(self.root, name)
        except (OSError, Unreadable):
            return True
        if len(now) > MAX_FILE_SIZE:
            hashed = _output(self.root, "hash-object", "--no-filters", "--", name)
            return hashed.decode().strip() != self.blobs[self._real(name) or name][1]
        return now.replace(b"\r\n", b"\n") != self.read(name).replace(b"\r\n", b"\n")

    def project(self) -> Project:
        """The project with the settings that it had at the revision."""
        with tempfile.TemporaryDirectory() as folder:
            for name in filter(self.exists, SETTINGS_FILES):
                Path(folder, name).write_bytes(self.read(name))
                if project := read_settings(Path(folder, name)):
                    project.root = self.root
                    return project
        return Project(self.root)
