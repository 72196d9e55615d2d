"""Laying out generated Python."""


def block(brackets: str, items: list[str]) -> str:
    """One item to a line. The last comma tells black to keep it so."""
    lines = "".join("    " + item.replace("\n", "\n    ") + ",\n" for item in items)
    return f"{brackets[0]}\n{lines}{brackets[1]}" if items else brackets
