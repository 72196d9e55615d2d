"""What a part says, apart from how it is worded."""

import ast
from typing import Any

from ..versions import as_data


def meaning(part: Any) -> Any:
    """Its substance, whatever the spacing, quotes and brackets of its expressions."""
    return as_data(part, _syntax)


def _syntax(source: str) -> str:
    try:
        return ast.dump(ast.parse(f"({source}\n)", mode="eval"))
    except (SyntaxError, RecursionError):
        return source


def differs(old: Any, new: Any) -> bool:
    # By `repr`, as 1, 1.0 and True are equal and yet reach a script as different text.
    return repr(_sorted(meaning(old))) != repr(_sorted(meaning(new)))


def _sorted(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _sorted(data[key]) for key in sorted(data)}
    return [*map(_sorted, data)] if isinstance(data, list) else data
