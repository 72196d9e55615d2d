"""Read checked values and type declarations from a config table, and report each wrong key."""

import math
import re
import shlex
import unicodedata
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from statemark.engine.references import scalars
from statemark.errors import Refused, listing, nearest
from statemark.model.durations import WANTED, seconds_in
from statemark.model.types import JSON, Type
from statemark.model.values import conform
from statemark.runner.patterns import matches

from ..diagnostics import suggestion
from ..model import Document, KeyPath, Origin

_Value = TypeVar("_Value")
_DONNA = {"next_operation_id": "next", "start_operation_id": "start"}
# What other workflow languages call a key. The first that fits the table is meant.
_SYNONYMS = {
    "next": ("goto", "goto_on_success"),
    "goto": ("next", "goto_on_success"),
    "then": ("goto", "next"),
    "condition": ("if", "require"),
    "if": ("require",),
    "else": ("otherwise",),
    "default": ("otherwise",),
    "on_error": ("goto_on_failure",),
    "inputs": ("with",),
    "args": ("with",),
    "description": ("help", "message"),
    "choices": ("values",),
    "options": ("values",),
    "type": ("kind",),
}
_IN_A_FENCE = (
    "Put the command below the config block, in a fence marked `bash statemark script`."
)
# Keys that no renaming mends. The advice counts where the table takes the key beside it.
_ADVICE = {
    "script": ("env", _IN_A_FENCE),
    "command": ("env", _IN_A_FENCE),
    "run": ("env", _IN_A_FENCE),
    "require": ("rules", "Put a line `[[rules]]` above it, below the gate's own keys."),
    "inputs": (
        "max_visits",
        "[inputs] go under the title. A step reads any value with `var`, and sets its [outputs].",
    ),
    "required": (
        "default",
        "Remove it. A value is required unless it has a `default`.",
    ),
    "enum": ("default", 'Write type = "enum" and values = ["a", "b"].'),
}
_SHAPES = {
    "inputs": 'Give each a type: inputs = { name = "str" }.',
    "outputs": 'Give each a type: outputs = { name = "str" }.',
    "rules": 'Start each rule with `[[rules]]`, then require = "…".',
    "when": 'Write when = [{ if = "size > 3", goto = "split" }].',
}
_Default = TypeVar("_Default", float, float | None)


def is_word_character(char: str) -> bool:
    """A letter or digit of any script, or a mark that belongs to one."""
    return unicodedata.category(char)[0] in "LMN"


def is_name(text: str) -> bool:
    return bool(text.strip(".-")) and all(
        char in "_.-" or is_word_character(char) for char in text
    )


def normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _intended_key(key: str, free: Sequence[str]) -> str | None:
    guesses = (
        *_SYNONYMS.get(key, ()),
        nearest(key, free),
        _DONNA.get(nearest(key, _DONNA) or ""),
    )
    return next((each for each in guesses if each in free), None)


def _words(value: Any) -> list[str]:
    if isinstance(value, dict):
        return _words([*value, *value.values()])
    if isinstance(value, list):
        return [word for each in value for word in _words(each)]
    return [value] if isinstance(value, str) else []


def _is_list_of(kind: type) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, list) and all(isinstance(each, kind) for each in x)


def _waits(known: Sequence[str]) -> bool:
    """Whether these are a waiting step's keys: it has outputs, and no key for a transition."""
    return {"max_visits", "outputs"} <= {*known} and "goto_on_success" not in known


