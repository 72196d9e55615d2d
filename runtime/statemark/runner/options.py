"""The machine that `open` and `restore` use, when called on a class or on an instance."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

from . import stand_ins
from .handlers import ScriptFunction


def scripts_of(machine: Any, options: Mapping[str, Any]) -> dict[str, ScriptFunction]:
    """An instance's own, but for the steps that `options` give another function."""
    given = options.get("scripts") or {}
    own = getattr(machine, "_scripts", None) or {}
    kept = {
        key: each for key, each in own.items() if key.rpartition(":")[2] not in given
    }
    return {**kept, **given}


def configured(
    machine: Any, options: Mapping[str, Any], without: Collection[str] = ()
) -> Any:
    """`machine` is left as it is. `without` are keys of `scripts` to leave out."""
    scripts = scripts_of(machine, options)
    scripts = {key: each for key, each in scripts.items() if key not in without}
    if isinstance(machine, type):
        return machine(**{**options, "scripts": scripts} if without else options)
    if not options and not without:
        return machine
    merged = {
        "scripts": scripts,
        "fetches": {**(machine._fetches or {}), **(options.get("fetches") or {})},
        "loader": options.get("loader") or machine._loader,
        "on_event": options.get("on_event") or machine._on_event,
    }
    if options.keys() - merged.keys():  # only a subclass's constructor can take these
        own = {key: each for key, each in merged.items() if each}
        return type(machine)(**{**options, **own})
    # A copy, since a subclass's constructor may need arguments that we don't have.
    other = copy(machine)
    vars(other).update({f"_{key}": each for key, each in merged.items()}, _hosts={})
    if scripts:
        stand_ins.check_keys(other.workflow, scripts)
    return other
