"""Generated modules as text, and loading them without importing them."""

import re
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, Protocol

from ..engine.effects import Linked, Listed
from ..engine.heap import Heap, Key, text_key
from ..model import headers
from ..model.workflow import Workflow

# The version of what a generated module may expect of the runtime.
INTERFACE = 4

HANDLERS_MARK = "\n# What an application implements to answer the steps.\n"

_RUNTIME_IMPORT = re.compile(
    r"^(import statemark|from \.+ import _statemark) as sm$", re.MULTILINE
)
_RUNTIME = __name__.removesuffix(".project.modules")
_MOST_LOADED = 512
_loaded: dict[Key, Workflow] = {}


def to_code(text: str) -> CodeType:
    """Compile a module's machine, less its import of the runtime, which `load` supplies."""
    machine = _RUNTIME_IMPORT.sub("", text.partition(HANDLERS_MARK)[0], count=1)
    return compile(machine, "<workflow module>", "exec", dont_inherit=True)


def load(key: Key, code_of: Callable[[Key], CodeType]) -> Workflow:
    """The workflow of the module with this key. `code_of` is asked only if it is not cached."""
    workflow = _loaded.get(key)
    if workflow is None:
        namespace: dict[str, Any] = {
            "__name__": "workflow",
            "sm": sys.modules[_RUNTIME],
        }
        exec(code_of(key), namespace)  # noqa: S102 - this is what importing it would do
        workflow = remember(key, namespace["MACHINE"].workflow)
    return workflow


def load_from(heap: Heap, key: Key) -> Workflow:
    return load(key, lambda key: to_code(heap.text(key)))


def load_text(text: str) -> Workflow:
    return load(text_key(text), lambda _: to_code(text))


def remember(key: Key, workflow: Workflow) -> Workflow:
    if len(_loaded) >= _MOST_LOADED:
        _loaded.clear()
    return _loaded.setdefault(key, workflow)


class Loader(Protocol):
    def link(self, reference: str) -> Linked:
        """The module of the workflow with this name or path, and those of its callees."""

    def tagged(self) -> list[Listed]: ...


def link_with(text: str, find: Callable[[str], str]) -> Linked:
    """A module's text with those of all its callees, which `find` gives by name."""
    workflow = load_text(text)
    texts, pending = {workflow.name: text}, [workflow]
    while pending:
        for name in pending.pop().callees:
            if name not in texts:
                texts[name] = find(name)
                pending.append(load_text(texts[name]))
    return {"name": workflow.name, "file": source_file(text), "modules": texts}


def source_file(text: str) -> str:
    header = headers.header_of(text)
    return header.sources[0] if header else "?"
