"""The rows that ask whether ten times the work costs about ten times as much."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from .speed_timing import Row, Sample, launch, within
from .speed_workflows import compiled

LIMIT = 15
FINISHED = "All is done."


def _step(name: str, config: str, text: str = "") -> str:
    return f"## {name}\n\n```toml statemark\n{config}\n```\n\n{text}\n"


def _workflow(inputs: str, *steps: str) -> str:
    head = f"# Work\n\n```toml statemark\ninputs = {{ {inputs} }}\n```\n"
    return "\n".join([head, *steps, _step("done", 'kind = "finish"', FINISHED)])


_EACH = _workflow(
    'items = { type = "list", items = "json" }',
    _step(
        "each",
        'kind = "call"\nworkflow = "one"\nfor_each = { item = "items" }\n'
        'goto_on_success = "done"',
    ),
)
_ACTION = _workflow(
    'item = "int"',
    _step("check", 'kind = "gate"\nnext = "act"\nrules = [{ require = "item >= 0" }]'),
    _step(
        "act",
        'kind = "run_script"\nirreversible = true\n'
        'goto_on_success = "done"\ngoto_on_failure = "done"',
        '```bash statemark script\n: {{ var("item") }}\n```',
    ),
)


def _run(root: Path, *inputs: str) -> Sample:
    """The time of one run, and the size of the store that holds it."""
    with (root / "donna.toml").open("a") as settings:
        settings.write("max_automatic_steps = 100000\n")
    sample, _ = launch(root, "statemark", "start", "work", *inputs, expect="finished)")
    return Sample(sample.seconds, (root / ".statemark/runs.db").stat().st_size / 1e6)


def _for_each(scratch: Path, callee: str, items: list[object]) -> Sample:
    root = compiled(scratch, work=_EACH, one=callee)
    (root / "items.json").write_text(json.dumps(items))
    return _run(root, "items=@items.json")


def _actions(scratch: Path, size: int) -> Sample:
    return _for_each(scratch, _ACTION, [*range(size)])


def _records(scratch: Path, size: int) -> Sample:
    record = {"labels": ["a", "b"], "body": "x" * 200}
    items: list[object] = [{"id": number, **record} for number in range(size)]
    return _for_each(scratch, _workflow('item = "json"'), items)


def _values(scratch: Path, size: int) -> Sample:
    names = [*(f"s{number}" for number in range(size)), "done"]
    steps = (
        _step(
            names[n], f'kind = "set"\nwith = {{ v{n} = {n} }}\nnext = "{names[n + 1]}"'
        )
        for n in range(size)
    )
    return _run(compiled(scratch, work=_workflow("", *steps)))


def _room(
    work: str, run: Callable[[Path, int], Sample], scratch: Path, size: int
) -> Row:
    small, large = (run(scratch, each).megabytes for each in (size, 10 * size))
    return Row(
        f"{work.format(10 * size)}: the store",
        f"{large:.1f} MB",
        f"{size:,}: {small:.2f} MB",
        f"{large / small:.2f}×",
        f"at most {LIMIT}×",
        large <= LIMIT * small,
    )


def growth(scratch: Path, quick: bool) -> Iterator[Row]:
    size = 100 if quick else 500
    yield _room("an irreversible `for_each` of {:,}", _actions, scratch, size)
    small, large = (_records(scratch, each) for each in (size, 10 * size))
    work = f"a `for_each` over {10 * size:,} records"
    yield within(work, large, f"{size:,}:", small, LIMIT)
    yield _room("a value from each of {:,} steps", _values, scratch, size * 2 // 5)
