"""Names for a module's types, and a `TypedDict` for each record with `fields`."""

from collections.abc import Iterable, Mapping

from statemark.model.names import TYPE_NAMES, identifier, short_hash
from statemark.model.types import STR, Type

from ...expressions.literals import RESERVED_CLASSES, annotation, literal
from .layout import block, indented


def camel_case(name: str) -> str:
    words = identifier(name).split("_")
    return identifier(
        "".join(word[:1].upper() + word[1:] for word in words), RESERVED_CLASSES
    )


class TypeNames:
    """Hands out names that hide nothing and that nothing hides.

    `taken` has the module's other names, and the members of each class that has annotations.
    """

    def __init__(self, taken: Iterable[str], typing_names: set[str]) -> None:
        self.taken, self.typing_names = set(taken), typing_names
        self.records: list[str] = []  # their definitions, the inner ones first
        self._records: dict[tuple[str, str], str] = {}

    def claim(self, name: str, owner: str) -> str:
        while name in self.taken:
            name += f"_{short_hash(owner)}"
        self.taken.add(name)
        return name

    def from_typing(self, name: str) -> str:
        is_taken = name in self.taken
        self.typing_names.add(f"{name} as _{name}" if is_taken else name)
        return f"_{name}" if is_taken else name

    def optional(self, spelt: str) -> str:
        return f"{self.from_typing('NotRequired')}[{spelt}]"

    def typed_dict(self, name: str, fields: Mapping[str, str]) -> str:
        base = self.from_typing("TypedDict")
        if all(identifier(key, TYPE_NAMES) == key for key in fields):
            lines = "\n".join(f"{key}: {spelt}" for key, spelt in fields.items())
            return f"class {name}({base}):\n{indented(lines or 'pass')}"
        entries = [f"{literal(key)}: {spelt}" for key, spelt in fields.items()]
        return f"{name} = {base}{block('()', [literal(name), block('{}', entries)])}"

    def read(self, name: str, of: Type) -> str:
        """The type of a value that a run holds, whose defaults are filled in."""
        return self._spelt(camel_case(name), of, is_given=False)

    def given(self, name: str, of: Type) -> str:
        """The type of a value on its way in, which may lack the fields that have defaults."""
        return self._spelt(camel_case(name), of, is_given=True)

    def _spelt(self, stem: str, of: Type, is_given: bool, noun: str = "Record") -> str:
        is_given = is_given and _has_defaults(of)
        if of.kind == "list":
            items = self._spelt(f"{stem}Item", of.items or STR, is_given, noun="")
            # A `list` of either kind of item would not take a list of just one kind.
            return f"{self.from_typing('Sequence') if is_given else 'list'}[{items}]"
        if of.kind != "record" or of.fields is None:
            return annotation(of, self.typing_names)
        whole = self._record(stem + noun, self._fields(stem, of.fields, False))
        if not is_given:
            return whole
        # To a checker, a dict that must have a key is not one that may lack it.
        partial = self._record(f"{stem}Input", self._fields(stem, of.fields, True))
        return f"{partial} | {whole}"

    def _fields(
        self, stem: str, fields: Mapping[str, Type], is_given: bool
    ) -> dict[str, str]:
        spelt = {}
        for key, of in fields.items():
            spelt[key] = self._spelt(stem + camel_case(key), of, is_given)
            if is_given and not of.required:
                spelt[key] = self.optional(spelt[key])
        return spelt

    def _record(self, name: str, fields: dict[str, str]) -> str:
        shape = " ".join(f"{literal(key)} {fields[key]}" for key in sorted(fields))
        if (name, shape) not in self._records:
            own = self._records[name, shape] = self.claim(name, shape)
            self.records.append(self.typed_dict(own, fields))
        return self._records[name, shape]


def _has_defaults(of: Type) -> bool:
    fields = (each for inner in of.walk() for each in (inner.fields or {}).values())
    return not all(each.required for each in fields)
