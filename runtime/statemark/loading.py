"""Finding workflows by name, for a call or a `workflow` value."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Protocol

from . import modules
from .engine.effects import Linked, Listed
from .errors import Refused, did_you_mean
from .headers import header_of
from .naming import module_parts
from .parts import Workflow
from .project import Project


class Loader(Protocol):
    def link(self, reference: str) -> Linked:
        """The module of the workflow with this name or path, and those of its callees."""

    def tagged(self) -> list[Listed]: ...


def link_with(text: str, find: Callable[[str], str]) -> Linked:
    """`text` is a module, and `find` gives the module of a callee."""
    workflow = modules.load_text(text)
    texts, pending = {workflow.name: text}, [workflow]
    while pending:
        for name in pending.pop().callees:
            if name not in texts:
                texts[name] = find(name)
                pending.append(modules.load_text(texts[name]))
    return {"name": workflow.name, "file": source_file(text), "modules": texts}


def source_file(text: str) -> str:
    header = header_of(text)
    return header.sources[0] if header else "?"


def listed(workflow: Workflow, file: str) -> Listed:
    tags = list(workflow.tags)
    return {
        "name": workflow.name,
        "file": file,
        "tags": tags,
        "summary": workflow.summary,
    }


def read_module(path: Path) -> str | None:
    """The file's text, if it is a generated module."""
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None
    return text if header_of(text) else None


class GeneratedLoader:
    """Takes workflows from a folder of generated modules, as they are there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def by_name(self, name: str) -> str | None:
        base = self.folder.joinpath(*module_parts(name))
        # A workflow that has a folder of the same name beside it is that package.
        return read_module(base / "__init__.py") or read_module(base.with_suffix(".py"))

    def texts(self) -> Iterator[str]:
        return filter(None, map(read_module, sorted(self.folder.rglob("*.py"))))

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


class DefaultLoader(GeneratedLoader):
    """Generated modules first; then the compiler, if it is installed, for other files."""

    def __init__(self, folder: Path, project: Project) -> None:
        super().__init__(folder)
        self.project = project

    @cached_property
    def _compiler(self) -> Loader | None:
        from importlib.metadata import entry_points

        found = (
            each.load()(self.project)
            for each in entry_points(group="statemark.loaders")
        )
        return next(found, None)

    def listing(self) -> list[Listed]:
        """With the workflows that are compiled only when a run asks for them."""
        return super().listing() + getattr(self._compiler, "listing", list)()

    def tagged(self) -> list[Listed]:
        return [each for each in super().listing() if each["tags"]]

    def link(self, reference: str) -> Linked:
        try:
            return super().link(reference)
        except Refused as refusal:
            if refusal.code != "unknown-workflow" or self._compiler is None:
                raise
            return self._compiler.link(reference)