class Keys:
    """Typed access to one config table.

    A misspelt key is reported and then read as the key that was meant.
    """

    def __init__(
        self,
        document: Document,
        origin: Origin,
        data: dict[str, Any],
        known: Sequence[str],
        owner: str,
        path: KeyPath = (),
    ) -> None:
        self.document, self.origin = document, origin
        self.owner, self.base = owner, path
        self.data: dict[str, Any] = {}
        self.spelling: dict[str, str] = {}
        self.known = known
        self.advised: set[str] = set()  # what a hint has already explained
        self.unread: list[Any] = []  # the values of unknown keys that resemble no key
        self._unread_at = 0  # the first one's index among the diagnostics
        self.is_valid = True  # nothing that was asked for is missing or unreadable
        for key, value in data.items():
            name = _DONNA.get(key, key)
            if name in known and name in self.data:
                self.report(
                    "bad-config",
                    (key,),
                    f"`{key}` and `{self.spelling[name]}` are the same key.",
                    "Keep one.",
                )
                continue
            if name not in known:
                match = _intended_key(key, [each for each in known if each not in data])
                hint = (
                    f"Did you mean `{match}`?"
                    if match
                    else f"Its keys: {listing(known)}."
                )
                beside, advice = _ADVICE.get(key, ("", ""))
                if beside in known and match not in _SYNONYMS.get(key, ()):
                    match, hint, self.is_valid = None, advice, False
                    self.advised.add(beside)
                elif key in ("next", "goto") and _waits(known):
                    hint = f'A waiting step offers its choices in its text: {{{{ goto("{value}") }}}}.'
                    match = None
                    self.advised.add("goto")
                self.report("unknown-key", (key,), f"{owner} has no key `{key}`.", hint)
                if match is None:
                    self._leave_unread(value)
                    continue
                name = match
                origin.guessed += [(*path, key), (*path, name)]
            if value is not None or name == "default":  # JSON and YAML can say null
                self.data[name], self.spelling[name] = value, key

    def _leave_unread(self, value: Any) -> None:
        if not self.unread:
            self._unread_at = len(self.document.diagnostics) - 1
        self.unread.append(value)
        self.document.unread_words.update(_words(value))

    def is_guess(self, key: str) -> bool:
        return self.spelling.get(key, key) not in (key, *_DONNA)

    def path(self, key: str, *inner: str | int) -> KeyPath:
        return (*self.base, self.spelling.get(key, key), *inner)

    def report(
        self, code: str, path: KeyPath, message: str, hint: str | None = None
    ) -> None:
        self.document.report(code, self.origin, (*self.base, *path), message, hint)

    def wrong(
        self, key: str, wanted: str, hint: str | None = None, *inner: str | int
    ) -> None:
        """Report that the key's value must be `wanted`."""
        self.is_valid = False
        # A guess at a misspelt key proves nothing.
        if not self.is_guess(key):
            name = ".".join(map(str, (key, *inner)))
            self.report(
                "bad-config",
                (self.spelling.get(key, key), *inner),
                f"`{name}` must be {wanted}.",
                hint,
            )

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.data:
                self.is_valid = False
                if self.unread and not self.advised:
                    self._mention_with_unknown_key(key)
                    continue
                # Nothing was written there, so it is reported at the heading.
                hint = f"Add `{key}` to the config block, above any [table]."
                self.document.report(
                    "missing-key",
                    self.origin,
                    (),
                    f"{self.owner} needs `{key}`.",
                    None if self.base else hint,
                )

    def _mention_with_unknown_key(self, missing: str) -> None:
        """Add a missing key to the hint of an unknown one, as both are likely one mistake."""
        first = self.document.diagnostics[self._unread_at]
        hint = f"It needs `{missing}`. {first.hint}"
        self.document.diagnostics[self._unread_at] = first._replace(hint=hint)

    def get(
        self, key: str, holds: Callable[[Any], object], wanted: str, default: _Value
    ) -> Any | _Value:
        if key not in self.data:
            return default
        if holds(self.data[key]):
            return self.data[key]
        self.wrong(key, wanted, _SHAPES.get(key))
        return default

    def text(self, key: str) -> str | None:
        text: str | None = self.get(
            key,
            lambda value: isinstance(value, str) and value.strip(),
            "text in quotes, and not empty",
            None,
        )
        return text

    def name(self, key: str) -> str | None:
        text = self.text(key)
        return text and normal(text)

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(
            self.get(
                key, lambda value: isinstance(value, bool), "true or false", default
            )
        )

    def integer(self, key: str, least: int, default: _Value) -> int | _Value:
        wanted = f"a whole number, {least} or more"
        return self.get(
            key,
            lambda value: type(value) is int and least <= value < 2**63,
            wanted,
            default,
        )

    def seconds(
        self, key: str, default: _Default, *, may_be_zero: bool = False
    ) -> float | _Default:
        def read(value: Any) -> Any:
            return seconds_in(value) if isinstance(value, str) else value

        def holds(value: Any) -> bool:
            number = read(value)
            return (
                is_number(number)
                and number < 1e9
                and (number > 0 or (may_be_zero and number == 0))
            )

        wanted = f"a duration {'of 0 or more' if may_be_zero else 'above 0'}: {WANTED}"
        seconds: float | _Default = read(self.get(key, holds, wanted, default))
        return seconds

    def one_of(self, key: str, choices: Sequence[str], default: str) -> Any:
        value = self.data.get(key, default)
        if isinstance(value, str) and value in choices:
            return value
        self.wrong(key, f"one of {listing(choices)}", suggestion(str(value), choices))
        return default

    def texts(self, key: str) -> tuple[str, ...]:
        wanted = 'a list of texts, such as ["a", "b"]'
        return tuple(self.get(key, _is_list_of(str), wanted, ()))

    def table(self, key: str) -> dict[str, Any]:
        return dict(
            self.get(
                key,
                lambda value: isinstance(value, dict),
                "a table of keys and values",
                {},
            )
        )

    def names(self, key: str) -> dict[str, str]:
        """A table whose values are names."""
        table = self.table(key)
        for inner, value in table.items():
            if not isinstance(value, str) or not value:
                self.wrong(key, "a name in quotes", None, inner)
        return {
            inner: normal(value)
            for inner, value in table.items()
            if isinstance(value, str) and value
        }

    def tables(self, key: str, known: Sequence[str], owner: str) -> list["Keys"]:
        tables = []
        holds = _is_list_of(dict)
        for index, item in enumerate(self.get(key, holds, "a list of tables", [])):
            strays = [
                name
                for name in item
                if name in self.known and name not in (*known, *self.data)
            ]
            for name in strays:
                hint = f"In TOML, every key below [[{key}]] belongs to it. Move `{name}` above the first."
                self.report(
                    "unknown-key",
                    (key, index, name),
                    f"{owner} has no key `{name}`.",
                    hint,
                )
                self.data[name] = item[name]
            own = {name: value for name, value in item.items() if name not in strays}
            tables.append(self.inner(own, known, owner, self.path(key, index)))
        return tables

    def inner(
        self, data: dict[str, Any], known: Sequence[str], owner: str, path: KeyPath
    ) -> "Keys":
        return Keys(self.document, self.origin, data, known, owner, path)


