"""The imports of a handlers file: those it has, and those that new methods need."""

import ast
import sys
from collections.abc import Iterator, Sequence

import libcst as cst

from .layout import formatted

_Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


class Imports:
    """`module` is the generated module. `generated` is what the file takes from it."""

    def __init__(self, tree: ast.Module, module: str) -> None:
        self.module = module
        self._local: dict[tuple[str, str], str] = {}
        self._missing: dict[str, list[str]] = {}
        self._taken: set[str] = set()
        self._originals: dict[str, str] = {}
        self.generated: dict[str, str] = {}
        for node in _module_level(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = self._origin(node)
                for alias in node.names:
                    local = alias.asname or alias.name
                    self._taken.add(local)
                    self._originals[local] = alias.name
                    if origin == module and alias.name != "*":
                        self.generated[local] = alias.name
                    # One under an `if` may be missing at run time.
                    if node in tree.body:
                        self._local[origin, alias.name] = local
            elif isinstance(
                node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
            ):
                self._taken.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._taken.add(node.id)

    def _origin(self, node: ast.Import | ast.ImportFrom) -> str:
        if isinstance(node, ast.Import):
            return ""
        # The file may reach the generated module relatively, or from an outer package.
        if f".{node.module}".endswith(f".{self.module}"):
            return self.module
        return "." * node.level + (node.module or "")

    def original_name(self, node: ast.expr) -> str:
        """The last part of a name, as it was before any `as`."""
        text = ast.unparse(node)
        return self._originals.get(text, text).rpartition(".")[2]

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def need(self, origin: str, name: str, alias: str | None = None) -> str:
        """What the file calls this. With no `origin`, `name` is a module."""
        if (origin, name) not in self._local:
            local = self._local[origin, name] = self.free_name(alias or name)
            spelt = name if local == name else f"{name} as {local}"
            self._missing.setdefault(origin, []).append(spelt)
        return self._local[origin, name]

    def added_to(self, statements: Sequence[_Statement]) -> list[_Statement]:
        body = list(statements)
        for origin, names in sorted(self._missing.items()):
            if not self._merge(body, origin, names):
                self._insert(body, _statement(origin, names))
        return body

    def _merge(self, body: list[_Statement], origin: str, names: list[str]) -> bool:
        """Add to an import of the same module, unless that would disturb a comment."""
        for index, old in enumerate(body):
            node = _as_import(old)
            if not isinstance(node, ast.ImportFrom) or self._origin(node) != origin:
                continue
            if not {"#", "*", ";"} & set(_code(old)):
                spelt = "." * node.level + (node.module or "")
                new = _statement(spelt, [*map(ast.unparse, node.names), *names])
                body[index] = new.with_changes(leading_lines=old.leading_lines)
                return True
        return False

    def _insert(self, body: list[_Statement], new: _Statement) -> None:
        """Among the imports at the top, in the usual groups."""
        first = int(bool(body) and _is_docstring(body[0]))
        place, at = self._place(new), first
        while (
            at < len(body) and _as_import(body[at]) and self._place(body[at]) <= place
        ):
            at += 1
        is_apart = at > 0 and (at == first or self._place(body[at - 1])[0] != place[0])
        blank = [cst.EmptyLine()]
        if at < len(body) and _as_import(body[at]):
            following = body[at]
            if self._place(following)[0] != place[0]:
                lines = following.leading_lines or blank
                body[at] = following.with_changes(leading_lines=lines)
            elif is_apart and not any(each.comment for each in following.leading_lines):
                body[at] = following.with_changes(leading_lines=[])
        elif at < len(body) and not body[at].leading_lines:
            body[at] = body[at].with_changes(leading_lines=blank * 2)
        body.insert(at, new.with_changes(leading_lines=blank * is_apart))

    def _place(self, statement: _Statement) -> tuple[int, bool, str]:
        node = _as_import(statement)
        assert node is not None
        name = self._origin(node) or node.names[0].name
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names:
            group = int(top != "__future__")
        else:
            group = 3 if top in ("", self.module.partition(".")[0]) else 2
        return group, isinstance(node, ast.ImportFrom), name


def _module_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _module_level(child)


def _statement(origin: str, names: list[str]) -> _Statement:
    listed = ", ".join(
        sorted(names, key=lambda name: (not name.isupper(), name.lower()))
    )
    start = f"from {origin} " if origin else ""
    return cst.parse_statement(formatted(f"{start}import {listed}\n"))


def _code(statement: _Statement) -> str:
    return cst.Module([statement.with_changes(leading_lines=[])]).code


def _as_import(statement: _Statement) -> ast.Import | ast.ImportFrom | None:
    if not isinstance(statement, cst.SimpleStatementLine):
        return None
    node = ast.parse(_code(statement)).body[0]
    return node if isinstance(node, ast.Import | ast.ImportFrom) else None


def _is_docstring(statement: _Statement) -> bool:
    return cst.Module([statement]).get_docstring() is not None
