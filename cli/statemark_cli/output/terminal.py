"""Print remarks, JSON and tables, with nothing in them that a terminal would act on."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from statemark.engine.render import printable


def visible(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and acts on none."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f]",
        lambda control: repr(control[0])[1:-1],
        text.replace("\r\n", "\n"),
    )


def tell(line: str) -> None:
    with suppress(OSError):  # a remark that can't be written must not stop the run
        print(visible(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    text = json.dumps(document, ensure_ascii=False)
    # JSON lets these controls stand as they are, but a terminal acts on them.
    print(re.sub(r"[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table: drawn by rich at a terminal, and otherwise in plain columns."""
    cells = [
        [
            " ".join(printable("-" if each is None else str(each)).split())
            for each in row
        ]
        for row in rows
    ]
    if sys.stdout.isatty():
        # rich is slow to import, and only a person sees its tables.
        from rich import box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in cells:
            table.add_row(*map(Text, row))
        Console().print(table)
        return
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    for line in (headers, *cells):
        print(
            "  ".join(
                cell.ljust(width) for cell, width in zip(line, widths, strict=True)
            ).rstrip()
        )
