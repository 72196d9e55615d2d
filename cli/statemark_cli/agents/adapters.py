"""Headless coding agents: how each is started, and where it leaves its answer."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from statemark import Refused, Transient
from statemark.model.values import MAX_SIZE
from statemark.scripts.supervisor import end_tree

_POLL_SECONDS = 0.1
_SEARCHED_CHARACTERS = 1 << 20
_OBJECT_START = re.compile(r'\{\s*"')


class Agent:
    """Any command that reads a prompt on standard input and prints a JSON answer."""

    def __init__(self, argv: Sequence[str], timeout: float) -> None:
        self.argv = list(argv)
        self.name = Path(argv[0]).name
        self.timeout = timeout
        self._is_closed = False
        self._at_work = (
            0  # calls of `ask`, which the branches of a fork make in threads
        )
        self._changed = threading.Condition()

    def close(self) -> None:
        """End every process that is at work. An interrupt reaches only the main thread."""
        self._is_closed = True
        while self._at_work:
            # A second Ctrl-C would leave them running. Ending one takes seconds at most.
            with suppress(KeyboardInterrupt), self._changed:
                self._changed.wait_for(lambda: not self._at_work)

    @contextmanager
    def _working(self) -> Iterator[None]:
        if threading.current_thread() is threading.main_thread():
            yield  # an interrupt ends its process, and could upset the count
            return
        with self._changed:
            self._at_work += 1
        try:
            self._require_open()
            yield
        finally:
            with self._changed:
                self._at_work -= 1
                self._changed.notify_all()

    def _require_open(self) -> None:
        if self._is_closed:
            raise Transient(f"`{self.name}` was interrupted.")

    def ask(
        self,
        prompt: str,
        schema: dict[str, Any],
        root: Path,
        time_left: float = math.inf,
    ) -> object:
        """The answer of a fresh process. Raises `Transient` if it gives none.

        `time_left` is until the step's deadline, after which no answer is taken.
        """
        with self._working(), tempfile.TemporaryDirectory(prefix="statemark-") as made:
            folder, schema_text = Path(made), json.dumps(schema, ensure_ascii=False)
            (folder / "schema.json").write_text(schema_text, "utf-8")
            (folder / "prompt").write_text(
                self._prompt(prompt, schema_text) + "\n", "utf-8", "replace"
            )
            argv = self._arguments(schema_text, folder)
            code = self._run(argv, folder, root, min(self.timeout, time_left))
            if code:
                how = f"exited with {code}" if code > 0 else f"died by signal {-code}"
                said = self._complaint(folder)[-500:]
                raise Transient(f"`{self.name}` {how}. {said}".strip())
            return self._answer(folder)

    def _prompt(self, prompt: str, schema: str) -> str:
        return f"{prompt}\n\nDo the work, then print one JSON object that fits this schema:\n{schema}"

    def _arguments(self, schema: str, folder: Path) -> list[str]:
        return self.argv

    def _answer(self, folder: Path) -> object:
        return find_answer(_read(folder / "stdout"))

    def _complaint(self, folder: Path) -> str:
        return _read(folder / "stderr") or _read(folder / "stdout")

    def _run(self, argv: list[str], folder: Path, root: Path, seconds: float) -> int:
        # Files and not pipes, so that a child left in the background holds nothing up.
        with (
            (folder / "prompt").open("rb") as given,
            (folder / "stdout").open("wb") as out,
            (folder / "stderr").open("wb") as err,
        ):
            try:
                process = subprocess.Popen(
                    argv,
                    cwd=root,
                    env=os.environ | {"STATEMARK_SCHEMA": str(folder / "schema.json")},
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
            except OSError as error:
                raise Transient(f"`{self.name}` can't be started: {error}.") from None
        try:
            deadline = time.monotonic() + seconds
            while (left := deadline - time.monotonic()) > 0:
                self._require_open()
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(min(left, _POLL_SECONDS))
            raise Transient(
                f"`{self.name}` took over {seconds:g} seconds, and was ended."
            )
        finally:
            if process.returncode is None:
                end_tree(process.pid, partial(_wait_a_little, process))
                process.wait()


def _wait_a_little(process: "subprocess.Popen[bytes]", seconds: float) -> None:
    time.sleep(seconds)
    process.poll()


class Claude(Agent):
    def _prompt(self, prompt: str, schema: str) -> str:
        return prompt

    def _arguments(self, schema: str, folder: Path) -> list[str]:
        program, *extra = self.argv
        options = ["-p", "--output-format", "json", "--json-schema", schema]
        return [program, *options, *extra]

    def _answer(self, folder: Path) -> object:
        result = self._result(folder)
        if result.get("is_error") or result.get("structured_output") is None:
            said = self._complaint(folder)[-500:]
            raise Transient(f"`{self.name}` gave no answer. {said}".strip())
        return result["structured_output"]

    def _complaint(self, folder: Path) -> str:
        result = self._result(folder)
        said = result.get("result") or result.get("errors")
        return str(said) if said else super()._complaint(folder)

    def _result(self, folder: Path) -> dict[str, Any]:
        try:
            printed = json.loads(_read(folder / "stdout"))
        except (ValueError, RecursionError):
            return {}
        # With --verbose it prints every message, and the result is the last.
        result = printed[-1] if isinstance(printed, list) and printed else printed
        return result if isinstance(result, dict) else {}


class Codex(Agent):
    def _prompt(self, prompt: str, schema: str) -> str:
        return prompt

    def _arguments(self, schema: str, folder: Path) -> list[str]:
        program, *extra = self.argv
        # It takes one choice of sandbox, so the user's replaces ours.
        if not any(each.startswith(("--sandbox", "-s")) for each in extra):
            extra = ["--sandbox", "workspace-write", *extra]
        files = ["--output-schema", f"{folder}/schema.json", "-o", f"{folder}/answer"]
        return [program, "exec", *extra, *files, "-"]

    def _answer(self, folder: Path) -> object:
        return find_answer(_read(folder / "answer"))


def find_agent(command: str, extra: Sequence[str], timeout: float) -> Agent:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise Refused("no-agent", f"--agent can't be read: {error}.") from None
    if not words:
        raise Refused("no-agent", "--agent is empty. Give claude, codex or a command.")
    program = shutil.which(words[0])
    if program is None:
        where = "no executable file" if os.sep in words[0] else "not on PATH"
        raise Refused("no-agent", f"The agent program `{words[0]}` is {where}.")
    kind = {"claude": Claude, "codex": Codex}.get(words[0], Agent)
    # Absolute, because it is started in the project's root and not here.
    return kind([os.path.abspath(program), *words[1:], *extra], timeout)


def find_answer(printed: str) -> object:
    """The last JSON object with a `choice`, whatever words or fences stand around it."""
    decoder, answer = json.JSONDecoder(), None
    try:
        return json.loads(printed)
    except (ValueError, RecursionError):
        # Each failed try costs as much as the text before it, so long output is cut first.
        text = printed[-_SEARCHED_CHARACTERS:]
    end = 0
    while opening := _OBJECT_START.search(text, end):
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            found, end = {}, opening.start() + 1
        if "choice" in found:
            answer = found
    if answer is None:
        ending = f"It ended: {printed[-200:]!r}." if printed else "It was empty."
        raise Transient(f"the output held no JSON object with a `choice`. {ending}")
    return answer


def _read(file: Path) -> str:
    """Its end, where the answer is, if it is too long for a value."""
    try:
        with file.open("rb") as opened:
            opened.seek(max(file.stat().st_size - MAX_SIZE, 0))
            return opened.read().decode(errors="replace").strip()
    except FileNotFoundError:
        return ""
