"""Tables: drawn by rich for a person at a terminal, and in plain columns for anything else."""

import sys
from collections.abc import Iterable, Sequence

from statemark.engine.render import printable


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [
        [
            " ".join(printable("-" if each is None else str(each)).split())
            for each in row
        ]
        for row in rows
    ]
    if sys.stdout.isatty():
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