def is_number(value: object) -> bool:
    return (type(value) is int and abs(value) < 2**63) or (
        type(value) is float and math.isfinite(value)
    )


_OPTIONS = {
    "str": ("pattern",),
    "int": ("min", "max"),
    "float": ("min", "max"),
    "bool": (),
    "enum": ("values",),
    "list": ("items", "min", "max"),
    "record": ("fields",),
    "json": (),
    "path": ("pattern",),
    "ref": ("fetch", "pattern"),
    "summary": ("of", "pattern"),
    "workflow": ("tag", "scripts"),
}
_NEEDED = {"enum": "values", "ref": "fetch", "summary": "of"}
_OTHER_NAMES = {
    "string": "str",
    "text": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "record",
    "dict": "record",
    "file": "path",
}
_DEEPEST = 30


def read_declarations(
    keys: Keys, key: str, step_keys: Collection[str] = ()
) -> dict[str, Type]:
    """Read `[inputs]` or `[outputs]`. A wrong type is reported and becomes `json`, which fits anything."""
    declared = {}
    for name, data in keys.table(key).items():
        path = keys.path(key, name)
        if name in step_keys and not _is_declaration(data):
            hint = f"In TOML, every key below [{key}] belongs to it. Move `{name}` above that line."
            _report(keys, path, f"`{name}` is read as a value's name here.", hint)
            keys.data.setdefault(name, data)
        elif not is_name(name):
            _report(
                keys,
                path,
                f"`{name}` can't name a value.",
                "Use letters, digits, `_`, `-` and `.`.",
            )
        else:
            declared[name] = _read_type(keys, data, path, name)
    return declared


def _is_declaration(data: Any) -> bool:
    return isinstance(data, list | dict) or (
        isinstance(data, str) and data in (*_OPTIONS, *_OTHER_NAMES)
    )


