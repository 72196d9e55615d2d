"""Write an application's handlers class, or add to it what a changed workflow needs."""

import ast
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst
from statemark import Refused
from statemark.errors import listing
from statemark.model.names import TYPE_NAMES
from statemark.model.workflow import Workflow

from ..expressions.literals import docstring, literal
from .layout import formatted
from .typed import Interface, Signature, class_name

_Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


class Imports:
    """The imports that a handlers file has, and those that new methods need.

    `module` is the generated module. `generated` is what the file takes from it.
    """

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
        """Import the name if need be, and return what the file calls it. With no `origin` it is a module."""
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
        """Insert an import among those at the top, in the usual groups."""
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


_Method = ast.FunctionDef | ast.AsyncFunctionDef


class Stubs(NamedTuple):
    """A file's new content, and what its owner should know."""

    content: bytes
    class_name: str
    added: list[str]  # methods
    unused: list[str]  # handlers that no step needs
    changed: dict[str, str]  # the right return type of each handler that has another
    changed_functions: dict[str, str]  # the right signature, for a function step
    stale_imports: list[str]  # types that the module no longer has


def update(source: bytes, workflow: Workflow, module: str, chosen: str | None) -> Stubs:
    """Add what is missing to a file's content, which may be empty. Nothing is removed.

    `module` is the import name of the generated module. `chosen` names the class, where it can't be told.
    """
    tree, original = _parse(source)
    interface = Interface(workflow, set())
    wanted = interface.signatures
    protocol = f"{class_name(workflow)}Handlers"
    imports = Imports(tree, module)
    classes = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
    name = chosen or _find_class(classes, protocol, wanted, imports)
    members = _members(name, classes) if name else {}
    methods = {key: each for key, each in members.items() if isinstance(each, _Method)}
    needed = {each.method for each in wanted}
    kinds = {type(each) for key, each in methods.items() if key in needed}
    keyword = "async def" if kinds == {ast.AsyncFunctionDef} else "def"

    missing = [each for each in wanted if each.method not in members]
    text = "\n".join(_method(each, keyword, imports) for each in missing)
    body = list(original.body)
    if name not in classes:
        name = name or imports.free_name(f"{class_name(workflow)}Agent")
        summary = docstring(f"Answers the steps of the workflow `{workflow.name}`.")
        head = f"class {name}({imports.need(module, protocol)}):\n    {summary}\n"
        new = cst.parse_statement(formatted(f"{head}\n{text}"))
        body.append(new.with_changes(leading_lines=[cst.EmptyLine()] * 2))
    elif missing:
        at, found = [
            (index, each)
            for index, each in enumerate(body)
            if isinstance(each, cst.ClassDef) and each.name.value == name
        ][-1]
        body[at] = _extended(found, text)

    content = source
    if missing or name not in classes:
        if original.body and original.bytes != source:
            raise Refused("bad-file", "its layout can't be kept. Format it first.")
        result = original.with_changes(
            body=imports.added_to(body), has_trailing_newline=True
        )
        try:
            content = result.bytes
        except UnicodeEncodeError:
            message = f"its encoding, {result.encoding}, can't hold the new methods."
            raise Refused("bad-file", message) from None
    present = [each for each in wanted if each.method in methods]
    return Stubs(
        content,
        name,
        [each.method for each in missing],
        [key for key, each in methods.items() if key not in needed and _handles(each)],
        {
            each.method: each.returns
            for each in present
            if not each.step.is_function
            and _differs(methods[each.method], each, imports)
        },
        {
            each.method: f"({', '.join(each.parameters)}) -> {each.returns}"
            for each in present
            if each.step.is_function and _misfits(methods[each.method], each)
        },
        [each for each in imports.generated.values() if each not in interface.exported],
    )


def _parse(source: bytes) -> tuple[ast.Module, cst.Module]:
    try:
        return ast.parse(source), cst.parse_module(source)
    except SyntaxError as error:
        cause = error.msg + (f" (line {error.lineno})" if error.lineno else "")
    except (cst.ParserSyntaxError, ValueError, RecursionError) as error:
        cause = str(error)
    raise Refused("bad-file", f"it does not parse as Python: {cause}.")


def _find_class(
    classes: dict[str, ast.ClassDef],
    protocol: str,
    wanted: list[Signature],
    imports: Imports,
) -> str | None:
    """The class that extends the protocol, or else the one with the most handlers."""
    scores = {}
    for name, node in classes.items():
        bases = [imports.original_name(base) for base in node.bases]
        members = _members(name, classes)
        if protocol in bases:
            scores[name] = len(wanted) + 1
        elif not any(base.endswith("Handlers") for base in bases):
            scores[name] = sum(
                _handles(members.get(each.method), loosely=True) for each in wanted
            )
    best = [name for name, score in scores.items() if 0 < score == max(scores.values())]
    if len(best) > 1:
        message = f"several classes fit: {listing(best)}. Name one with --class."
        raise Refused("bad-file", message)
    return best[0] if best else None


