"""Imports point one way: cli → compiler → runtime → standard library."""

import ast
import os
import re
import sys
from importlib.util import resolve_name

import pytest
from kit import END, REPOSITORY, action, script, workflow

COMPILER_LIBRARIES = {
    *("statemark_compiler", "jinja2", "markdown_it", "yaml", "libcst"),
    *("black", "graphviz", "pygraphviz", "rich", "tree_sitter", "tree_sitter_bash"),
}
PURE_LIBRARIES = {
    *("__future__", "collections", "contextlib", "copy", "dataclasses", "difflib"),
    *(
        "enum",
        "functools",
        "hashlib",
        "_blake2",
        "heapq",
        "itertools",
        "json",
        "keyword",
        "math",
    ),
    *("posixpath", "re", "shlex", "textwrap", "types", "typing", "unicodedata"),
}
PURE_OS = {"os.fspath", "os.PathLike", "os.path.join", "os.path.normpath"}


def imports(file):
    """Full names, also of what is imported inside functions."""
    package = ".".join(file.relative_to(REPOSITORY).parts[1:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def packages_used_by(folder):
    files = (REPOSITORY / folder).rglob("*.py")
    return {name.partition(".")[0] for file in files for name in imports(file)}


def test_the_runtime_needs_only_the_standard_library():
    used = packages_used_by("runtime/statemark")
    assert used - sys.stdlib_module_names == {"statemark"}


def test_the_compiler_knows_nothing_of_the_command_line():
    used = packages_used_by("compiler")
    assert "statemark" in used and not used & {"statemark_cli", "click"}


def test_the_engine_reaches_no_io_clock_or_randomness():
    pending = list((REPOSITORY / "runtime/statemark/engine").glob("*.py"))
    seen, impure = set(pending), []
    assert pending
    for file in pending:
        for name in imports(file):
            parts = name.split(".")
            if parts[0] == "statemark":
                module = REPOSITORY / "runtime/statemark" / f"{parts[1]}.py"
                if module.exists() and module not in seen:
                    seen.add(module)
                    pending.append(module)
            elif name == "os":
                impure += set(re.findall(r"\bos\.[\w.]+", file.read_text())) - PURE_OS
            elif parts[0] not in PURE_LIBRARIES:
                impure.append((file.name, name))
    assert impure == []


@pytest.mark.parametrize("command", ["next r1.1 run", "status r1", "resume r1"])
def test_moving_a_run_imports_no_compiler_library(project, command):
    project.add("a", workflow(action("Work", "run"), script("Run", "true"), END))
    project.json("start", "a")
    process = project.spawn(
        *command.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    _, err = process.communicate()
    assert process.returncode == 0, err
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in err.splitlines()
    }
    assert "statemark" in imported and not imported & COMPILER_LIBRARIES