def _report(keys: Keys, path: KeyPath, message: str, hint: str | None = None) -> Type:
    keys.document.report("bad-config", keys.origin, path, message, hint)
    return JSON


def _read_type(outer: Keys, data: Any, path: KeyPath, name: str) -> Type:
    if len(path) > _DEEPEST:
        return _report(outer, path, f"The type of `{name}` is nested too deeply.")
    if not isinstance(data, dict):
        data = {"values": data} if isinstance(data, list) else {"type": data}
    kind = data.get("type", "enum" if "values" in data else None)
    if kind is None:
        outer.document.report(
            "missing-key",
            outer.origin,
            path,
            f"The declaration of `{name}` needs `type`.",
        )
        return JSON
    if not isinstance(kind, str) or kind not in _OPTIONS:
        meant = _OTHER_NAMES.get(str(kind).lower(), str(kind))
        hint = suggestion(meant, _OPTIONS, f"The types: {listing(_OPTIONS)}.")
        if generic := re.fullmatch(
            r"(?:list|array)[\[<](\w+)[\]>]|(\w+)\[\]", meant, re.IGNORECASE
        ):
            item = generic[1] or generic[2]
            hint = (
                f'Write {{ type = "list", items = "{_OTHER_NAMES.get(item, item)}" }}.'
            )
        elif " " in meant:
            hint = (
                f'A description goes in `help`: {{ type = "str", help = "…" }}. {hint}'
            )
        return _report(outer, (*path, "type"), f"`{kind}` is not a type.", hint)

    keys = outer.inner(
        data,
        ("type", "default", "help", *_OPTIONS[kind]),
        f"A value of type `{kind}`",
        path,
    )
    if keys.unread:
        return JSON
    if kind in _NEEDED and _NEEDED[kind] not in keys.data:
        message = f"`{name}` is of type `{kind}`, which needs `{_NEEDED[kind]}`."
        outer.document.report("missing-key", outer.origin, path, message)
        return JSON
    declared = Type(
        kind,
        values=tuple(dict.fromkeys(keys.texts("values"))),
        min=keys.get("min", is_number, "a number", None),
        max=keys.get("max", is_number, "a number", None),
        pattern=_pattern(keys),
        fetch=_command(keys),
        of=(of := keys.text("of")) and normal(of),
        tag=keys.name("tag"),
        scripts=keys.flag("scripts", True),
        help=keys.text("help") or "",
    )
    if "items" in keys.data:
        declared.items = _read_type(keys, keys.data["items"], keys.path("items"), name)
    if "fields" in keys.data:
        fields = keys.table("fields").items()
        declared.fields = {
            key: _read_type(keys, each, keys.path("fields", key), key)
            for key, each in fields
        }
    if kind == "enum" and not declared.values and keys.is_valid:
        keys.wrong("values", "a list of at least one text")
    if (
        declared.min is not None
        and declared.max is not None
        and declared.min > declared.max
    ):
        keys.wrong("min", "no more than `max`")
    if "default" in keys.data and keys.is_valid:
        _set_default(keys, declared, name)
    return declared if keys.is_valid else JSON


def _pattern(keys: Keys) -> str | None:
    pattern = keys.text("pattern")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern or "")
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        keys.wrong("pattern", f"a regular expression ({error})")
    return pattern


def _command(keys: Keys) -> tuple[str, ...]:
    if isinstance(keys.data.get("fetch"), list) and keys.data["fetch"]:
        return keys.texts("fetch")
    try:
        return tuple(shlex.split(keys.text("fetch") or ""))
    except ValueError:
        keys.wrong("fetch", "a command with its quotes closed")
        return ()


def _set_default(keys: Keys, declared: Type, name: str) -> None:
    try:
        declared.default = conform(declared, keys.data["default"], name)
        for leaf, holder, slot in scalars(declared, [declared.default], 0):
            if leaf.pattern is not None and not matches(leaf.pattern, holder[slot]):
                raise Refused("bad-value", f"`{name}` must match {leaf.pattern}.")
    except Refused as refusal:
        _report(keys, keys.path("default"), f"The default does not fit. {refusal}")
