"""Finding workflows by name, for a call or a `workflow` value."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.effects import Linked, Listed
from ..errors import Refused, did_you_mean
from ..model.headers import Header, digest, header_of, sections_of
from ..model.names import module_parts
from ..model.workflow import Workflow
from . import modules
from .files import read_text
from .modules import Loader, link_with, source_file
from .root import Project

if TYPE_CHECKING:  # importing it would load tempfile, shutil and three compressors
    from importlib.resources.abc import Traversable


def listed(workflow: Workflow, file: str) -> Listed:
    name, tags = workflow.name, list(workflow.tags)
    return {"name": name, "file": file, "tags": tags, "summary": workflow.summary}


def _python_files(folder: "Traversable") -> Iterator["Traversable"]:
    """The Python files below the folder. It is walked by hand, as it may be in a zip."""
    entries = folder.iterdir() if folder.is_dir() else ()
    for entry in sorted(entries, key=lambda each: each.name):
        if entry.name.endswith(".py"):
            yield entry
        elif not os.path.islink(str(entry)):
            yield from _python_files(entry)


def read_module(path: "Traversable") -> str | None:
    """The file's text, if it is a generated module."""
    try:
        text = path.read_text(encoding="utf-8")
    except (KeyError, OSError, ValueError):
        return None
    return text if header_of(text) else None


class GeneratedLoader:
    """Takes workflows from a folder of generated modules, as they are there."""

    def __init__(
        self, folder: "Traversable", imported: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        self.imported = imported or {}  # these count for more than their files

    def by_name(self, name: str) -> str | None:
        if name in self.imported:
            return self.imported[name]
        base = "/".join(module_parts(name))
        # A workflow that has a folder of the same name beside it is that package.
        files = (self.folder / f"{base}{end}" for end in ("/__init__.py", ".py"))
        return next(filter(None, map(read_module, files)), None)

    def texts(self) -> Iterator[str]:
        return filter(None, map(read_module, _python_files(self.folder)))

    def find(self, reference: str) -> str:
        text = self.by_name(reference)
        if text and modules.load_text(text).name == reference:
            return text
        for text in self.texts():
            if source_file(text) == reference.removeprefix("@/"):
                return text
        hint = did_you_mean(
            reference, (modules.load_text(each).name for each in self.texts())
        )
        raise Refused("unknown-workflow", f"There is no workflow `{reference}`.{hint}")

    def link(self, reference: str) -> Linked:
        return link_with(self.find(reference), self.find)

    def listing(self) -> list[Listed]:
        return [
            listed(modules.load_text(text), source_file(text)) for text in self.texts()
        ]

    def tagged(self) -> list[Listed]:
        return [each for each in self.listing() if each["tags"]]


def compiler_for(project: Project) -> Loader | None:
    """The compiler's loader, if the compiler is installed."""
    from importlib.metadata import entry_points  # slow to load

    found = (each.load()(project) for each in entry_points(group="statemark.loaders"))
    return next(found, None)


class DefaultLoader(GeneratedLoader):
    """Takes generated modules first, and asks the compiler, if it is installed, for other files."""

    def __init__(
        self,
        folder: "Traversable",
        project: Project,
        imported: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(folder, imported)
        self.project = project

    @cached_property
    def _compiler(self) -> Loader | None:
        return compiler_for(self.project)

    def listing(self) -> list[Listed]:
        """Every workflow, with those that are compiled only when a run asks for them."""
        return super().listing() + getattr(self._compiler, "listing", list)()

    def tagged(self) -> list[Listed]:
        has_modules = "python" in self.project.emit
        listing = super().listing() if has_modules else self.listing()
        return [each for each in listing if each["tags"]]

    def link(self, reference: str) -> Linked:
        try:
            return super().link(reference)
        except Refused as refusal:
            if refusal.code != "unknown-workflow" or self._compiler is None:
                raise
            return self._compiler.link(reference)


def is_from_present_sources(header: Header, root: Path) -> bool:
    try:
        texts = [read_text(root, name) for name in header.sources]
    except (OSError, Refused):
        return False
    if header.sections:
        return header.sections == sections_of(texts)
    return header.whole_hash == digest(*texts)
