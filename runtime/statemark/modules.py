"""Generated modules as text, and loading them without importing them."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from .errors import Refused
from .files import read_text
from .headers import Header, digest
from .heap import Key, text_key
from .parts import Workflow

# The version of what a generated module may expect of the runtime.
INTERFACE = 1

HANDLERS_MARK = "\n# What an application implements to answer the steps.\n"

_RUNTIME_IMPORT = re.compile(
    r"^(import statemark|from \.+ import _statemark) as sm$", re.MULTILINE
)
_MOST_LOADED = 512
_loaded: dict[Key, Workflow] = {}


def is_from_present_sources(header: Header, root: Path) -> bool:
    try:
        return header.source_hash == digest(
            *(read_text(root, name) for name in header.sources)
        )
    except (OSError, Refused):
        return False


def to_code(text: str) -> CodeType:
    """The machine alone, for this copy of the runtime whether it was vendored or not."""
    machine = _RUNTIME_IMPORT.sub("", text.partition(HANDLERS_MARK)[0], count=1)
    return compile(machine, "<workflow module>", "exec", dont_inherit=True)


def load(key: Key, code_of: Callable[[Key], CodeType]) -> Workflow:
    workflow = _loaded.get(key)
    if workflow is None:
        namespace: dict[str, Any] = {
            "__name__": "workflow",
            "sm": sys.modules[__package__],
        }
        exec(code_of(key), namespace)  # noqa: S102 - this is what importing it would do
        workflow = remember(key, namespace["MACHINE"].workflow)
    return workflow


def load_text(text: str) -> Workflow:
    return load(text_key(text), lambda _: to_code(text))


def remember(key: Key, workflow: Workflow) -> Workflow:
    if len(_loaded) >= _MOST_LOADED:
        _loaded.clear()
    return _loaded.setdefault(key, workflow)