def _members(name: str, classes: dict[str, ast.ClassDef]) -> dict[str, ast.AST]:
    """What a class defines, with what it inherits from classes of the same file."""
    members: dict[str, ast.AST] = {}
    if name in classes:
        others = {key: each for key, each in classes.items() if key != name}
        for base in reversed(classes[name].bases):
            members |= _members(ast.unparse(base), others)
        for node in classes[name].body:
            if isinstance(node, _Method):
                members[node.name] = node
            elif isinstance(node, ast.Assign):
                members |= {ast.unparse(each): node for each in node.targets}
            elif isinstance(node, ast.AnnAssign):
                members[ast.unparse(node.target)] = node
    return members


def _handles(node: ast.AST | None, loosely: bool = False) -> bool:
    """Whether a member looks like a handler, and not like a helper."""
    if not isinstance(node, _Method) or node.name.startswith("_"):
        return False
    parameters = [*node.args.posonlyargs, *node.args.args]
    if len(parameters) != 2:
        return False
    if annotation := parameters[1].annotation:
        return "Request" in ast.unparse(annotation) or loosely
    return loosely or parameters[1].arg in ("step", "request")


def _differs(method: _Method, signature: Signature, imports: Imports) -> bool:
    """Whether the method's return type names other choices than the step has. `str` names none."""
    step = signature.step
    names = {literal(to): literal(step.choice_named(to) or to) for to in step.choices}
    named = {names.get(each, each) for each in _choices(method.returns, imports)}
    return bool(named) and named != {*map(literal, signature.plain), *signature.classes}


def _misfits(method: _Method, signature: Signature) -> bool:
    """Whether a function can't be called with its step's reads, or returns nothing that it owes."""
    given, wanted = method.args, signature.keywords.keys()
    positional = [*given.posonlyargs, *given.args]
    takes = {each.arg for each in (*positional[2:], *given.kwonlyargs)}
    needs = {each.arg for each in positional[2 : len(positional) - len(given.defaults)]}
    needs |= {
        each.arg
        for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
        if default is None
    }
    returns = ast.unparse(method.returns) if method.returns else ""
    return bool(
        needs - wanted
        or (wanted - takes and not given.kwarg)
        or (signature.classes and returns == "None")
    )


def _choices(node: ast.AST | None, imports: Imports) -> Iterator[str]:
    match node:
        case ast.Constant(str(text)):  # an annotation in quotes
            try:
                yield from _choices(ast.parse(text.strip(), mode="eval"), imports)
            except SyntaxError:
                return
        case ast.Subscript(value, inner) if imports.original_name(value) == "Literal":
            constants = (n for n in ast.walk(inner) if isinstance(n, ast.Constant))
            yield from (literal(each.value) for each in constants)
        case ast.Name() | ast.Attribute():
            name = imports.original_name(node)
            if name in imports.generated.values() or "To" in name:
                yield name
        case ast.AST():
            for child in ast.iter_child_nodes(node):
                yield from _choices(child, imports)


def _method(signature: Signature, keyword: str, imports: Imports) -> str:
    local = signature._replace(
        request=_imported(signature.request, imports),
        keywords={
            name: _imported(spelt, imports)
            for name, spelt in signature.keywords.items()
        },
    )
    returns = _imported(signature.returns, imports)
    return (
        f"    {keyword} {local.method}({', '.join(local.parameters)}) -> {returns}:\n"
        f"        {signature.docstring}\n"
        "        raise NotImplementedError\n"
    )


def _imported(annotation: str, imports: Imports) -> str:
    """An annotation of the generated module, in the names that the file has for its parts."""
    tree = ast.parse(annotation, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in ("Any", "Literal"):
            node.id = imports.need("typing", node.id)
        elif isinstance(node, ast.Name) and node.id not in TYPE_NAMES:
            node.id = imports.need(imports.module, node.id)
    return ast.unparse(tree)


def _extended(node: cst.ClassDef, methods: str) -> cst.ClassDef:
    holder = cst.parse_statement(formatted(f"class Holder:\n{methods}"))
    new = [
        each.with_changes(leading_lines=[cst.EmptyLine(indent=False)])
        for each in cst.ensure_type(holder, cst.ClassDef).body.body
    ]
    block = node.body
    if isinstance(block, cst.SimpleStatementSuite):  # `class Mine: ...`
        line = cst.SimpleStatementLine(block.body)
        block = cst.IndentedBlock([line], header=block.trailing_whitespace)
    return node.with_changes(body=block.with_changes(body=[*block.body, *new]))
