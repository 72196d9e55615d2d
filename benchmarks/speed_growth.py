"""The rows that ask whether ten times the work costs about ten times as much."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from .speed_timing import Row, Sample, launch, room, within
from .speed_workflows import compiled, step, workflow

LIMIT = 15

_EACH = workflow(
    'items = { type = "list", items = "json" }',
    step(
        "each",
        'kind = "call"\nworkflow = "one"\nfor_each = { item = "items" }\n'
        'goto_on_success = "done"',
    ),
)
_ACTION = workflow(
    'item = "int"',
    step("check", 'kind = "gate"\nnext = "act"\nrules = [{ require = "item >= 0" }]'),
    step(
        "act",
        'kind = "run_script"\nirreversible = true\n'
        'goto_on_success = "done"\ngoto_on_failure = "done"',
        '```bash statemark script\n: {{ var("item") }}\n```',
    ),
)


def whole_run(root: Path, *inputs: str) -> Sample:
    """The time of one run, and the size of the store that holds it."""
    with (root / "donna.toml").open("a") as settings:
        settings.write("max_automatic_steps = 100000\n")
    sample, _ = launch(root, "statemark", "start", "work", *inputs, expect="finished)")
    return Sample(sample.seconds, (root / ".statemark/runs.db").stat().st_size / 1e6)


def _for_each(scratch: Path, callee: str, items: list[object]) -> Sample:
    root = compiled(scratch, work=_EACH, one=callee)
    (root / "items.json").write_text(json.dumps(items))
    return whole_run(root, "items=@items.json")


def _actions(scratch: Path, size: int) -> Sample:
    return _for_each(scratch, _ACTION, [*range(size)])


def _records(scratch: Path, size: int) -> Sample:
    record = {"labels": ["a", "b"], "body": "x" * 200}
    items: list[object] = [{"id": number, **record} for number in range(size)]
    return _for_each(scratch, workflow('item = "json"'), items)


def _values(scratch: Path, size: int) -> Sample:
    names = [*(f"s{number}" for number in range(size)), "done"]
    steps = (
        step(
            names[n], f'kind = "set"\nwith = {{ v{n} = {n} }}\nnext = "{names[n + 1]}"'
        )
        for n in range(size)
    )
    return whole_run(compiled(scratch, work=workflow("", *steps)))


def _room(
    work: str, run: Callable[[Path, int], Sample], scratch: Path, size: int
) -> Row:
    small, large = (run(scratch, each) for each in (size, 10 * size))
    return room(work.format(10 * size), large, f"{size:,}:", small, LIMIT)


def growth(scratch: Path, quick: bool) -> Iterator[Row]:
    size = 100 if quick else 500
    yield _room("an irreversible `for_each` of {:,}", _actions, scratch, size)
    small, large = (_records(scratch, each) for each in (size, 10 * size))
    work = f"a `for_each` over {10 * size:,} records"
    yield within(work, large, f"{size:,}:", small, LIMIT)
    yield _room("a value from each of {:,} steps", _values, scratch, size * 2 // 5)
