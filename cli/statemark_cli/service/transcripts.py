"""What `drive` keeps of each attempt at a step, in the run's folder."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from statemark import Refused
from statemark.errors import listing
from statemark.project.atomic_write import write_atomically
from statemark.project.files import make_run_dir
from statemark.project.paths import ATTEMPTS_FOLDER

from .backend import BackendRun


@dataclass(kw_only=True)
class Attempt:
    """One run of an agent. Its figures are its own, and `totals` its conversation's."""

    folder: Path
    workflow: str
    step: str
    branch: str
    clock: int  # that of its `visit` in the log
    number: int
    agent: str
    model: str | None
    began: float
    session: str | None = None  # the same for all attempts of one session
    conversation: str | None = None  # the agent's own id, by which it resumes
    seconds: float | None = None  # None while it works, or if `drive` was killed
    failure: str = ""  # why it gave no answer
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    totals: dict[str, float | None] = field(default_factory=dict)

    @property
    def prompt(self) -> str:
        return self._read("prompt")

    @property
    def transcript(self) -> str:
        """What the agent said and did, and then its standard error."""
        said = self._read("transcript") or self._read("stdout")
        return "\n\n".join(filter(None, [said, self._read("stderr")]))

    def _read(self, name: str) -> str:
        file = self.folder / name
        # An agent can write here, and a link must not show a file from elsewhere.
        if file.is_symlink() or not file.is_file():
            return ""
        return file.read_text("utf-8", "replace").strip()

    def _fields(self) -> dict[str, Any]:
        return {key: each for key, each in asdict(self).items() if key != "folder"}

    def to_json(self) -> dict[str, Any]:
        return self._fields() | {"prompt": self.prompt, "transcript": self.transcript}

    def save(self) -> None:
        write_atomically(
            {self.folder / "attempt.json": json.dumps(self._fields()).encode()}
        )


def make_attempt_folder(run_dir: str, ticket: int) -> Path:
    make_run_dir(Path(run_dir))
    folder = Path(run_dir, ATTEMPTS_FOLDER, f"{time.time_ns()}-{ticket}")
    folder.mkdir(mode=0o700, parents=True)
    return folder


def attempts_of(run_dir: str, step: str | None = None) -> list[Attempt]:
    """Return the attempts of a run, or of one step (`ID` or `WORKFLOW:ID`), oldest first."""
    found = []
    for file in sorted(Path(run_dir, ATTEMPTS_FOLDER).glob("*/attempt.json")):
        with suppress(OSError, ValueError, TypeError):  # a script may have spoilt it
            found.append(Attempt(folder=file.parent, **json.loads(file.read_bytes())))
    return [
        each
        for each in found
        if step in (None, each.step, f"{each.workflow}:{each.step}")
    ]


def transcripts(run: BackendRun, step: str) -> dict[str, Any]:
    """Return the document of `log --transcript`."""
    if found := attempts_of(run.whole.run_dir, step):
        return {"run": run.id, "attempts": [each.to_json() for each in found]}
    known = dict.fromkeys(each.step for each in attempts_of(run.whole.run_dir))
    others = (
        f"It has those of {listing(known)}." if known else "Only `drive` keeps them."
    )
    raise Refused("unknown-step", f"{run.id} has no transcript of `{step}`. {others}")
