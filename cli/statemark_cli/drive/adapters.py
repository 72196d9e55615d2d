"""The base adapter, which fits any command, and finding the answer in its output."""

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from statemark import Refused, Transient
from statemark.model.values import MAX_SIZE
from statemark.project.settings import SIZES

_PROMPT_WORD = re.compile(r"(--?[\w-]+=)?\{prompt\}")
_LONGEST_ARGUMENT = 120_000  # bytes; Linux takes 131,072


class Task(NamedTuple):
    """One attempt at a step."""

    step: str
    prompt: str
    schema: str
    model: str | None
    tools: Sequence[str] | None  # None is no limit
    effort: str | None
    session: str | None  # its id, which is statemark's own
    resumes: str | None  # the agent's id of the conversation to go on with
    dollars: float  # what it may spend
    root: Path
    folder: Path  # for its schema, its prompt and what it prints
    reading: Path  # for files that the agent is sent to

    def shared_folder_option(self) -> list[str]:
        """Open the run's folder to the agent, if it lies outside its worktree."""
        run_dir = self.reading.parent
        return [] if run_dir.is_relative_to(self.root) else [f"--add-dir={run_dir}"]


class Usage(NamedTuple):
    """What an agent says that an attempt took. Cached tokens are among `input_tokens`."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @classmethod
    def of(cls, inputs: object, outputs: object, cost: object = None) -> "Usage":
        given, made = (
            None if each is None else int(each)
            for each in map(amount, (inputs, outputs))
        )
        return cls(given, made, amount(cost))


class Entry(NamedTuple):
    """A part of an agent's stream. The text of `start` is the id of its conversation."""

    kind: Literal["start", "said", "tool", "result", "end"]
    text: str = ""


class Limit(Exception):
    """The provider turned the agent away. `until` is the time that it names, if any."""

    def __init__(
        self, said: str, *, is_overload: bool = False, until: float | None = None
    ) -> None:
        super().__init__(said)
        self.is_overload, self.until = is_overload, until


class Denied(Exception):
    """The agent lacked a permission that its step needs, so another try would too."""


class Agent:
    """Any command that reads a prompt and prints a JSON answer."""

    sizes: ClassVar[Mapping[str, str]] = {}  # the names that the agent keeps current
    reports_cost: ClassVar[bool] = True
    has_events: ClassVar[bool] = False

    def __init__(
        self,
        argv: Sequence[str],
        models: Mapping[str, Mapping[str, str]],
        note: Callable[[str], None],
        role: str | None,
        has_sandbox: bool,
    ) -> None:
        self.program, *self.extra = argv
        self.name = Path(self.program).name
        self.models = {**self.sizes, **models.get(self.name, {})}
        self.note, self.role, self.has_sandbox = note, role, has_sandbox

    def require_sandbox(self) -> None:
        """Refuse if the agent's sandbox can't work on this machine."""

    def model_for(self, wanted: str | None) -> str | None:
        return wanted and self.models.get(wanted, wanted)

    def require_tool_limit(self, tools: Sequence[str], step: str, root: Path) -> None:
        """Refuse a step if the agent can't be held to its tools."""
        self.note(
            f"Steps limit their tools. It is up to `{self.name}` to keep to $STATEMARK_TOOLS."
        )

    def can_read(self, tools: Sequence[str] | None) -> bool:
        return tools is None or "read" in tools or "shell" in tools

    def command(self, task: Task) -> tuple[list[str], str]:
        """Return the agent's arguments and its standard input."""
        prompt = _with_schema(task)
        # Only a whole word: inside `sh -c "…"`, a value in the prompt would be run.
        slots = [_PROMPT_WORD.fullmatch(each) for each in self.extra]
        if any(
            "{prompt}" in word and not _PROMPT_WORD.fullmatch(word)
            for word in self.extra
        ):
            self.note(
                "`{prompt}` is left as it is inside a longer argument. Make it a word of its own."
            )
        if not any(slots):
            return [self.program, *self.extra], prompt
        prompt = _as_argument(prompt, task)
        words = [
            (slot[1] or "") + prompt if slot else word
            for word, slot in zip(self.extra, slots, strict=True)
        ]
        return [self.program, *words], ""

    def entries(self, event: dict[str, Any]) -> Iterator[Entry]:
        """Read one event of the agent's stream."""
        yield from ()

    def limit(self, task: Task, code: int) -> Limit | None:
        """Return the limit that made the agent exit with this code, if one did."""
        if code != os.EX_TEMPFAIL:
            return None
        return Limit(self.error_text(task), is_overload=True)

    def answer(self, task: Task) -> object:
        """Read the answer from the agent's output. Raise `Transient` if it gave none."""
        answer = find_answer(_output_without_echo(task), self.note)
        if isinstance(answer, dict):
            answer.pop("usage", None)
        return answer

    def usage(self, task: Task) -> Usage:
        said = [
            as_dict(each.get("usage"))
            for each in objects_in(_output_without_echo(task))
        ]
        sums = (total([each.get(name) for each in said]) for name in Usage._fields)
        return Usage.of(*sums)

    def error_text(self, task: Task) -> str:
        return read_end(task.folder / "stderr") or read_end(task.folder / "stdout")


