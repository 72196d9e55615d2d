"""Find a project's workflow files, and name them."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol
from unicodedata import normalize

from statemark.project.files import Unreadable, is_inside, read_bytes, text_from
from statemark.project.root import Project

MAX_LINES = 1_000_000
ARGUMENTS = "arguments"  # the input of ordinary Markdown that has $ARGUMENTS
MARKERS = ("statemark", "donna")
MARKED_FENCE = re.compile(
    r"^[ \t>]*(`{3,}|~{3,})[ \t]*\w+[ \t]+(?:statemark|donna)\b.*",
    re.IGNORECASE | re.MULTILINE,
)
_SUFFIX = re.compile(r"(\.donna)?\.md$", re.IGNORECASE)
# What can turn a marked fence into a mere example.
_MAY_HIDE = re.compile(
    r"````|~~~|<!--|^(?: {4}|\t)[ \t]*```|```(?:markdown|md)$", re.MULTILINE
)


class Files(Protocol):
    """A project's files, by their paths from its root."""

    def under(self, folder: str) -> Iterator[str]: ...

    def read(self, name: str) -> bytes: ...

    def exists(self, name: str) -> bool: ...


def is_ignored(name: str) -> bool:
    """Whether a name below a workflow folder is hidden, or a folder of third-party packages."""
    return name.startswith(".") or name in ("node_modules", "site-packages")


class LocalFiles:
    """The files on disk. Links are followed only inside the project."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def under(self, folder: str) -> Iterator[str]:
        pending, seen = [folder], set()
        while pending:
            here = pending.pop()
            real = os.path.realpath(self.root / here)
            if real in seen or not is_inside(self.root, Path(real)):
                continue
            seen.add(real)
            with suppress(OSError):
                for entry in sorted(
                    os.scandir(real), key=lambda each: each.is_symlink(), reverse=True
                ):
                    name = posixpath.normpath(f"{here}/{entry.name}")
                    if is_ignored(entry.name):
                        continue
                    if entry.is_dir():
                        pending.append(name)
                    else:
                        yield name

    def read(self, name: str) -> bytes:
        return read_bytes(self.root, name)

    def exists(self, name: str) -> bool:
        return os.path.isfile(self.root / name)


class Entry(NamedTuple):
    """A workflow's name and file, before it is read."""

    name: str
    file: str
    is_scratch: bool = False  # it can be run, but has no module in the output folder
    steps: str | None = None  # how to cut ordinary Markdown, or "" to let it say


def without_suffix(file: str) -> str:
    return normalize("NFC", _SUFFIX.sub("", file))


def split_reference(reference: str) -> tuple[str, str]:
    """The path, and how `#steps=` after it says to cut ordinary Markdown."""
    found = re.fullmatch(
        r"(.+\.md)#steps=(#{2,3}|numbered|[0-9]{0,3})", reference, re.IGNORECASE
    )
    return (found[1], found[2]) if found else (reference, "")


def candidates(project: Project, files: Files) -> list[Entry]:
    """The Markdown files that may be workflows. None of them is opened."""
    scratch = tuple(f"{folder}/" for folder in project.scratch_dirs)
    found: dict[str, Entry] = {}
    for folder in dict.fromkeys([*project.workflow_dirs, *project.scratch_dirs]):
        for file in sorted(files.under(folder)):
            is_output = file.startswith(f"{project.output_dir}/") and file.endswith(
                "/README.md"
            )
            if (
                _SUFFIX.search(file)
                and not posixpath.basename(file).startswith("_")
                and not is_output
            ):
                name = without_suffix(file.removeprefix(f"{folder}/"))
                found.setdefault(file, Entry(name, file, file.startswith(scratch)))
    return sorted(
        found.values(), key=lambda entry: (entry.is_scratch, entry.name, entry.file)
    )


def is_workflow(file: str, files: Files, is_in_folder: bool) -> bool:
    """Whether the file has a config block, or can't be opened and so needs a diagnostic.

    In a workflow folder, a script that is marked `statemark` is enough.
    """
    if file.lower().endswith(".donna.md"):
        return True
    try:
        data = files.read(file)
    except (OSError, Unreadable):
        return True
    # Leniently, so that a workflow in a wrong encoding is found and gets its diagnostic.
    text = text_from(data, errors="replace").lstrip("\ufeff").replace("\0", "")
    text = re.sub(r"\r\n?", "\n", text)
    marks = ({*match[0].lower().split()} for match in MARKED_FENCE.finditer(text))
    if not any(
        words.isdisjoint(("script", "verify", "undo"))
        or (is_in_folder and "statemark" in words)
        for words in marks
    ):
        return False
    if not _MAY_HIDE.search(text) or text.count("\n") > MAX_LINES:
        return True
    from .read.markdown import blocks  # slow to import, and `start` seldom needs it

    return any(
        MARKED_FENCE.match(f"```{token.info}") for token in blocks(text, "fence")
    )
