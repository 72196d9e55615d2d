"""Histories hold the names of changed rules, and one module lists them all."""

import ast

from kit import REPOSITORY
from statemark_temporal.patches import NEWER_THAN_FORKS, OLDER_THAN_FORKS


def names_asked_for():
    for file in (REPOSITORY / "runtime").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            function = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if function.endswith(".patched") and function != "workflow.patched":
                (name,) = call.args
                is_choice = isinstance(name, ast.IfExp)
                names = (name.body, name.orelse) if is_choice else (name,)
                yield from map(ast.literal_eval, names)


def test_every_rule_that_is_asked_for_is_listed_once():
    listed = [*OLDER_THAN_FORKS, *NEWER_THAN_FORKS]
    assert sorted(listed) == sorted(set(names_asked_for()))
