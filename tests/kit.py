"""Short ways to write workflows, and a scratch project to run them in."""

import io
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from statemark_cli.main import run as run_cli
from statemark_cli.service.ownership import SESSION_VARIABLES

REPOSITORY = Path(__file__).resolve().parent.parent
STATEMARK = [sys.executable, "-m", "statemark_cli"]
_packages = itertools.count()


def toml(value):
    if isinstance(value, dict):
        pairs = (
            f"{json.dumps(key, ensure_ascii=False)} = {toml(item)}"
            for key, item in value.items()
        )
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def config(**keys):
    """A config block, a key to a line. Write `with_` for `with`."""
    lines = [f"{key.rstrip('_')} = {toml(value)}" for key, value in keys.items()]
    return "\n".join(["```toml statemark", *lines, "```"])


def section(heading, kind, text="", code=None, language="bash", **keys):
    fence = "" if code is None else f"```{language} statemark script\n{code}\n```"
    return "\n\n".join(
        filter(None, [f"## {heading}", config(kind=kind, **keys), text, fence])
    )


def without_hashes(module):
    """A generated module, less the comments that differ with its source's spelling."""
    return re.sub(r"(?m)^# (hashes|source \d+, \d+ lines): .*\n+", "", module)


def workflow(*sections, **keys):
    head = ["# Sample", config(**keys) if keys else "", "A sample."]
    return "\n\n".join(filter(None, [*head, *sections])) + "\n"


def var(name):
    return '{{ var("' + name + '") }}'


def action(heading, *targets, text="Work.", kind="request_action", **keys):
    choices = "\n".join('- `{{ goto("' + target + '") }}`' for target in targets)
    return section(heading, kind, f"{text}\n\n{choices}".strip(), **keys)


def verify(code, language="bash"):
    """The fence, for the text of an `action`."""
    return f"```{language} statemark verify\n{code}\n```"


def undo(code, language="bash"):
    """The fence, for the text of an `action` or a `script`."""
    return f"```{language} statemark undo\n{code}\n```"


def script(heading, code, ok="end", failed="end", **keys):
    return section(
        heading,
        "run_script",
        code=code,
        goto_on_success=ok,
        goto_on_failure=failed,
        **keys,
    )


def gate(heading, following, *rules, **keys):
    """A rule is its `require`, or a whole table."""
    tables = [{"require": rule} if isinstance(rule, str) else rule for rule in rules]
    return section(
        heading, "gate", next=following, **({"rules": tables} if rules else {}), **keys
    )


def branch(heading, kind="request_action", text="", code=None, **keys):
    """A branch of a `fork`. Write `if_` for `if`."""
    return "#" + section(heading, kind, text, code, **keys)


def fork(*branches, heading="Fork", ok="end", failed="fail", text="", **keys):
    routes = {"goto_on_success": ok} | ({"goto_on_failure": failed} if failed else {})
    head = section(heading, "parallel", text, **routes, **keys)
    return "\n\n".join([head, *branches])


END = section("End", "finish", "The end.")
FAIL = section("Fail", "finish", "It failed.", outcome="failed")


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Printed(NamedTuple):
    code: int
    out: str
    err: str


class _Input(io.TextIOWrapper):
    is_terminal = False

    def isatty(self):
        return self.is_terminal


class Scratch:
    """A project. Commands run in this process, which is quick; `spawn` starts a real one."""

    def __init__(self, root):
        self.root = Path(root)
        (self.root / "workflows").mkdir(parents=True, exist_ok=True)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def add(self, name, content):
        self.write(f"workflows/{name}.md", content)

    def read(self, path):
        file = self.root / path
        return file.read_text() if file.exists() else ""

    def cli(self, *arguments, stdin="", person=False):
        out, err, given = (
            io.StringIO(),
            io.StringIO(),
            _Input(io.BytesIO(stdin.encode())),
        )
        given.is_terminal = person
        with (
            chdir(self.root),
            redirect_stdout(out),
            redirect_stderr(err),
            mock.patch("sys.stdin", given),
            # A person has a terminal of their own, in no agent's session.
            (
                mock.patch.dict(os.environ, dict.fromkeys(SESSION_VARIABLES, ""))
                if person
                else nullcontext()
            ),
        ):
            code = run_cli(list(arguments))
        return Printed(code, out.getvalue(), err.getvalue())

    def json(self, *arguments, code=0, **options):
        """The document of a command that must exit with `code` (None: any)."""
        printed = self.cli(*arguments, "--json", **options)
        assert code in (None, printed.code), printed
        return json.loads(printed.out)

    def answer(self, run, target, *values, code=0):
        return self.json("next", run["ticket"], target, *values, code=code)

    def resolve(self, run, *arguments, code=0):
        return self.json("resolve", run["ticket"], *arguments, code=code, person=True)

    def findings(self, *names):
        """The code and line of each diagnostic."""
        return [
            (each["code"], each["line"])
            for each in self.json("check", *names, code=None)["diagnostics"]
        ]

    def spawn(self, *arguments, **options):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        # Tests that a shell runs in the background would pass on that Ctrl-C is ignored.
        options.setdefault(
            "preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        return subprocess.Popen(
            [*STATEMARK, *arguments], cwd=self.root, text=True, **streams | options
        )

    def module(self, name):
        """Compile, and import a generated module under a package name of its own."""
        self.json("compile")
        return self.imported(name)

    def imported(self, name):
        spec = ModuleSpec(f"generated_{next(_packages)}", None, is_package=True)
        spec.submodule_search_locations = [os.fspath(self.root / "generated")]
        sys.modules[spec.name] = module_from_spec(spec)
        return import_module(f"{spec.name}.{name}")
