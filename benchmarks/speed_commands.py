"""The rows that time a whole process, from the installed commands."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from statemark import Store

from . import speed_workflows as workflows
from .speed_timing import (
    Contender,
    Row,
    Sample,
    faster,
    launch,
    medians,
    memory,
    require,
    warmed,
    within,
)
from .speed_workflows import (
    compiled,
    instruction,
    machine,
    project,
    requests,
    ring,
)

WORK = "@/workflows/work.donna.md"
FLOOR = "import click, sqlite3, json"


def _donna(root: Path, *arguments: str, expect: str) -> tuple[Sample, str]:
    return launch(root, "donna", "-p", "llm", *arguments, expect=expect)


def _statemark(root: Path, *arguments: str, expect: str) -> tuple[Sample, str]:
    return launch(root, "statemark", *arguments, expect=expect)


def _find(pattern: str, output: str) -> str:
    found = re.findall(pattern, output)
    require(bool(found), f"nothing matches {pattern!r} in:\n{output[-1000:]}")
    return str(found[-1])


def _answers(
    steps: int, shown: str, answer: Callable[[str, str], tuple[Sample, str]]
) -> Callable[[], Sample]:
    """Each sample takes the first choice of the step last shown, as an agent would."""
    choices = ring(steps)

    def take_sample() -> Sample:
        nonlocal shown
        target = choices[_find(r"Work on `(\w+)`", shown)][0]
        sample, shown = answer(shown, target)
        return sample

    return take_sample


def _our_answers(
    root: Path, steps: int, run: str | None = None
) -> Callable[[], Sample]:
    def answer(shown: str, target: str) -> tuple[Sample, str]:
        ticket = _find(r"statemark next (\S+)", shown)
        return _statemark(root, "next", ticket, target, expect=instruction(target))

    command = ("status", run) if run else ("start", WORK)
    return _answers(steps, launch(root, "statemark", *command)[1], answer)


def _donna_answers(root: Path, steps: int) -> Callable[[], Sample]:
    def answer(shown: str, target: str) -> tuple[Sample, str]:
        request = _find(r"action_request_id=(\S+)", shown)
        command = ("complete-action-request", request, f"{WORK}:{target}")
        return _donna(root, *command, expect=instruction(target))

    return _answers(
        steps, _donna(root, "run", WORK, expect=instruction("part_0"))[1], answer
    )


def short_answers(scratch: Path) -> Callable[[], Sample]:
    return _our_answers(compiled(scratch, work=requests(20)), 20)


def answer(scratch: Path, quick: bool) -> Iterator[Row]:
    rounds, donna_rounds = (3, 1) if quick else (45, 7)
    python = Path(sys.executable).name
    contenders = {
        "floor": warmed(lambda: launch(scratch, python, "-c", FLOOR)[0], rounds)
    }
    for name, source, steps in (
        ("20", requests, 20),
        ("200", requests, 200),
        ("chain", workflows.chain, 200),
    ):
        root = compiled(scratch, work=source(steps))
        contenders[f"ours {name}"] = warmed(_our_answers(root, steps), rounds)
        contenders[f"donna {name}"] = warmed(_donna_answers(root, steps), donna_rounds)
    took = medians(contenders)
    work = "answer a step, 20 steps"
    yield faster(work, took["ours 20"], "Donna", took["donna 20"], 5.5)
    yield within(work, took["ours 20"], f'`python -c "{FLOOR}"`', took["floor"], 1.6)
    yield faster(
        "answer a step, 200 steps", took["ours 200"], "Donna", took["donna 200"], 14
    )
    work = "answer a step, a plain chain of 200"
    yield faster(work, took["ours chain"], "Donna", took["donna chain"], 14)


def _stored_answers(
    scratch: Path, *, answers: int = 0, depth: int = 0, runs: int = 1
) -> Callable[[], Sample]:
    """Answers to the last run of a store that the Python API has filled."""
    root = compiled(scratch, work=requests(20), descend=workflows.DESCENT)
    (root / ".statemark").mkdir(exist_ok=True)
    store = Store(root / ".statemark" / "runs.db")
    first, inputs = (
        (machine(root, "descend"), {"depth": depth}) if depth else (machine(root), {})
    )
    for _ in range(runs):
        run = first.start(store=store, root=root, **inputs)
    for _ in range(answers):
        run.next(run.choices[0])
    identity = run.id
    store.close()
    state = json.loads(launch(root, "statemark", "status", identity, "--json")[1])
    require(
        len(state["stack"]) == depth + 1, f"the stack holds {len(state['stack'])} calls"
    )
    require(
        state["ticket"] == f"r{runs}.{answers + 1}", f"the ticket is {state['ticket']}"
    )
    return _our_answers(root, 20, identity)


def scale(scratch: Path, quick: bool) -> Iterator[Row]:
    cases = {
        "20 steps": short_answers(scratch),
        "2,000 steps": _our_answers(compiled(scratch, work=requests(2000)), 2000),
        "after 10,000 answers": _stored_answers(scratch, answers=10_000),
        "500 calls deep": _stored_answers(scratch, depth=500),
        "among 10,000 runs": _stored_answers(scratch, runs=10_000),
    }
    took = medians(
        {name: warmed(case, 3 if quick else 15) for name, case in cases.items()}
    )
    short = took.pop("20 steps")
    for name, sample in took.items():
        yield within(f"answer a step, {name}", sample, "at 20 steps", short, 1.3)


def _against_donna(
    ours: Callable[[str], Sample],
    donna: Callable[[str], Sample],
    workflow: str,
    *,
    warm_up: str,
    rounds: tuple[int, int],
) -> tuple[Sample, Sample]:
    """A small workflow of the same kind warms both up, since Donna takes long on a large one."""
    ours(warm_up)
    donna(warm_up)
    took = medians(
        {
            "ours": Contender(partial(ours, workflow), rounds[0]),
            "donna": Contender(partial(donna, workflow), rounds[1]),
        }
    )
    return took["ours"], took["donna"]


def check(scratch: Path, quick: bool) -> Iterator[Row]:
    # Each sample has a new project, so that no cache can answer.
    def ours(text: str) -> Sample:
        return _statemark(
            project(scratch, work=text), "check", expect="1 workflow: 0 errors"
        )[0]

    def donna(text: str) -> Sample:
        return _donna(
            project(scratch, work=text), "validate", WORK, expect="are valid"
        )[0]

    for steps, times, rounds in ((20, 3, (5, 5)), (2000, 4, (3, 1))):
        our, their = _against_donna(
            ours,
            donna,
            requests(steps),
            warm_up=requests(20),
            rounds=(1, 1) if quick else rounds,
        )
        work = f"check {steps:,} steps"
        yield faster(work, our, "Donna", their, times)
        yield memory(work, our, "Donna", their, "less", their.megabytes)


def _run_scripts(
    scratch: Path, quick: bool, bodies: list[str], verify: Callable[[Path], None]
) -> tuple[Sample, Sample]:
    workflow = workflows.scripts(*bodies)

    def ours(text: str) -> Sample:
        root = compiled(scratch, work=text)
        sample, _ = _statemark(root, "start", WORK, expect=workflows.SCRIPTS_PASSED)
        return verified(sample, root, text)

    def donna(text: str) -> Sample:
        root = project(scratch, work=text)
        sample, _ = _donna(root, "run", WORK, expect=workflows.SCRIPTS_PASSED)
        return verified(sample, root, text)

    def verified(sample: Sample, root: Path, text: str) -> Sample:
        if text == workflow:
            verify(root)
        return sample

    warm_up = workflows.scripts("true")
    return _against_donna(
        ours, donna, workflow, warm_up=warm_up, rounds=(1 if quick else 3, 1)
    )


def scripts(scratch: Path, quick: bool) -> Iterator[Row]:
    def verify(root: Path) -> None:
        count = len((root / "ran").read_text().split())
        require(count == 200, f"{count} scripts ran, not 200")

    # Ten laps of 20: Donna takes minutes over a workflow of 200 different scripts.
    tally = "echo ran >> ran"
    lap = [*[tally] * 19, f"{tally}\n[ $(wc -l < ran) -ge 200 ] || exit 3"]
    ours, donna = _run_scripts(scratch, quick, lap, verify)
    yield faster("200 trivial scripts in a row", ours, "Donna", donna, 10)


def output(scratch: Path, quick: bool) -> Iterator[Row]:
    def verify(root: Path) -> None:
        require((root / "ran").exists(), "the script did not print all its output")

    script = f"yes '{workflows.PRINTED_LINE}' | head -c 50000000 && touch ran"
    ours, donna = _run_scripts(scratch, quick, [script], verify)
    work = "a script prints 50 MB"
    # No target, since most of the time is the script's own.
    yield faster(work, ours, "Donna", donna, None)._replace(target="", met=None)
    yield memory(work, ours, "Donna", donna, "under 100 MB", 100)


def recompile(scratch: Path, quick: bool) -> Iterator[Row]:
    root = compiled(scratch, **{f"work_{index}": requests(20) for index in range(100)})

    def written() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in root.glob("generated/*")}

    def unchanged() -> Sample:
        return _statemark(root, "compile", expect="100 workflows")[0]

    before, rounds = written(), 3 if quick else 9
    took = medians(
        {
            "compile": warmed(unchanged, rounds),
            "answer": warmed(short_answers(scratch), rounds),
        }
    )
    require(written() == before, "`compile` wrote files though nothing had changed")
    work = "compile 100 unchanged workflows"
    yield within(work, took["compile"], "an answered step", took["answer"], 3)


def full_compile(scratch: Path, quick: bool) -> Iterator[Row]:
    def build(steps: int) -> Sample:
        root = project(scratch, work=requests(steps))
        sample, _ = launch(root, "statemark", "compile")
        module = (root / "generated" / "work.py").read_text()
        require(f"part_{steps - 2}" in module, "the module lacks the last step")
        picture = (root / "generated" / "work.svg").read_text()
        require("too large to draw" not in picture, "the diagram was not drawn")
        return sample

    built = compiled(scratch, work=requests(2000))

    def verify() -> Sample:
        return launch(built, "statemark", "compile", "--check", expect="Up to date")[0]

    def only_check() -> Sample:
        root = project(scratch, work=requests(2000))
        return launch(root, "statemark", "check", expect="1 workflow: 0 errors")[0]

    rounds = 1 if quick else 5
    took = medians(
        {
            "small": Contender(partial(build, 200), rounds),
            "large": Contender(partial(build, 2000), rounds),
            "verify": Contender(verify, rounds),
            "check": Contender(only_check, rounds),
        }
    )
    work, small, large = "compile 2,000 steps", took["small"], took["large"]
    yield within(work, large, "`check`", took["check"], 5)
    verifying = "`compile --check` on 2,000 steps"
    yield within(verifying, took["verify"], "`check`", took["check"], 5)
    yield within(work, large, "200 steps", small, 12)
    yield memory(work, large, "200 steps", small, "at most 12×", 12 * small.megabytes)
