"""A script runs as its file would in a terminal at the root, and says why if it can't."""

import shutil

import pytest
from kit import END, script, section, var, workflow
from statemark import Store


@pytest.fixture(params=["stored", "in memory"])
def run(request, project):
    """Gives a script's two streams. In memory its file lies outside the project."""

    def run(code, language="bash", value="", **keys):
        step = script(
            "Run",
            code,
            "tell",
            "tell",
            save_stdout_to="out",
            save_stderr_to="err",
            language=language,
            **keys,
        )
        tell = section(
            "Tell", "request_action", f'{var("out")} {var("err")} {{{{ goto("end") }}}}'
        )
        project.add("w", workflow(step, tell, END, inputs={"value": "str"}))
        machine = project.module("w").MACHINE()
        with Store(project.root / ".statemark") as store:
            kept = store if request.param == "stored" else None
            started = machine.start(value=value, store=kept)
            return started.get("out"), started.get("err")

    return run


needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")


@pytest.mark.parametrize(
    "language, line, reason",
    [
        ("nolang", "", "`nolang` is not on PATH"),
        ("bash", "#!/no/shell", "`/no/shell` does not exist"),
        ("bash", "#!/usr/bin/env noshell", "`noshell` is not on PATH"),
        ("bash", "#!/usr/bin/env -S noshell -e", "`noshell` is not on PATH"),
    ],
)
def test_a_missing_interpreter_is_named(run, language, line, reason):
    _, errors = run(f"{line}\ntrue", language, allow=["unknown-interpreter"])
    assert f"the interpreter {reason}" in errors


@pytest.mark.parametrize(
    "value, reason",
    [("x" * 3_000_000, "$TEXT is too large"), ("a\0b", "$TEXT has a NUL")],
    ids=["large", "NUL"],
)
def test_a_value_that_the_environment_cannot_hold_is_named(run, value, reason):
    out, err = run("echo ran", value=value, env={"TEXT": "value"})
    assert not out and reason in err and "use `var`" in err


@pytest.mark.parametrize("line", ["", "#!/usr/bin/env -S python3 -u\n"])
def test_python_imports_from_the_root_and_its_children_do_not(project, run, line):
    project.write("mine.py", "WORD = 'found'")
    code = """\
import os, subprocess, sys
os.chdir("/")
import mine
child = subprocess.run([sys.executable, "-c", "import mine"], capture_output=True)
print(mine.WORD, child.returncode, os.path.dirname(__file__) in sys.path)"""
    assert run(line + code, "python", allow=["script-folder"]) == (
        "found 1 False\n",
        "",
    )


def test_python_is_a_main_module_with_a_file(run):
    code = """\
"Its docstring."
from __future__ import annotations
import multiprocessing, sys
def double(n): return 2 * n
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(double, [2]), __doc__, sys.argv == [__file__], __file__[-3:])
    1 / 0"""
    out, err = run(code, "python")
    assert out == "[4] Its docstring. True .py\n"
    assert err.count("File ") == 1 and "line 8" in err and "1 / 0" in err


def test_a_file_has_its_languages_extension(run):
    assert run('echo "${0##*.}"')[0] == "sh\n"


@needs_node
@pytest.mark.parametrize("package", ["{}", '{"type": "module"}'])
@pytest.mark.parametrize(
    "code",
    [
        'import a from "a"; import b from "./b.cjs"; import c from "c"; await console.log(a, b, c)',
        (
            'const text = `\nimport x from "y"`\n'
            'if (require.main === module) console.log(require("a"), require("./b.cjs"), require("c"))'
        ),
    ],
    ids=["import", "require"],
)
def test_javascript_finds_the_projects_modules(project, run, package, code):
    project.write("package.json", package)
    project.write("node_modules/a/index.js", "module.exports = 'a'")
    project.write("b.cjs", "module.exports = 'b'")
    project.write("../node_modules/c/index.js", "module.exports = 'c'")
    assert run(code, "js") == ("a b c\n", "")
    assert project.read("b.cjs") and project.read("node_modules/a/index.js")
    assert not list(project.root.glob(".statemark/*-jobs/*"))
