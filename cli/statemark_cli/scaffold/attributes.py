"""How git and GitHub treat the generated files."""

import json
import re

from .plan import Plan, read_text

# By suffix, so that a binary file in the output folder is never treated as text.
_ATTRIBUTES = {
    "py": "text eol=lf",
    "md": "text eol=lf",
    "svg": "text eol=lf",
    "dot": "text eol=lf linguist-generated",
}


def _pattern(folder: str, suffix: str) -> str:
    pattern = "/" + re.sub(r"[*?\[\\]", r"\\\g<0>", folder) + f"/**/*.{suffix}"
    needs_quotes = re.search(r'[\s"]', pattern)
    return json.dumps(pattern, ensure_ascii=False) if needs_quotes else pattern


def add_attributes(plan: Plan, output_dir: str) -> None:
    present = [
        line.strip() for line in read_text(plan.root / ".gitattributes").splitlines()
    ]
    patterns = {
        _pattern(output_dir, suffix): wanted for suffix, wanted in _ATTRIBUTES.items()
    }
    missing = [
        f"{pattern} {wanted}\n"
        for pattern, wanted in patterns.items()
        if not any(line.startswith((f"{pattern} ", f"{pattern}\t")) for line in present)
    ]
    if missing:
        heading = "# statemark's output: LF on every system, and DOT diffs collapsed on GitHub.\n"
        plan.append(".gitattributes", heading + "".join(missing))
    else:
        plan.kept.append(".gitattributes")
