"""Changed files that feed a guard or an irreversible step, as a script names them."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from statemark.migration.risk.feeding import Goal, Version
from statemark.model.text import Absolute, Script

from .mentions import mentions
from .revision import RevisionFiles

_DOCUMENT = re.compile(
    r"(?i:.*\.(md|markdown|rst|adoc))"
    r"|(README|CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E|AUTHORS)(\.txt)?"
)
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".mk")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class FileChange(NamedTuple):
    path: str
    is_removed: bool
    reason: str


class NamedFiles:
    """Names are followed in the old revision: a script that names a new file has changed."""

    def __init__(self, files: RevisionFiles) -> None:
        self.files = files
        self._named_by = cache(self._read_names)
        self._has_changed = cache(files.has_changed)

    def changes(self, version: Version) -> Iterator[FileChange]:
        seen: set[str] = set()
        for user, paths, goal in _commands(version):
            pending = [(path, "") for path in self._existing(paths)]
            for path, through in pending:
                if path in seen:
                    continue
                seen.add(path)
                pending += [(each, through or path) for each in self._named_by(path)]
                if self._has_changed(path):
                    words = goal.seen_from(version.name)
                    reason = f"{words} uses it" if user in words else f"{user} uses it"
                    reason += f" through `{through}`" * bool(through)
                    reason += f", and feeds {words}" * (user not in words)
                    is_removed = not (self.files.root / path).is_file()
                    yield FileChange(path, is_removed, reason)

    def _existing(self, paths: list[str]) -> list[str]:
        return [
            path
            for pattern in paths
            for path in self._matches(pattern)
            if self.files.exists(path)
            and not _DOCUMENT.fullmatch(posixpath.basename(path))
        ]

    def _matches(self, pattern: str) -> list[str]:
        """A glob counts if it names a folder: `*.py` alone would take in the project."""
        folder, name = posixpath.split(pattern)
        if "*" not in name or not folder:
            return [pattern]
        inside = (
            each for each in self.files.blobs if posixpath.dirname(each) == folder
        )
        return fnmatch.filter(inside, pattern)

    def _read_names(self, path: str) -> list[str]:
        """What a script file names in its turn. A file of data names nothing."""
        text = self.files.read(path).decode("utf-8-sig", errors="replace")
        folder, name = posixpath.split(path)
        first_line = text.partition("\n")[0] if text.startswith("#!") else ""
        is_python = name.endswith(".py") or "python" in first_line
        is_shell = name.endswith(_SHELL_SUFFIXES) or name in _MAKEFILES
        if not (is_python or is_shell or first_line):
            return []
        return self._existing(mentions(text, is_python, folder))


def _commands(version: Version) -> Iterator[tuple[str, list[str], Goal]]:
    """Each script and fetch command that matters: whose it is, what it names, what it feeds."""
    workflow, found = version.workflow, version.feeders
    tables = [(workflow.inputs, found.values), (workflow.outputs, found.outputs)]
    for step in workflow.steps.values():
        if step.id in found.working:
            tables.append((step.outputs, found.values))
            if script := getattr(step, "script", None):
                yield f"`{step.id}`", _named_in(script), found.working[step.id]
        if step.undoes and (script := getattr(step, "script", None)):
            words = f"the undo of `{step.undoes}`"
            yield words, _named_in(script), Goal(version.name, words)
    for table, feeding in tables:
        for name in (each for each in table if each in feeding):
            for inner in table[name].walk():
                if inner.fetch:
                    paths = mentions(shlex.join(inner.fetch), is_python=False)
                    yield f"the `fetch` of `{name}`", paths, feeding[name]


def _named_in(script: Script) -> list[str]:
    def spelt(piece: object) -> str:
        if not isinstance(piece, Absolute):
            return piece if isinstance(piece, str) else "_"
        return repr(piece.path) if piece.form in ("word", "value") else piece.path

    text = "".join(map(spelt, script))
    interpreter = text.partition("\n")[0] if text[:2] == "#!" else script.interpreter
    return mentions(text, is_python="python" in interpreter)
