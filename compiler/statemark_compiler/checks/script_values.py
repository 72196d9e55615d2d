"""The checks of a script that need the workflow's values and their types."""

import re
from collections.abc import Mapping

from statemark.model.types import Type

from ..model import Document
from ..scripts.mistakes import values_as_variables
from ..scripts.values_as_code import values_as_code


def values_in_scripts(document: Document, types: Mapping[str, Type]) -> None:
    texts = {name for name, of in types.items() if not _is_plain(of)}
    for name, origin in document.origins.items():
        if source := origin.script:
            env = getattr(document.workflow.steps.get(name), "env", {})
            findings = [
                *values_as_code(source, texts, env),
                *values_as_variables(source, types, env),
            ]
            for code, at, message, hint in findings:
                document.report(code, origin, source.place_at(at), message, hint)


def _is_plain(of: Type) -> bool:
    """Whether every value of the type means itself, however often it is read."""
    if of.values:
        return all(re.fullmatch(r"[\w./-]+", each) for each in of.values)
    if of.kind == "list" and of.items:
        return _is_plain(of.items)
    return of.kind in ("int", "float", "bool")
