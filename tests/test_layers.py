"""Imports point one way, and a machine loads only what it uses."""

import ast
import json
import os
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from typing import NamedTuple

import pytest
from kit import END, REPOSITORY, action, script, section, var, workflow

RUNTIME = REPOSITORY / "runtime/statemark"
# A layer imports only those before it.
LAYERS = [
    *("errors", "lazy", "model", "engine", "steps", "migration", "project", "scripts"),
    *("runner", "store", "run", "machine", "worker", "", "testing"),
]
CLI_LAYERS = [
    *("", "arguments", "output", "service", "agents", "drive", "scaffold", "ui"),
    *("commands", "completion", "main", "__main__"),
]
COMPILER_LIBRARIES = {
    *("statemark_compiler", "jinja2", "markdown_it", "yaml", "libcst"),
    *("black", "graphviz", "pygraphviz", "rich"),
}
PURE_LIBRARIES = {
    *("ast", "collections", "contextlib", "dataclasses", "difflib", "functools"),
    *("hashlib", "heapq", "itertools", "json", "keyword", "math", "re", "shlex"),
    *("copy", "enum", "importlib", "operator", "textwrap", "typing", "unicodedata"),
}
PURE_OS = {"os.fspath", "os.PathLike", "os.path.join", "os.path.normpath"}


class Import(NamedTuple):
    module: str
    is_for_types: bool


def modules_in(*folders):
    files = (file for folder in folders for file in (REPOSITORY / folder).rglob("*.py"))
    return {
        ".".join(file.relative_to(REPOSITORY).with_suffix("").parts[1:]).removesuffix(
            ".__init__"
        ): file
        for file in files
    }


MODULES = modules_in("runtime", "compiler", "cli")
OF_RUNTIME = {
    name.partition(".")[2]: file
    for name, file in modules_in("runtime/statemark").items()
}


def imports(file):
    """Also those inside functions, and those that are only for type checkers."""
    package = ".".join(file.relative_to(REPOSITORY).parts[1:-1])
    tree = ast.parse(file.read_text(encoding="utf-8"))
    typed = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for inner in node.body
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name, node in typed) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                inner = f"{module}.{alias.name}"
                yield Import(inner if inner in MODULES else module, node in typed)


def packages_used_by(folder):
    files = modules_in(folder).values()
    return {each.module.partition(".")[0] for file in files for each in imports(file)}


def test_the_runtime_needs_only_the_standard_library():
    used = packages_used_by("runtime/statemark")
    assert used - sys.stdlib_module_names == {"statemark"}


def test_spans_need_only_the_api_of_opentelemetry():
    files = modules_in("runtime/statemark_otel").values()
    used = {each.module for file in files for each in imports(file)}
    assert not any(name.startswith("opentelemetry.sdk") for name in used)
    packages = packages_used_by("runtime/statemark_otel") - sys.stdlib_module_names
    assert packages == {"opentelemetry", "statemark", "statemark_otel"}


def test_the_compiler_knows_nothing_of_the_command_line():
    used = packages_used_by("compiler")
    assert "statemark" in used and not used & {"statemark_cli", "click"}


def test_each_layer_of_the_runtime_imports_only_those_below_it():
    def level(name):
        return LAYERS.index(name.partition(".")[0])

    upward = [
        (name, each.module)
        for name, file in OF_RUNTIME.items()
        for each in imports(file)
        if each.module in MODULES and level(each.module.partition(".")[2]) > level(name)
    ]
    assert upward == []


def test_no_imports_form_a_cycle():
    graph = {
        name: {e.module for e in imports(file) if not e.is_for_types} & MODULES.keys()
        for name, file in MODULES.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_each_layer_of_the_command_line_imports_only_those_below_it():
    def level(name):
        return CLI_LAYERS.index(name.partition(".")[2].partition(".")[0])

    of_cli = modules_in("cli")
    upward = [
        (name, each.module)
        for name, file in of_cli.items()
        for each in imports(file)
        if each.module in of_cli and level(each.module) > level(name)
    ]
    assert upward == []


def test_only_the_back_ends_of_the_command_line_touch_a_runner():
    touching = {
        name.partition(".")[2]
        for name, file in modules_in("cli").items()
        if any(
            each.module.endswith((".runner", "runner.local")) for each in imports(file)
        )
        or any(
            isinstance(node, ast.Attribute) and node.attr == "runner"
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        )
    }
    assert touching == {"service.backend", "service.local", "service.temporal"}


def test_the_rules_reach_no_io_clock_or_randomness():
    impure = []
    for name, file in OF_RUNTIME.items():
        if LAYERS.index(name.partition(".")[0]) > LAYERS.index("migration"):
            continue
        for module, _ in imports(file):
            if module == "os":
                impure += set(re.findall(r"\bos\.[\w.]+", file.read_text())) - PURE_OS
            elif module.partition(".")[0] not in (*PURE_LIBRARIES, "statemark"):
                impure.append((name, module))
    assert impure == []


def python(project, code):
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=project.root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


SMALL = workflow(
    action("Count", "pick", text=f"Count {var('what')}.", outputs={"n": "int"}),
    section("Pick", "branch", when=[{"if": "n > 1", "goto": "end"}], otherwise="count"),
    END,
    inputs={"what": "str"},
)
USE = """
from generated.w import MACHINE
run = MACHINE().start(what="sheep")
assert run.next("pick", n=2).status == "finished"
"""


@pytest.mark.parametrize("also", ["settings", "text"])
def test_a_small_machine_loads_a_small_core(project, also):
    project.add("w", SMALL)
    use = USE + "assert 'sheep' in MACHINE().start(what='sheep').text\n" * (
        also == "text"
    )
    if also == "settings":
        project.write("statemark.toml", "max_shown = 4000\n")
    project.json("compile")
    report = "import json, sys; print(json.dumps(list(sys.modules)))"
    loaded = set(json.loads(python(project, use + report)))
    ours = {name: MODULES[name] for name in loaded if name.startswith("statemark")}
    kinds = {file.stem for name, file in ours.items() if ".steps." in name}
    assert kinds == {"request_action", "branch", "finish"}
    assert not loaded & {"sqlite3", "subprocess", "fcntl", "asyncio"}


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
    assert "statemark" in imported and not imported & {*COMPILER_LIBRARIES, "asyncio"}


def test_a_command_imports_no_other_command(project):
    project.add("a", workflow(action("Work", "end"), END))
    project.json("start", "a")
    code = (
        "import sys; from statemark_cli.main import run;"
        "assert run(['next', 'r1.1', 'end']) == 0; print(*sys.modules)"
    )
    loaded = python(project, code).splitlines()[-1].split()
    commands = {name.rpartition(".")[2] for name in loaded if "cli.commands." in name}
    assert commands == {"common", "run"}