class NamedAgent(Agent):
    """An agent whose flags statemark knows."""

    has_events = True
    model_flags: ClassVar[tuple[str, ...]] = ("--model",)

    def how_to_pass(self, option: str) -> str:
        if self.role:
            return (
                f"Add {shlex.quote(option)} to the command of the role `{self.role}`."
            )
        return f"Pass {shlex.quote(f'--agent-arg={option}')}."

    def own_model(self) -> str | None:
        """Return the model that the user's arguments choose, if any."""
        return [None, *take_option(self.extra, *self.model_flags)[0]][-1]

    def model_for(self, wanted: str | None) -> str | None:
        if own := self.own_model():
            if wanted:
                self.note(
                    f"`{self.name}` gets the model `{own}` at every step, as its arguments say."
                )
            return own
        if wanted in SIZES and wanted not in self.models:
            self.note(
                f"`{self.name}` has no model for `{wanted}`, so it uses its default."
                f' Set {wanted} = "NAME" under [models.{self.name}] in the settings.'
            )
            return None
        return super().model_for(wanted)

    def model_option(self, task: Task) -> list[str]:
        return ["--model", task.model] if task.model and not self.own_model() else []

    def unfit_refusal(self, tools: Sequence[str], step: str, why: str) -> Refused:
        allowed = f"the tools {', '.join(tools)}" if tools else "no tools"
        return Refused(
            "unfit-agent",
            f"Step `{step}` allows {allowed}, and `{self.name}` can't be held to that: {why}",
        )


def take_option(words: Sequence[str], *flags: str) -> tuple[list[str], list[str]]:
    """Split words into an option's values, however it is spelt, and the rest."""
    values, rest, pending = [], [], iter(words)
    for word in pending:
        name, equals, value = word.partition("=")
        if name in flags:
            values.append(value if equals else next(pending, ""))
        elif word[:2] in flags:
            values.append(word[2:])
        else:
            rest.append(word)
    return values, rest


def events_of(task: Task, *types: str) -> list[dict[str, Any]]:
    printed = objects_in(read_end(task.folder / "stdout"))
    return [each for each in printed if each.get("type") in types]


def _with_schema(task: Task) -> str:
    ending = "Do the work, then print one JSON object that fits this schema:"
    return f"{task.prompt}\n\n{ending}\n{task.schema}"


def _output_without_echo(task: Task) -> str:
    """Return the output without any echo of the prompt, which may show an answer or a cost."""
    printed = read_end(task.folder / "stdout")
    return printed.replace(_with_schema(task).strip(), "").strip()


def _as_argument(prompt: str, task: Task) -> str:
    data = prompt.replace("\0", "").encode(errors="replace")
    if len(data) <= _LONGEST_ARGUMENT:
        return " " * prompt.startswith("-") + data.decode()  # or it would be an option
    task.reading.mkdir(mode=0o700, parents=True, exist_ok=True)
    (file := task.reading / "prompt.md").write_bytes(data)
    return f"Your task is in the file `{file}`. Read all of it, and do what it says."


