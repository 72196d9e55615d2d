"""Laying out a script's file so that its interpreter treats it as one at the project's root."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_EXTENSIONS = {
    **dict.fromkeys(("bash", "sh", "dash", "ash", "ksh"), ".sh"),
    **dict.fromkeys(("python", "pypy"), ".py"),
    **dict.fromkeys(("node", "nodejs"), ".cjs"),
    **dict.fromkeys(("deno", "bun", "tsx", "ts-node"), ".ts"),
    "fish": ".fish",
    "go": ".go",
    "julia": ".jl",
    "lua": ".lua",
    "perl": ".pl",
    "php": ".php",
    "pwsh": ".ps1",
    "Rscript": ".R",
    "ruby": ".rb",
    "swift": ".swift",
    "zsh": ".zsh",
}
_RUNS_SOMETHING_ELSE = re.compile(r"-[bBdEiIOPqRsSuvx]*[cm]")
_CHECK_SECONDS = 30

# PYTHONPATH would reach the script's children too. This imports only `sys`, which no
# module of the project can shadow, and leaves no name or traceback frame of its own.
_RUN_PYTHON = """\
def run():
    import sys
    names = globals()
    del names["run"]
    _, root, path = sys.argv
    sys.argv[:] = [path]
    if sys.path[0] == "":
        sys.path[0] = root
    names["__file__"] = path
    with open(path, "rb") as file:
        source = file.read()
    try:
        exec(compile(source, path, "exec"), names)
    except Exception as error:
        error.__traceback__ = sys.exc_info()[2].tb_next
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)
run()
"""


def lay_out(stem: Path, argv: list[str], source: str, root: Path) -> list[str]:
    """Write the script to a file named after `stem`. Gives the command that runs it."""
    if argv == ["python"]:
        argv = [shutil.which("python3") or shutil.which("python") or sys.executable]
    at, extension = _language(argv)
    file = stem.with_suffix(extension)
    if extension in (".cjs", ".ts"):
        file = _link_project(stem, root) / f"statemark-{file.name}"
    write_private(file, source)
    file.chmod(0o700)  # so that it can run itself again, as in `flock lock "$0"`
    if extension == ".cjs" and not _is_commonjs(argv[: at + 1], file, root):
        file = file.rename(file.with_suffix(".mjs"))
    is_python = extension == ".py" and at >= 0
    if is_python and not any(map(_RUNS_SOMETHING_ELSE.match, argv[at + 1 :])):
        return [*argv, "-c", _RUN_PYTHON, str(root), str(file)]
    return [*argv, str(file)]


def write_private(file: Path, text: str) -> None:
    with open(file, "xb", opener=lambda path, how: os.open(path, how, 0o600)) as opened:
        opened.write(text.encode(errors="surrogateescape"))


def _language(argv: list[str]) -> tuple[int, str]:
    """The interpreter's place in the command (-1 if it is not named), and its extension."""
    names = [os.path.basename(word).rstrip("0123456789.") for word in argv]
    for at, name in enumerate(names):
        # In `uv run --python python3.12` the name is only the value of an option.
        if name in _EXTENSIONS and not (at and argv[at - 1] in ("--python", "-p")):
            return at, _EXTENSIONS[name]
    return -1, ".py" if {"uv", "pipx"} & {*names} else ".script"


def _link_project(stem: Path, root: Path) -> Path:
    """A folder of links to what the root holds.

    JavaScript looks for modules from the script's folder, and no option changes that.
    """
    folder = stem.with_suffix(".root")
    folder.mkdir(mode=0o700)
    for entry in root.iterdir():
        if not folder.is_relative_to(entry):  # that link would make a loop
            (folder / entry.name).symlink_to(entry)
    # A workspace keeps its packages' dependencies further up.
    for parent in root.parents:
        if (parent / "node_modules").is_dir():
            with suppress(FileExistsError):
                (stem.parent / "node_modules").symlink_to(parent / "node_modules")
            break
    return folder


def _is_commonjs(node: list[str], file: Path, root: Path) -> bool:
    """Ask Node whether the file is CommonJS. A pattern would take an `import` in a string for a real one."""
    try:
        checked = subprocess.run(
            [*node, "--check", file],
            cwd=root,
            env=os.environ | {"NODE_OPTIONS": ""},  # it may name code to run first
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_CHECK_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return True  # starting the script will say what is wrong
    return b"SyntaxError" not in checked.stderr
