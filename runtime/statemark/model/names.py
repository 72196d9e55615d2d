"""The one rule that turns a name in a workflow into a name in Python."""

import keyword
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import sha256

from .workflow import Workflow

# Names that generated code uses in annotations, and that a workflow's names must not hide.
TYPE_NAMES = frozenset(
    {"sm", "str", "int", "float", "bool", "list", "dict", "object", "Any", "Literal"}
)


def identifier(name: str, reserved: Collection[str] = ()) -> str:
    # Python reads identifiers in NFKC, so two spellings that agree in it are one name.
    normal = unicodedata.normalize("NFKC", name)
    plain = "".join(char if f"x{char}".isidentifier() else "_" for char in normal)
    if not plain[:1].isidentifier() or plain.startswith("_"):
        plain = "n_" + plain
    return plain + "_" if keyword.iskeyword(plain) or plain in reserved else plain


def identifiers(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Distinct identifiers. Where several agree, the altered ones get a short hash."""
    plain = {name: identifier(name, reserved) for name in names}
    uses = Counter(plain.values())
    taken = set(uses)
    for name, python in sorted(plain.items()):
        if python != name and uses[python] > 1:
            while python in taken:  # another name may look like this one with its hash
                python += f"_{short_hash(name)}"
            taken.add(python)
            plain[name] = python
    return plain


def short_hash(name: str) -> str:
    return sha256(name.encode(errors="replace")).hexdigest()[:6]


def module_parts(workflow_name: str) -> list[str]:
    """`rfc/001-Plan` lives in the module `rfc.n_001_plan`."""
    return [identifier(part.lower()) for part in workflow_name.split("/")]


def output_names(names: Iterable[str]) -> dict[str, str]:
    """The field of a `Choice` for each of a step's outputs."""
    return identifiers(names, TYPE_NAMES | {"choice", "self"})


def parameter_names(names: Iterable[str]) -> dict[str, str]:
    """The keyword of a function step's handler for each value that the step reads."""
    return identifiers(names, TYPE_NAMES | {"self", "step"})


@lru_cache(maxsize=64)
def handler_names(workflow: Workflow) -> dict[str, str]:
    """The method of an application's handlers for each step that takes one."""
    steps = workflow.steps.values()
    served = (
        each.id for each in steps if each.waits_for == "agent" or each.is_function
    )
    return identifiers(served, ("sm", "Literal"))