def amount(value: object) -> float | None:
    """Return a valid count or price, or None: nothing may lower a budget's total."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < math.ldexp(1, 53) else None


def total(values: Sequence[object]) -> float | None:
    known = [each for each in map(amount, values) if each is not None]
    return sum(known) if known else None


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[dict[str, Any]]:
    return list(map(as_dict, value)) if isinstance(value, list) else []


def read_end(file: Path) -> str:
    """Read a file, or only its end, where the answer is, if it is too long for a value."""
    try:
        with file.open("rb") as opened:
            opened.seek(max(file.stat().st_size - MAX_SIZE, 0))
            return opened.read().decode(errors="replace").strip()
    except FileNotFoundError:
        return ""


# Finding JSON among whatever else an agent prints

_START = re.compile(r"""\{\s*(?:"|'?(?:choice|outputs)'?\s*:)""")
_TO_A_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])', re.DOTALL)
# No valid object holds this, so it ends a log line that was cut short.
_NEXT_RECORD = re.compile(r"[^:,\[\s]\s*+(?<=\n)(?=\{)")
_ANSWER_KEY = re.compile(
    r"""["']choice["']\s*:|\{\s*(?:choice|["']?outputs["']?)\s*:"""
)
_CUT_IN_ITS_KEY = re.compile(r'\{\s*"(c|ch|cho|choi|choic|choice"?)?\s*\Z')


class _Found(NamedTuple):
    start: int
    end: int
    value: dict[str, Any]


def objects_in(printed: str) -> Iterator[dict[str, Any]]:
    """Yield the outermost JSON objects, whatever words or fences stand around them."""
    return (each.value for each in _whole_objects(printed))


def _whole_objects(printed: str) -> Iterator[_Found]:
    """Yield each valid object with its place. A broken one is skipped with all that it holds."""
    end = record = 0
    while opening := _START.search(printed, end):
        start = opening.start()
        if record <= start:
            following = _NEXT_RECORD.search(printed, start)
            record = following.end() if following else len(printed)
        end = _closing(printed, start, record) or record
        try:
            yield _Found(start, end, json.loads(printed[start:end]))
        except (ValueError, RecursionError):
            if _ANSWER_KEY.search(printed[start:end]):  # it may quote lines of JSON
                end = _closing(printed, start, len(printed)) or len(printed)


def _closing(printed: str, at: int, limit: int) -> int | None:
    depth = 0
    while brace := _TO_A_BRACE.match(printed, at, limit):
        at = brace.end()
        depth += 1 if brace[1] == "{" else -1
        if not depth:
            return at
    return None


def find_answer(printed: str, note: Callable[[str], None] = lambda _: None) -> object:
    """Parse the output as JSON, or else take its last object with a `choice` if that is beyond doubt."""
    try:
        return json.loads(printed)
    except (ValueError, RecursionError):
        objects = list(_whole_objects(printed))
    answers = [each for each in objects if "choice" in each.value]
    after = _words_after(printed, answers[-1].end if answers else 0, objects)
    ending = f"It ended: {printed[-200:]!r}." if printed else "It was empty."
    if _ANSWER_KEY.search(after) or _CUT_IN_ITS_KEY.search(after):
        raise Transient(f"the output's last answer is not valid JSON. {ending}")
    if not answers:
        raise Transient(f"the output held no JSON object with a `choice`. {ending}")
    last = answers[-1]
    if others := [each for each in answers if _said(each) != _said(last)]:
        # After a draft the last one stands, but a remark may mention another answer.
        is_in_a_sentence = re.search(r"\w", after.partition("\n")[0])
        is_lesser = not _begins_a_line(printed, last) and any(
            _begins_a_line(printed, each) for each in others
        )
        if is_in_a_sentence or is_lesser:
            raise Transient(
                "the output held answers that differ. Print one, on a line of its own."
            )
        note("The agent printed answers that differ. The last was taken.")
    return last.value


def _words_after(printed: str, at: int, objects: list[_Found]) -> str:
    parts = []
    for each in objects:
        if each.start >= at:
            parts.append(printed[at : each.start])
            at = each.end
    return "".join([*parts, printed[at:]])


def _said(answer: _Found) -> tuple[object, object]:
    return answer.value["choice"], answer.value.get("outputs") or {}


def _begins_a_line(printed: str, found: _Found) -> bool:
    at = found.start
    while at and printed[at - 1] in " \t`":
        at -= 1
    return not at or printed[at - 1] in "\r\n"
